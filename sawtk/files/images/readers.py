"""The header checks and the reader of each file format.

Pillow reads 8-bit images. It truncates high-depth color to 8 bits, so tifffile and OpenCV read that.
"""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from sawtk.errors import SawtkError
from sawtk.files.images.color import Raster, convert_to_raster, expand_to_16_bits, is_high_depth
from sawtk.files.images.intensity import SampleKind, get_sample_kind

MAX_PIXELS = 80_000_000
# The limit before the reduced decode. A progressive JPEG needs memory in proportion to its full size.
MAX_JPEG_PIXELS = 256_000_000
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "PPM", "GIF", "AVIF")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG_FRAME_MARKERS = set(range(0xFFC0, 0xFFD0)) - {0xFFC4, 0xFFC8, 0xFFCC}
_MULTIPLE_FRAMES_MESSAGE = "it has several pages or frames, expected one. Save each as a separate file."


class DecodedImage(NamedTuple):
    raster: Raster
    orientation: Any = None
    """The EXIF orientation that remains to be applied."""
    box: tuple[float, float, float, float] | None = None
    """The extent of the image in a reduced JPEG, whose last row and column can be partial."""


class OpenedImage(NamedTuple):
    """An image file of which only the header has been read."""

    size: tuple[int, int]
    """Width and height."""
    sample_kind: SampleKind | None
    """None for an 8-bit image."""
    read: Callable[[int], DecodedImage]
    """Decodes the pixels. A JPEG may be reduced, down to the given side length."""


def read_header(file: BinaryIO, use_fixed_rule: bool) -> OpenedImage:
    """Check the header of `file`. With `use_fixed_rule`, Pillow reads every PNG and TIFF that it can."""
    file.seek(0)
    header_bytes = file.read(26)
    if header_bytes.startswith(b"\xff\xd8") and (size := _find_jpeg_size(file)) and size[0] * size[1] > MAX_PIXELS:
        check_pixel_count(size, MAX_JPEG_PIXELS)
        return OpenedImage(size, None, partial(_read_large_jpeg, file, size))
    if header_bytes.startswith(TIFF_SIGNATURES):
        with suppress(UnidentifiedImageError):
            if use_fixed_rule:
                return _wrap_pillow_image(_open_with_pillow(file))
        return _open_tiff(file)
    image = _open_with_pillow(file)
    if image.format == "PNG" and header_bytes[24] == 16 and not is_high_depth(image) and not use_fixed_rule:
        return OpenedImage(image.size, "integer", partial(_read_16_bit_samples, file, image, 65535))
    if image.format == "PPM" and image.mode in ("I", "RGB"):
        decoder_arguments = image.tile[0][3]  # Ends with the header's maximum, unless that is the maximum of the mode.
        if isinstance(decoder_arguments, tuple) and decoder_arguments[-1] > 255:
            return OpenedImage(image.size, "integer", partial(_read_16_bit_samples, file, image, decoder_arguments[-1]))
    return _wrap_pillow_image(image)


def check_pixel_count(size: tuple[int, int], max_pixels: int = MAX_PIXELS) -> None:
    if size[0] * size[1] > max_pixels:
        raise SawtkError(
            f"it has more than {max_pixels:,} pixels ({size[0]:,} x {size[1]:,}). Cut it into tiles, or scale it down."
        )


def check_pillow_image(image: Image.Image) -> None:
    """Raise `SawtkError` if `image` is too large, or has frames other than previews and depth maps."""
    check_pixel_count(image.size)
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return
    if image.format == "TIFF":
        page_index = image.tell()
        width = image.width
        image.seek(1)
        is_thumbnail = image.width < width
        image.seek(page_index)
        if is_thumbnail:
            return
    raise SawtkError(_MULTIPLE_FRAMES_MESSAGE)


def read_loaded_image(image: Image.Image) -> DecodedImage:
    image.load()
    return DecodedImage(convert_to_raster(image), _get_orientation(image))


