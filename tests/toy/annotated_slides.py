"""Writes slides with a pink and a purple half, and annotations of parts of them."""

import json

from toy.slides import PINK, PURPLE, make_tissue, write_pyramid

TILE_SIZE = 32
# A slide has 14 x 10 tiles, of which the outer ones are blank.
TISSUE = [((32, 32, 192, 256), PINK), ((224, 32, 192, 256), PURPLE)]
REGIONS = [("stroma", (32, 32, 128, 96)), ("tumor", (288, 32, 128, 96))]


def write_annotations(path, regions=REGIONS):
    features = [
        dict(
            type="Feature",
            geometry=dict(type="Polygon", coordinates=[[[x, y], [x + w, y], [x + w, y + h], [x, y + h], [x, y]]]),
            properties=dict(objectType="annotation", classification=dict(name=name, color=[0, 0, 0])),
        )
        for name, (x, y, w, h) in regions
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(dict(type="FeatureCollection", features=features)))


def write_slide(directory, stem, regions=REGIONS, write_image=write_pyramid, suffix=".tiff"):
    """Write a slide to `slides` and, unless `regions` is empty, its annotations to `annotations`."""
    (directory / "slides").mkdir(parents=True, exist_ok=True)
    if regions:
        write_annotations(directory / "annotations" / f"{stem}.geojson", regions)
    pixels = make_tissue(448, 320, TISSUE, seed=list(stem.encode()))
    return write_image(directory / "slides" / f"{stem}{suffix}", pixels)
