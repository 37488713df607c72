"""The generated pyramids, models and process measurements of `segment_speed.py` and `large_slide.py`."""

import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import imagecodecs
import numpy as np
import tifffile
import torch

from sawtk.checkpoints.format import write_checkpoint
from sawtk.models import Classifier, Encoder

TILE_SIZE = 224
MPP = 0.5
CLASSES = ["a", "b"]
_STORED_TILE_SIZE = 256
_BACKGROUND = 244
# A child inherits its parent's peak memory, so the command is started by this small process.
_MEASURING_PROGRAM = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU time), peak {self.peak_gb:.2f} GB"


def measure_command(command: Sequence[Any], environment: Mapping[str, str] | None = None) -> Usage:
    """Run `command` to its end. The peak memory is that of its largest process."""
    start_time = time.perf_counter()
    arguments = [sys.executable, "-c", _MEASURING_PROGRAM, *map(str, command)]
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return Usage(time.perf_counter() - start_time, *map(float, result.stdout.split()))


def run_sawtk_segment(model_path: Path, slide_path: Path, output_directory: Path) -> Usage:
    options = ["--tile-size", TILE_SIZE, "--target-mpp", MPP, "--device", "cpu", "--precision", "float32"]
    arguments = ["segment", model_path, slide_path, "--out-dir", output_directory, *options]
    return measure_command([sys.executable, "-m", "sawtk", *arguments])


def count_csv_rows(path: Path) -> int:
    return len(path.read_bytes().splitlines()) - 1


def write_tile_model(path: Path, backbone: dict[str, Any], image_size: int) -> Classifier:
    """Write a checkpoint with seeded random weights, whose inputs are scaled to the range from 0 to 1."""
    torch.manual_seed(0)
    encoder = Encoder(backbone, image_size, (0, 0, 0), (1, 1, 1))
    weight = torch.randn(len(CLASSES), encoder.num_features) / encoder.num_features**0.5
    classifier = Classifier(encoder, weight, torch.zeros(len(CLASSES))).eval()
    packed_classifier = {"backbone": backbone, "frozen": False, "state": classifier.state_dict()}
    contents = {"classes": CLASSES, "preprocessing": {"image_size": image_size}, "classifier": packed_classifier}
    write_checkpoint(path, contents)
    return classifier


def write_pyramid(path: Path, size: int, tissue: np.ndarray) -> None:
    """Write a blank square slide with the RGB image `tissue` near its center, at a multiple of `TILE_SIZE`."""
    offset = (size - len(tissue)) // (2 * TILE_SIZE) * TILE_SIZE
    pixels_per_centimeter = 1e4 / MPP
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for downsample in (1, 4, 16, 64):
            level_size = size // downsample
            level_tissue = cv2.resize(tissue, None, fx=1 / downsample, fy=1 / downsample, interpolation=cv2.INTER_AREA)
            writer.write(
                _iter_encoded_tiles(level_size, level_tissue, offset // downsample),
                shape=(level_size, level_size, 3),
                dtype=np.uint8,
                tile=(_STORED_TILE_SIZE, _STORED_TILE_SIZE),
                compression="jpeg",
                photometric="ycbcr",
                subfiletype=int(downsample > 1),
                resolution=(pixels_per_centimeter / downsample,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )


def _iter_encoded_tiles(size: int, tissue: np.ndarray, offset: int) -> Iterator[bytes]:
    """Yield the JPEG tiles of one level. The blank tile is encoded only once."""
    blank_tile = np.full((_STORED_TILE_SIZE, _STORED_TILE_SIZE, 3), _BACKGROUND, np.uint8)
    encoded_blank_tile = imagecodecs.jpeg8_encode(blank_tile, level=80)
    for top in range(-offset, size - offset, _STORED_TILE_SIZE):
        for left in range(-offset, size - offset, _STORED_TILE_SIZE):
            rows, columns = (slice(max(start, 0), max(start + _STORED_TILE_SIZE, 0)) for start in (top, left))
            if not (pixels := tissue[rows, columns]).size:
                yield encoded_blank_tile
                continue
            tile = blank_tile.copy()
            tile[max(-top, 0) :, max(-left, 0) :][: pixels.shape[0], : pixels.shape[1]] = pixels
            yield imagecodecs.jpeg8_encode(tile, level=80)
