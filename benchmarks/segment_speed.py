"""Compares the tiles per second of `sawtk segment` and WSInfer 0.6.1, end to end, on the CPU in float32.

Both commands get the same ResNet-18 weights and the same JPEG pyramid, a mosaic of the images in a directory. Each
detects the tissue itself. The benchmark fails unless they classify the same tiles with the same probabilities.

WSInfer needs older versions of some packages, so install it in a directory of its own, without PyTorch:

    pip install --target wsinfer_env --no-deps wsinfer==0.6.1 wsinfer-zoo
    pip install --target wsinfer_env zarr==2.18.7 tiffslide==2.5.1 tifffile==2025.5.10 numcodecs==0.15.2 \\
        geopandas h5py scikit-image click jsonschema tabulate platformdirs requests
"""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from slide_fixtures import (
    CLASSES,
    MPP,
    TILE_SIZE,
    Usage,
    measure_command,
    run_sawtk_segment,
    write_pyramid,
    write_tile_model,
)

from sawtk.files.atomic import write_json
from sawtk.files.images.decode import decode_images
from sawtk.files.listings.listing import list_image_paths
from sawtk.models import Classifier

BACKBONE = {"type": "TimmBackbone", "name": "resnet18", "options": {"zero_init_last": False}}
MARGIN_TILES = 4
MAX_PROBABILITY_DIFFERENCE = 1e-3
TINT = np.array([0.95, 0.75, 0.9])
"""Multiplies the images, so that both tissue detectors keep every tile, including pale ones."""


def build_mosaic(image_directory: str, tiles_per_side: int) -> np.ndarray:
    paths = list_image_paths(image_directory)[: tiles_per_side**2]
    images = [(image * TINT).astype(np.uint8) for image in decode_images(paths, TILE_SIZE, "fixed", False)]
    indices = np.arange(tiles_per_side**2).reshape(tiles_per_side, -1) % len(images)
    return np.vstack([np.hstack([images[index] for index in row]) for row in indices])


def run_wsinfer(classifier: Classifier, directory: Path, args: argparse.Namespace) -> Usage:
    """Run WSInfer on `directory / "slides"`, with the classifier as TorchScript."""
    head = torch.nn.Linear(*classifier.weight.shape[::-1])
    head.load_state_dict({"weight": classifier.weight, "bias": classifier.bias})
    model = torch.nn.Sequential(classifier.encoder.backbone, head).eval()
    torch.jit.trace(model, torch.zeros(1, 3, TILE_SIZE, TILE_SIZE)).save(directory / "model.pt")
    config = {
        "spec_version": "1.0",
        "architecture": "resnet18",
        "num_classes": len(CLASSES),
        "class_names": CLASSES,
        "patch_size_pixels": TILE_SIZE,
        "spacing_um_px": MPP,
        "transform": [{"name": "Resize", "arguments": {"size": TILE_SIZE}}, {"name": "ToTensor"}],
    }
    write_json(directory / "config.json", config)
    # WSInfer downloads this registry at start-up unless it exists.
    write_json(directory / "home/.wsinfer-zoo/wsinfer-zoo-registry.json", {"models": {}})
    variables = {"HOME": str(directory / "home"), "PYTHONPATH": str(args.wsinfer_path.resolve())}
    command = [sys.executable, "-m", "wsinfer", "--backend", "openslide", "run", "-i", directory / "slides"]
    command += ["-o", directory / "results", "-c", directory / "config.json", "-p", directory / "model.pt"]
    command += ["-n", args.wsinfer_workers, "-b", args.wsinfer_batch_size]
    return measure_command(command, os.environ | variables | {"HF_HUB_OFFLINE": "1", "WSINFER_FORCE_CPU": "1"})


def read_probabilities(path: Path, columns: tuple[str, str, str]) -> dict[tuple[int, int], float]:
    """Return one class's probability by tile origin. `columns` names the columns of x, y and the probability."""
    table = np.genfromtxt(path, delimiter=",", names=True, encoding="utf-8-sig")
    return {(int(x), int(y)): value for x, y, value in table[list(columns)].tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", help="a directory of images of tissue")
    parser.add_argument("--wsinfer-path", type=Path, required=True, help="the directory that WSInfer is installed in")
    parser.add_argument("--tiles", type=int, default=5000, help="the minimum number of tissue tiles")
    parser.add_argument("--wsinfer-workers", type=int, default=1)
    parser.add_argument("--wsinfer-batch-size", type=int, default=16)
    args = parser.parse_args()
    tiles_per_side = math.ceil(math.sqrt(args.tiles))
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        slide_path = directory / "slides/mosaic.tiff"
        slide_path.parent.mkdir()
        slide_size = (tiles_per_side + 2 * MARGIN_TILES) * TILE_SIZE
        write_pyramid(slide_path, slide_size, build_mosaic(args.images, tiles_per_side))
        classifier = write_tile_model(directory / "model.pth", BACKBONE, TILE_SIZE)
        print(f"{slide_size} x {slide_size} px, {torch.get_num_threads()} thread(s)", flush=True)

        usage = run_sawtk_segment(directory / "model.pth", slide_path, directory / "maps")
        actual = read_probabilities(directory / "maps/mosaic.csv", ("x", "y", "a"))
        print(f"sawtk: {len(actual)} tiles, {len(actual) / usage.seconds:.1f} tiles/s, {usage}", flush=True)
        peer_usage = run_wsinfer(classifier, directory, args)
        expected = read_probabilities(directory / "results/model-outputs-csv/mosaic.csv", ("minx", "miny", "prob_a"))
        print(f"WSInfer: {len(expected)} tiles, {len(expected) / peer_usage.seconds:.1f} tiles/s, {peer_usage}")
    if different_tiles := actual.keys() ^ expected.keys():
        sys.exit(f"{len(different_tiles)} tiles were classified by only one of the commands.")
    difference = max(abs(actual[origin] - expected[origin]) for origin in actual)
    print(f"Largest difference between the probabilities: {difference:.1e}")
    if difference > MAX_PROBABILITY_DIFFERENCE:
        sys.exit(f"The difference is above {MAX_PROBABILITY_DIFFERENCE}.")
    cpu_ratio = peer_usage.cpu_seconds / usage.cpu_seconds
    print(f"Ratio: {peer_usage.seconds / usage.seconds:.2f} ({cpu_ratio:.2f} in CPU time)")


if __name__ == "__main__":
    main()
