"""Finds and draws the tiles of a large image that speak for a class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from sawtk.inference.bag_source import BagSource
from sawtk.models import Classifier
from sawtk.slides.bags import BagReader
from sawtk.slides.readers.base import Box

HEAT_MAP_SIZE = 1024
HEAT_COLOR = (255, 64, 0)
MAX_OPACITY = 0.45
EXAMPLES_PER_CLASS = 3
MAX_EXAMPLE_COUNT = 24


@dataclass(frozen=True)
class Evidence:
    """The tiles of one image.

    Attributes:
        bounds: The box of the whole image, or of a slide's scanned area.
        boxes: `[T, 4]`: x, y, width and height in pixels of the upright image, or of a slide's level 0.
        scores: `[T, K]`: the log odds of each class, if pooling selected only that tile.
    """

    bounds: Box
    boxes: np.ndarray
    scores: np.ndarray

    def find_strongest_tile(self, label: int) -> int:
        return int(self.scores[:, label].argmax())


class EvidenceExample(NamedTuple):
    """A labeled image in the report, as the result of `draw_heat_map` and as its strongest tile."""

    class_name: str
    file_name: str
    heat_map: np.ndarray
    tile: np.ndarray


@torch.no_grad()
def score_tiles(classifier: Classifier, tile_features: Tensor) -> np.ndarray:
    """Return the `scores` of `Evidence` from the features `[T, D]` of one image's tiles."""
    logits = classifier(classifier.encoder.backbone.pooling.pool_each_tile(tile_features)).double()
    other_logits = (
        logits.index_fill(1, label, -torch.inf) for label in torch.arange(logits.shape[1]).to(logits.device)
    )
    return (logits - torch.stack([item.logsumexp(1) for item in other_logits], 1)).float().cpu().numpy()


def draw_heat_map(reader: BagReader, image: Any, evidence: Evidence, label: int) -> Image.Image:
    """Return the reduced image. Tiles are tinted from the median score for `label` up, and the strongest is framed."""
    picture = Image.fromarray(reader.read_overview(image, HEAT_MAP_SIZE))
    scores = evidence.scores[:, label]
    strengths = ((scores - np.median(scores)) / (scores.max() - np.median(scores) + 1e-6)).clip(0, 1)
    origins = evidence.boxes[:, :2] - evidence.bounds[:2]
    corners = np.hstack([origins, origins + evidence.boxes[:, 2:]])
    rectangles = (corners * np.tile(np.divide(picture.size, evidence.bounds[2:]), 2)).tolist()
    mask = Image.new("L", picture.size)
    for index in np.argsort(strengths):  # Tiles overlap, so the stronger ones are drawn last.
        ImageDraw.Draw(mask).rectangle(rectangles[index], round(255 * MAX_OPACITY * strengths[index]))
    picture.paste(HEAT_COLOR, mask=mask)
    ImageDraw.Draw(picture).rectangle(rectangles[evidence.find_strongest_tile(label)], outline=HEAT_COLOR, width=3)
    return picture


def build_evidence_examples(classifier: Classifier, source: BagSource) -> list[EvidenceExample]:
    """Return the evidence for the given label in the first few labeled images of each class."""
    splits, tile_features = source.splits, source.tile_features
    count = min(EXAMPLES_PER_CLASS, max(MAX_EXAMPLE_COUNT // len(splits.classes), 1))
    examples = []
    for label, class_name in enumerate(splits.classes[:MAX_EXAMPLE_COUNT]):
        for row in splits.labeled.rows[splits.labeled.labels == label][:count].tolist():
            path = tile_features.get_path(row)
            with tile_features.reader.open_bag(path) as bag:
                evidence = Evidence(bag.slide.bounds, bag.boxes, score_tiles(classifier, tile_features.read_bag(row)))
                (tile,) = bag.iter_tiles([evidence.find_strongest_tile(label)])
            heat_map = np.array(draw_heat_map(tile_features.reader, path, evidence, label))
            examples.append(EvidenceExample(class_name, Path(path).name, heat_map, tile))
    return examples
