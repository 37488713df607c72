"""Reports the time and peak resident memory of `segment` for two slide sizes and two tissue areas.

Each slide is a JPEG pyramid with one square of generated tissue. The network is small, so that reading, tissue
detection and the outputs account for much of the time. Each run is a new process.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from slide_fixtures import TILE_SIZE, count_csv_rows, run_sawtk_segment, write_pyramid, write_tile_model


def build_tissue(tiles_per_side: int) -> np.ndarray:
    """Return a square of pink and purple blocks with noise."""
    rng = np.random.default_rng(0)
    colors = np.array([[220, 130, 180], [120, 70, 160]], np.uint8)
    tiles = colors[:, None, None] + rng.integers(24, size=(2, TILE_SIZE, TILE_SIZE, 3), dtype=np.uint8)
    return np.vstack([np.hstack(tiles[rng.integers(2, size=tiles_per_side)]) for _ in range(tiles_per_side)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[25_000, 100_000], help="slide sides, in pixels")
    parser.add_argument("--tissue", type=int, nargs="+", default=[35, 70], help="tissue sides, in tiles")
    args = parser.parse_args()
    if max(args.tissue) * TILE_SIZE > min(args.sizes):
        parser.error(f"{max(args.tissue)} tiles of {TILE_SIZE} px do not fit a slide of {min(args.sizes)} px")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_tile_model(directory / "model.pth", {"type": "TimmBackbone", "name": "resnet10t"}, image_size=32)
        for tiles_per_side in args.tissue:
            for size in args.sizes:
                slide_path = directory / f"slide_{size}_{tiles_per_side}.tiff"
                write_pyramid(slide_path, size, build_tissue(tiles_per_side))
                usage = run_sawtk_segment(directory / "model.pth", slide_path, directory / "maps")
                tile_count = count_csv_rows(directory / "maps" / f"{slide_path.stem}.csv")
                print(f"{size} x {size} px, {tile_count} tissue tiles: {usage}", flush=True)
                slide_path.unlink()


if __name__ == "__main__":
    main()
