"""Converts each pixel format to 8-bit gray or RGB."""

import numpy as np
from PIL import ExifTags, Image

from sawtk.errors import SawtkError
from sawtk.files.images.intensity import (
    NOMINAL_RANGES,
    IntensityRanges,
    get_sample_kind,
    quantize_samples,
    select_range,
)

Raster = Image.Image | np.ndarray
"""An 8-bit PIL image, or high-depth HWC samples whose channels are gray, gray and alpha, RGB or RGBA."""

BACKGROUND_COLOR = (255, 255, 255)
_CONVERTIBLE_MODES = {"1", "P", "PA", "L", "LA", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr", "HSV"}


def is_high_depth(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def convert_to_raster(image: object) -> Raster:
    """Convert a PIL image, or an HW or HWC array of real numbers."""
    if isinstance(image, Image.Image):
        return _extract_samples(image) if is_high_depth(image) else image
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "buif":
        raise SawtkError("it is not an image. Pass a path, a PIL image or a NumPy array of real numbers.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise SawtkError(
            f"its shape is {image.shape}. Pass [height, width] or [height, width, channels] "
            "with 1, 3 (RGB) or 4 (RGBA) channels."
        )
    samples = np.atleast_3d(image * np.uint8(255) if image.dtype == bool else image)
    if samples.dtype == np.uint8:
        return _create_image(samples)
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def _extract_samples(image: Image.Image) -> np.ndarray:
    tags = getattr(image, "tag_v2", {})
    samples = np.asarray(image)[..., None]
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        samples = expand_to_16_bits(samples, 2 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1)
        # Pillow inverts a white-is-zero TIFF only up to 8 bits.
        return ~samples if tags.get(ExifTags.Base.PhotometricInterpretation) == 0 else samples
    return samples


def expand_to_16_bits(samples: np.ndarray, max_value: int) -> np.ndarray:
    """Return uint16 samples in which `max_value`, the white level that a file's header declares, is 65535."""
    if max_value != 65535:
        samples = np.rint(np.minimum(samples, max_value) * (65535 / max_value))
    return samples.astype(np.uint16, copy=False)


def split_alpha(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the color channels and the alpha channel, both HWC."""
    return (samples, None) if samples.shape[2] % 2 else (samples[..., :-1], samples[..., -1:])


def convert_to_8_bits(raster: Raster, ranges: IntensityRanges) -> Image.Image:
    """Return an image in mode L or RGB, with transparent pixels composited on `BACKGROUND_COLOR`."""
    image = raster if isinstance(raster, Image.Image) else _quantize_image(raster, ranges)
    if image.mode not in _CONVERTIBLE_MODES:
        raise SawtkError(f"its color mode {image.mode} has no conversion to RGB. Save it as gray or RGB.")
    if image.has_transparency_data:
        foreground = image.convert("RGBA")
        background = Image.new("RGB", image.size, BACKGROUND_COLOR)
        background.paste(foreground, mask=foreground)
        return background
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _quantize_image(samples: np.ndarray, ranges: IntensityRanges) -> Image.Image:
    color, alpha = split_alpha(samples)
    pixels = quantize_samples(color, *select_range(color, ranges))
    if alpha is None:
        return _create_image(pixels)
    if not (alpha.dtype == np.uint16 or (alpha.dtype.kind == "f" and 0 <= alpha.min() <= alpha.max() <= 1)):
        raise SawtkError(
            f"its last channel has {alpha.dtype.name} values from {alpha.min():g} to {alpha.max():g}, but alpha must "
            "be uint8, uint16 or floats from 0 to 1. Remove that channel."
        )
    return _create_image(np.dstack([pixels, quantize_samples(alpha, *NOMINAL_RANGES[get_sample_kind(alpha.dtype)])]))


def _create_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
