"""The parts of prediction that are specific to a model with one label per large image."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sawtk.backbones.tile_pooling import is_pooled
from sawtk.calibration.decision import ABSTAIN
from sawtk.errors import SawtkError
from sawtk.files.listings.extra_columns import ExtraColumn
from sawtk.files.outputs import is_replaceable, write_replaceable_output
from sawtk.inference.evaluator import get_batch_size
from sawtk.inference.evidence import Evidence, draw_heat_map, score_tiles
from sawtk.inference.predictions_csv import BatchResult
from sawtk.models import Classifier
from sawtk.slides.bag_tiling import BagTiling
from sawtk.slides.bags import BagReader

BOX_COLUMNS = ("tile_x", "tile_y", "tile_width", "tile_height")


def get_bag_tiling(checkpoint: dict[str, Any], **overrides: Any) -> BagTiling | None:
    """Return the tiling of a model that pools tiles, with `overrides` of `TileOptions`, or None for any other model."""
    backbone = checkpoint["classifier"]["backbone"]
    return BagTiling.from_dict(backbone["tiling"], **overrides) if is_pooled(backbone) else None


@torch.no_grad()
def encode_bag(classifier: Classifier, reader: BagReader, image: Any) -> tuple[np.ndarray, Evidence]:
    """Return the pooled features `[D]` of a file or an image in memory, and its evidence."""
    encoder, device = classifier.encoder, classifier.weight.device
    batch_size = get_batch_size(3 * encoder.image_size**2, device)
    batches = []
    with reader.open_bag(image) as bag:
        tiles = bag.iter_tiles(range(len(bag.boxes)))
        while batch := list(itertools.islice(tiles, batch_size)):
            batches.append(encoder(torch.from_numpy(np.array(batch)).to(device), pool=False))
    features = torch.cat(batches)
    evidence = Evidence(bag.slide.bounds, bag.boxes, score_tiles(classifier, features))
    return encoder.backbone.pooling(features)[0].cpu().numpy(), evidence


def iter_pooled_features(
    classifier: Classifier, reader: BagReader, images: Iterable[Any], evidence_queue: deque[Evidence] | None = None
) -> Iterator[np.ndarray | SawtkError]:
    """Yield each image's pooled features or its error. `evidence_queue` receives the evidence of the readable ones."""
    for image in images:
        try:
            features, evidence = encode_bag(classifier, reader, image)
        except SawtkError as error:
            yield SawtkError(str(error))  # The original's traceback holds a reference to the image.
        else:
            if evidence_queue is not None:
                evidence_queue.append(evidence)
            yield features


class EvidenceWriter:
    """Finds the strongest tile for each prediction of `paths`, and writes their heat maps to `output_directory`.

    Attributes:
        queue: Pass it to `iter_pooled_features`.
        columns: The boxes. A cell is available once `process_batches` has yielded its batch.
    """

    def __init__(self, reader: BagReader, paths: Sequence[str], output_directory: str | Path | None) -> None:
        self.reader = reader
        self.paths = paths
        self.queue: deque[Evidence] = deque()
        self._cells: list[list[Any]] = [[] for _ in BOX_COLUMNS]
        self.columns = [ExtraColumn(name, cells) for name, cells in zip(BOX_COLUMNS, self._cells, strict=True)]
        self._output_paths = None if output_directory is None else _assign_output_paths(paths, Path(output_directory))

    def process_batches(self, batches: Iterable[BatchResult]) -> Iterator[BatchResult]:
        """Pass `batches` through. Where the model abstains, the evidence is for the most probable class."""
        indices = itertools.count()
        for errors, decisions in batches:
            labels = iter(decisions.label.where(decisions.label != ABSTAIN, decisions.probabilities.argmax(1)).tolist())
            for error, index in zip(errors, indices, strict=False):
                box = [None] * len(BOX_COLUMNS) if error else self._process_image(index, next(labels))
                for cells, value in zip(self._cells, box, strict=True):
                    cells.append(value)
            yield errors, decisions

    def _process_image(self, index: int, label: int) -> list[Any]:
        evidence = self.queue.popleft()
        if self._output_paths:
            picture = draw_heat_map(self.reader, self.paths[index], evidence, label)
            with write_replaceable_output(self._output_paths[index]) as file:
                picture.save(file, "PNG", compress_level=3)
        return evidence.boxes[evidence.find_strongest_tile(label)].tolist()


def _assign_output_paths(paths: Sequence[str], output_directory: Path) -> list[Path]:
    """Return `<stem>.png` for each of `paths`. A repeated stem gets the suffix `_2`, `_3` and so on."""
    output_paths: dict[str, Path] = {}
    for stem in (Path(path).stem for path in paths):
        names = itertools.chain([f"{stem}.png"], (f"{stem}_{number}.png" for number in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in output_paths)
        output_path = output_paths[name.casefold()] = output_directory / name
        if output_path.is_dir() or not is_replaceable(output_path.resolve()):
            raise SawtkError(
                f"{output_path} exists, and is not an unmodified heat map from predict. "
                "Choose another --heatmaps directory, or move that file."
            )
    return list(output_paths.values())
