"""Finds and reads the tissue masks that a user supplies."""

import os
from pathlib import Path

import numpy as np
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.images.decode import apply_orientation, wrap_decode_errors
from sawtk.slides.file_names import MASK_SUFFIXES, SlideNameIndex
from sawtk.slides.options import get_slide_stem
from sawtk.slides.readers.base import Box
from sawtk.slides.readers.photo import decode_whole_image
from sawtk.slides.readers.selection import PHOTO_SUFFIXES, TIFF_SUFFIXES
from sawtk.slides.slide import Slide

MAX_MASK_SIDE = 4096
_TISSUE_MASK_SUFFIXES = {*MASK_SUFFIXES, *PHOTO_SUFFIXES, *TIFF_SUFFIXES}


def list_mask_paths(tissue_masks: str | os.PathLike[str]) -> list[Path]:
    """Return the file `tissue_masks`, or the images directly in that directory."""
    source = Path(tissue_masks).expanduser()
    if not source.is_dir():
        return [source]
    with wrap_decode_errors(source):
        return sorted(path for path in source.iterdir() if path.suffix.lower() in _TISSUE_MASK_SUFFIXES)


def find_mask_path(slide_path: Path, tissue_masks: str | None) -> Path | None:
    """Return the slide's mask, or None without `tissue_masks`. A directory may also have the masks of other slides."""
    if tissue_masks is None:
        return None
    if not (source := Path(tissue_masks).expanduser()).is_dir():
        return source
    index = SlideNameIndex([str(slide_path)])
    paths = [path for path in list_mask_paths(source) if index.find_slide(str(path)) and not path.samefile(slide_path)]
    if len(paths) != 1:
        raise SawtkError(
            f"{source} has {len(paths)} tissue masks for {slide_path}, expected one. "
            f"Provide exactly one, such as {get_slide_stem(slide_path)}.png."
        )
    return paths[0]


def read_user_mask(path: Path, slide: Slide) -> tuple[np.ndarray, Box]:
    """Return the nonzero pixels, and the box that they cover: the slide's bounds, or else the whole image."""
    with wrap_decode_errors(path), path.open("rb") as file:
        raster, orientation, _ = decode_whole_image(file)
        image_format = getattr(raster, "format", None)
        has_alpha = isinstance(raster, Image.Image) and raster.mode in ("LA", "RGBA")
        samples = np.atleast_3d(np.asarray(raster))
    if image_format == "JPEG":  # Compression artifacts are nonzero.
        samples = samples > samples.max() // 2
    pixels = samples[..., :-1].any(2) & (samples[..., -1] > 0) if has_alpha else samples.any(2)
    image = apply_orientation(Image.fromarray(pixels), orientation)
    boxes = [box for box in dict.fromkeys([slide.bounds, (0, 0, *slide.size)]) if _has_aspect_ratio(image.size, box)]
    if len(boxes) > 1:
        boxes = [box for box in boxes if box[2:] == image.size]
    if not boxes:
        raise SawtkError(
            f"The tissue mask {path} has {image.width} x {image.height} pixels, which does not identify an area of "
            f"{slide.path}. Scale it from the slide's {slide.size[0]} x {slide.size[1]} pixels, with the same aspect "
            "ratio, or use the exact size if the scanned area has that ratio too."
        )
    size = min(image.width, MAX_MASK_SIDE), min(image.height, MAX_MASK_SIDE)
    return np.asarray(image.resize(size, Image.Resampling.NEAREST)), boxes[0]


def _has_aspect_ratio(size: tuple[int, int], box: Box) -> bool:
    """Allow an error of one pixel on each axis."""
    return abs(size[0] / box[2] - size[1] / box[3]) <= 1 / box[2] + 1 / box[3]
