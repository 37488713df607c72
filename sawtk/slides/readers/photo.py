"""Reads ordinary images, such as PNG and JPEG, which must be decoded whole."""

import threading
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from sawtk.errors import SawtkError
from sawtk.files.images.color import convert_to_8_bits
from sawtk.files.images.decode import apply_orientation
from sawtk.files.images.readers import MAX_PIXELS, DecodedImage, read_header, read_loaded_image
from sawtk.slides.options import TileOptions
from sawtk.slides.readers.base import Box, Reader, check_samples, convert_to_rgb, select_bands

MAX_PHOTO_PIXELS = 200_000_000  # Pillow stores 4 bytes per pixel, and a rotation makes one copy.
_PIXEL_LIMIT_LOCK = threading.Lock()


def _read_jpeg_header(file: BinaryIO) -> JpegImagePlugin.JpegImageFile:
    """Suspend Pillow's global pixel limit, which its JPEG class applies to the header, unlike its PNG class."""
    with _PIXEL_LIMIT_LOCK:
        pixel_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return JpegImagePlugin.JpegImageFile(file)
        finally:
            Image.MAX_IMAGE_PIXELS = pixel_limit


def decode_whole_image(file: BinaryIO) -> DecodedImage:
    """Decode at full size. An 8-bit PNG or JPEG may have up to `MAX_PHOTO_PIXELS`."""
    header_bytes = file.read(26)
    is_png = header_bytes.startswith(b"\x89PNG") and header_bytes[24:25] != b"\x10"
    if is_png or header_bytes.startswith(b"\xff\xd8"):
        file.seek(0)
        image = PngImagePlugin.PngImageFile(file) if is_png else _read_jpeg_header(file)
        if image.width * image.height > MAX_PHOTO_PIXELS:
            raise SawtkError(
                f"it has {image.width:,} x {image.height:,} pixels, and its format must be decoded whole, which is "
                f"limited to {MAX_PHOTO_PIXELS:,} pixels. Convert it to a tiled TIFF."
            )
        if image.width * image.height > MAX_PIXELS:
            return read_loaded_image(image)
    return read_header(file, use_fixed_rule=False).read(2**30)


class PhotoReader(Reader):
    """Coordinates refer to the image after its EXIF orientation is applied."""

    def __init__(self, path: Path, options: TileOptions) -> None:
        with path.open("rb") as file:
            raster, orientation, _ = decode_whole_image(file)
        if isinstance(raster, np.ndarray):
            check_samples(raster.dtype, raster.shape[2], False, options)
            raster = Image.fromarray(convert_to_rgb(select_bands(raster, options), options))
            options = TileOptions()
        check_samples(np.dtype(np.uint8), 3, True, options)
        self._options = options
        self._image = apply_orientation(raster, orientation)
        self.level_sizes = [self._image.size]

    def read_window(self, level: int, box: Box) -> np.ndarray:
        x, y, width, height = box
        image = convert_to_8_bits(self._image.crop((x, y, x + width, y + height)), {})
        pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
        return convert_to_rgb(select_bands(pixels, self._options), self._options)

    def close(self) -> None:
        self._image = Image.Image()
