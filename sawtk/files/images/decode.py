"""Decodes a path, a PIL image or an array to the square RGB array that a model takes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import PIL
from PIL import Image, UnidentifiedImageError

from sawtk.errors import SawtkError
from sawtk.files.images.color import BACKGROUND_COLOR, convert_to_8_bits, convert_to_raster
from sawtk.files.images.intensity import NOMINAL_RANGES, IntensityRanges
from sawtk.files.images.readers import (
    MAX_PIXELS,
    DecodedImage,
    OpenedImage,
    check_pillow_image,
    check_pixel_count,
    read_header,
    read_loaded_image,
)
from sawtk.files.threads import map_in_threads

ImageInput = str | os.PathLike[str] | Image.Image | np.ndarray

# Included in the name of the cache directory. Increment the number when a change alters the decoded pixels.
DECODER_VERSION = f"2-pillow-{PIL.__version__}"
# JPEGs are decoded at 1/2, 1/4 or 1/8 scale, but to at least this multiple of the final size.
# That reduction is a box filter, and the bicubic pass removes its aliasing only if it downsamples further.
JPEG_OVERSAMPLING_FACTOR = 1.5
PADDING_COLOR = (128, 128, 128)
# Slide formats in which the first image is a label or a macro image. An .mrxs file is a JPEG.
_OVERVIEW_FIRST_SUFFIXES = (".mrxs", ".scn", ".bif", ".dcm")

_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode_image(
    source: ImageInput, image_size: int, ranges: IntensityRanges | None = None, keep_aspect_ratio: bool = False
) -> np.ndarray:
    """Return the image, EXIF-oriented and resized without cropping, as RGB uint8 `[image_size, image_size, 3]`.

    `source` is a path, a PIL image, or an array (HW, or HWC in RGB order). `ranges` are the model's intensity ranges.
    With `keep_aspect_ratio`, the longer side is scaled to `image_size`, and the shorter side is padded.
    """
    source = resolve_source(source)
    if isinstance(source, str | os.PathLike):
        with open_image(source, use_fixed_rule=ranges == "fixed") as image:
            pixels = resize_image(
                image.read(get_jpeg_min_side(image_size)), image_size, ranges or {}, keep_aspect_ratio
            )
    else:
        with wrap_decode_errors(getattr(source, "filename", "") or f"the input {type(source).__name__}"):
            pixels = resize_image(read_in_memory_image(source), image_size, ranges or {}, keep_aspect_ratio)
    return pad_to_square(pixels)


def decode_images(
    sources: Iterable[ImageInput],
    image_size: int,
    ranges: IntensityRanges | None = None,
    keep_aspect_ratio: bool = False,
) -> Iterator[np.ndarray | SawtkError]:
    """Decode on several threads, yielding each image or its error in order, in bounded memory."""
    return map_in_threads(lambda source: decode_image(source, image_size, ranges, keep_aspect_ratio), sources)


def resolve_source(source: Any) -> Any:
    """Return the path of an unloaded PIL image whose color samples Pillow may truncate, or else `source` itself."""
    is_lazy = isinstance(source, Image.Image) and getattr(source, "tile", None) and source.tell() == 0
    if is_lazy and source.format in ("PNG", "TIFF", "PPM") and source.filename and Path(source.filename).is_file():
        return os.fsdecode(source.filename)
    return source


def read_in_memory_image(source: object) -> DecodedImage:
    if isinstance(source, Image.Image):
        check_pillow_image(source)
        return read_loaded_image(source)
    raster = convert_to_raster(source)
    check_pixel_count(raster.size if isinstance(raster, Image.Image) else (raster.shape[1], raster.shape[0]))
    return DecodedImage(raster)


def get_jpeg_min_side(image_size: int) -> int:
    return round(image_size * JPEG_OVERSAMPLING_FACTOR)


def resize_image(image: DecodedImage, image_size: int, ranges: IntensityRanges, keep_aspect_ratio: bool) -> np.ndarray:
    """Return oriented RGB pixels whose longer side is `image_size`. They are square unless `keep_aspect_ratio`."""
    raster = convert_to_8_bits(image.raster, ranges)
    width = height = image_size
    if keep_aspect_ratio:
        sides = image.box[2:] if image.box else raster.size
        width, height = (max(round(side * image_size / max(sides)), 1) for side in sides)
    resized_image = raster.resize((width, height), Image.Resampling.BICUBIC, image.box)
    resized_image = apply_orientation(resized_image, image.orientation)
    return np.array(resized_image if resized_image.mode == "RGB" else resized_image.convert("RGB"))


def pad_to_square(pixels: np.ndarray) -> np.ndarray:
    """Center `pixels` on a square of `PADDING_COLOR`. An odd remainder goes to the bottom or the right."""
    height, width, _ = pixels.shape
    if height == width:
        return pixels
    side = max(height, width)
    top, left = (side - height) // 2, (side - width) // 2
    square = np.full((side, side, 3), PADDING_COLOR, np.uint8)
    square[top : top + height, left : left + width] = pixels
    return square


def apply_orientation(image: Image.Image, orientation: Any) -> Image.Image:
    return image.transpose(_TRANSPOSITIONS[orientation]) if orientation in _TRANSPOSITIONS else image


def describe_preprocessing(image_size: int, ranges: IntensityRanges, keep_aspect_ratio: bool) -> dict[str, Any]:
    """Return the rules of `decode_image`, in the order of application, for a program that reimplements it."""
    return {
        "jpeg_draft_size": get_jpeg_min_side(image_size),
        "high_depth_color": "high byte" if ranges == "fixed" else "intensity range",
        "intensity_ranges": NOMINAL_RANGES | ({} if isinstance(ranges, str) else dict(ranges)),
        "nan_value": 0,
        "background_color": BACKGROUND_COLOR,
        "image_size": image_size,
        "keep_aspect_ratio": keep_aspect_ratio,
        "crop": False,
        "resample": "bicubic",
        "antialias": True,
        "exif_transpose": True,
        "padding_color": PADDING_COLOR,
        "channel_order": "RGB",
    }


@contextmanager
def open_image(path: str | os.PathLike[str], use_fixed_rule: bool = False) -> Iterator[OpenedImage]:
    """Open a file, reading and checking only its header. Errors inside the block name `path`."""
    with wrap_decode_errors(path), Path(path).open("rb") as file:
        image = read_header(file, use_fixed_rule)
        _reject_slide_overview(Path(path))
        yield image


def _reject_slide_overview(path: Path) -> None:
    """Raise `SawtkError` if `path` may hold a slide's label or macro image, which can identify a patient."""
    stem, _, ending = path.name.rpartition("_")
    if ending.lower() == "macro.jpg" and any(path.with_name(stem + suffix).exists() for suffix in (".vms", ".vmu")):
        raise SawtkError("it is a slide's macro image, which can identify a patient. List only the slide files.")
    if path.suffix.lower() in _OVERVIEW_FIRST_SUFFIXES:
        raise SawtkError("it is a whole-slide image. Use a model from fit --tile-size, or cut it into tiles.")


@contextmanager
def wrap_decode_errors(source_name: object) -> Iterator[None]:
    """Convert any failure to read an image to a `SawtkError` that includes `source_name`."""
    try:
        yield
    except Exception as error:  # Pillow raises many exception types for corrupt files.
        raise SawtkError(f"Cannot read {source_name}: {_describe_error(error)}") from error


def _describe_error(error: Exception) -> str:
    if isinstance(error, SawtkError):
        return str(error)
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"it has more than {MAX_PIXELS:,} pixels. Cut it into tiles, or scale it down."
    if isinstance(error, UnidentifiedImageError):
        return (
            "it is not a readable JPEG, PNG, TIFF, WebP, BMP, PPM, PGM, GIF or AVIF image. "
            "Convert it to one, or remove it."
        )
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}. Check the path and its permissions."
    return f"it is truncated or damaged ({error}). Replace it with an intact copy, or remove it."
