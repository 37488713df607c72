"""Writes the files of a run on slides: tile counts, and tiles to review as GeoJSON."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

from sawtk.datasets import Splits
from sawtk.datasets.slide_tiles_index import TISSUE_DIRECTORY
from sawtk.datasets.slide_tiles_store import TileStore
from sawtk.files.atomic import wrap_write_errors
from sawtk.files.outputs import is_replaceable, write_replaceable_output
from sawtk.files.table import write_table
from sawtk.inference.review import ReviewItem
from sawtk.slides.annotations.geojson_writer import write_region_geojson

TILE_COUNTS_FILE = "tile_counts.csv"
EMPTY_REGIONS_FILE = "regions_without_tiles.csv"
SUGGESTIONS_DIRECTORY = "to_annotate"
DOUBTFUL_DIRECTORY = "doubtful_tiles"


def write_slide_summary(work_dir: Path, splits: Splits, log_fn: Callable[[str], object]) -> None:
    """Write and log what a user checks before trusting a model of `splits.tiles`."""
    assert splits.tiles is not None
    slides = splits.tiles.slides
    header = ["slide", "patient", "split", "class", "tiles", "sampled"]
    write_table(work_dir / TILE_COUNTS_FILE, header, splits.tiles.count_tiles(splits.classes))
    log_fn(
        f"{work_dir / TILE_COUNTS_FILE} has the tiles per slide and class. "
        f"Check the detected tissue in {work_dir / TISSUE_DIRECTORY}."
    )
    path = work_dir / EMPTY_REGIONS_FILE
    if rows := [(slide.source.stem, *region) for slide in slides for region in slide.regions_without_tiles]:
        write_table(path, ["slide", "class", "region"], rows)
        log_fn(
            f"{len(rows)} annotated region(s) yield no tile, and are listed in {path}. "
            "Enlarge them, or lower --tile-size, --target-mpp or --min-label-fraction."
        )
    else:
        path.unlink(missing_ok=True)


def write_review_regions(work_dir: Path, name: str, tiles: TileStore, items: Sequence[ReviewItem]) -> Path | None:
    """Write `<stem>.geojson` per slide of `items`, and return their directory, or None without items.

    The directory is the first of `<name>`, `<name>_2` and so on that has no edited GeoJSON file. Its earlier files are
    removed. The regions have no class, so that a prediction is never read back as a label.
    """
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    with wrap_write_errors(work_dir / name):
        directory = next(path for path in map(work_dir.joinpath, names) if _is_unedited(path))
        for path in directory.glob("*.geojson"):
            path.unlink()
    for index, slide in enumerate(tiles.slides):
        if slide_items := [item for item in items if tiles.slide_indices[item.row] == index]:
            boxes = tiles.boxes[[item.row for item in slide_items]]
            region_names = list(map(_describe_item, slide_items))
            with write_replaceable_output(directory / f"{slide.source.stem}.geojson") as file:
                write_region_geojson(file, boxes, region_names, bounds_offset=slide.grid.bounds[:2])
    return directory if items else None


def _is_unedited(directory: Path) -> bool:
    return all(is_replaceable(path.resolve()) for path in directory.glob("*.geojson"))


def _describe_item(item: ReviewItem) -> str:
    if item.cluster:
        return f"possible new class {item.cluster}"
    prediction = f"predicted {item.suggestion} ({item.probability:.0%})"
    return prediction if item.current_label is None else f"annotated {item.current_label}, {prediction}"