def _get_orientation(image: Image.Image) -> Any:
    """Return the EXIF orientation of a loaded `image`. Pillow rotates a TIFF in `load` and then removes the tag."""
    with suppress(Exception):  # Damaged EXIF data does not invalidate the pixels.
        return image.getexif().get(ExifTags.Base.Orientation)


def _open_with_pillow(file: BinaryIO) -> Any:
    image = Image.open(file, formats=PILLOW_FORMATS)
    check_pillow_image(image)
    return image


def _wrap_pillow_image(image: Image.Image) -> OpenedImage:
    def read_pixels(min_side: int) -> DecodedImage:
        reduction = image.draft(None, (min_side, min_side))
        return read_loaded_image(image)._replace(box=reduction[1] if reduction else None)

    sample_kind: SampleKind = "float" if image.mode == "F" else "integer"
    return OpenedImage(image.size, sample_kind if is_high_depth(image) else None, read_pixels)


def _open_tiff(file: BinaryIO) -> OpenedImage:
    from sawtk.files.images import tiff  # Importing tifffile takes about 0.1 s.

    file.seek(0)
    pages = tiff.read_page_headers(file)
    if not pages:
        raise OSError("no TIFF page")
    tiff.check_layout(pages)
    page = pages[0]
    size = (page.imagewidth, page.imagelength)
    check_pixel_count(size)
    if page.imagedepth > 1 or (len(pages) > 1 and pages[1].imagewidth >= page.imagewidth):
        raise SawtkError(_MULTIPLE_FRAMES_MESSAGE)
    has_high_depth = tiff.has_high_depth_samples(page)

    def read_pixels(_min_side: int) -> DecodedImage:
        if has_high_depth:
            decoded_image = DecodedImage(tiff.read_samples(page), page.tags.valueof(ExifTags.Base.Orientation))
        else:
            decoded_image = read_loaded_image(Image.open(file, formats=["TIFF"]))
        if tiff.has_alpha_band(page):
            tiff.check_alpha_band(page, np.asarray(decoded_image.raster)[..., -1])
        return decoded_image

    return OpenedImage(size, get_sample_kind(page.dtype) if has_high_depth else None, read_pixels)


def _find_jpeg_size(file: BinaryIO) -> tuple[int, int] | None:
    """Return the width and height. Pillow would warn or raise above its global limit, which sawtk must not change."""
    offset = 2
    while file.seek(offset) and len(segment := file.read(9)) == 9 and segment[0] == 0xFF:
        marker, length, _precision, height, width = struct.unpack(">HHBHH", segment)
        if marker in _JPEG_FRAME_MARKERS:
            return width, height
        offset += 1 if marker == 0xFFFF else 2 + length
    return None


def _read_large_jpeg(file: BinaryIO, size: tuple[int, int], min_side: int) -> DecodedImage:
    import cv2

    reduction_factor = next(
        (reduction_factor for reduction_factor in (8, 4) if min(size) // reduction_factor >= min_side), 2
    )
    # OpenCV applies the EXIF orientation in this mode.
    return DecodedImage(
        Image.fromarray(_decode_with_opencv(file, getattr(cv2, f"IMREAD_REDUCED_COLOR_{reduction_factor}")))
    )


def _read_16_bit_samples(file: BinaryIO, image: Image.Image, max_value: int, _min_side: int) -> DecodedImage:
    import cv2

    orientation = None
    if image.format == "PNG":
        image.load()  # Validates the data, and reads the EXIF chunk if it follows the pixels.
        orientation = _get_orientation(image)
    return DecodedImage(expand_to_16_bits(_decode_with_opencv(file, cv2.IMREAD_UNCHANGED), max_value), orientation)


def _decode_with_opencv(file: BinaryIO, flags: int) -> np.ndarray:
    import cv2

    file.seek(0)
    samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if samples is None:
        raise OSError("invalid pixel data")
    return samples[..., None] if samples.ndim == 2 else samples[..., [2, 1, 0, 3][: samples.shape[2]]]
