"""Saves the in-memory images passed to `fit` as files."""

import hashlib
import io
from pathlib import Path
from typing import Any

from PIL import Image

from sawtk.files.atomic import write_file
from sawtk.files.images.color import convert_to_8_bits
from sawtk.files.images.decode import (
    apply_orientation,
    open_image,
    read_in_memory_image,
    resolve_source,
    wrap_decode_errors,
)


def save_input_image(image: Any, directory: Path) -> str:
    """Return the path of a file with the pixels of `image`: PNG for 8 bits, and TIFF for high-depth samples."""
    if isinstance(image, str):
        return image
    if isinstance(source := resolve_source(image), str):
        with open_image(source) as reader:
            raster, orientation, _ = reader.read(max(reader.size))
    buffer = io.BytesIO()
    with wrap_decode_errors(f"the input {type(image).__name__}"):
        if source is image:
            raster, orientation, _ = read_in_memory_image(image)
        if isinstance(raster, Image.Image):
            apply_orientation(convert_to_8_bits(raster, {}), orientation).save(buffer, "PNG", compress_level=1)
        else:
            from sawtk.files.images.tiff import write_samples

            write_samples(buffer, raster, orientation if orientation in range(1, 9) else 1)
    suffix = ".png" if isinstance(raster, Image.Image) else ".tif"
    path = directory / f"{hashlib.sha256(buffer.getvalue()).hexdigest()[:24]}{suffix}"
    if not path.exists():
        write_file(path, buffer.getvalue())
    return str(path)
