"""Checks TIFF layouts, and reads and writes the high-depth samples that Pillow truncates or cannot read."""

from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sawtk.errors import SawtkError
from sawtk.files.images.color import expand_to_16_bits

MAX_INSPECTED_PAGES = 16
MAX_LEVEL_RATIO = 4.1  # Adjacent pyramid levels differ in width by a factor of 2 to 4, before rounding.
SOFTWARE_TAG = "sawtk"
_GRAY_PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_COLOR_BAND_COUNTS = {**dict.fromkeys((*_GRAY_PHOTOMETRICS, PHOTOMETRIC.PALETTE), 1), PHOTOMETRIC.SEPARATED: 4}


def read_page_headers(file: BinaryIO) -> list[Any]:
    """Return the first pages. Their samples can be read while `file` is open."""
    return list(islice(tifffile.TiffFile(file, name="", is_lsm=False, is_ndpi=False).pages, MAX_INSPECTED_PAGES))


def check_layout(pages: list[Any]) -> None:
    """Raise `SawtkError` for a slide or pyramid, and for bands that are neither color nor alpha."""
    page = pages[0]
    levels = [page]
    for next_page in sorted(pages[1:], key=lambda candidate: -candidate.imagewidth):
        has_same_aspect = abs(next_page.imagelength - next_page.imagewidth * page.imagelength / page.imagewidth) <= 2
        if has_same_aspect and 1 < levels[-1].imagewidth / next_page.imagewidth <= MAX_LEVEL_RATIO:
            levels.append(next_page)
    # A single untiled reduction is a thumbnail.
    is_pyramid = len(levels) > 2 or (len(levels) == 2 and levels[1].is_tiled) or len(page.subifds or ()) > 1
    is_slide = page.is_ndpi or (page.is_tiled and (page.subifds or (page.is_svs and len(pages) > 1)))
    # The first page of such a slide can be its label or macro image.
    has_overview = (
        page.is_scn or page.is_bif or any(other.is_tiled and other.imagewidth > page.imagewidth for other in pages)
    )
    if is_pyramid or is_slide or has_overview:
        raise SawtkError(
            f"it is a whole-slide or pyramidal image of {page.imagewidth:,} x {page.imagelength:,} pixels, "
            "which would be reduced to one prediction. Cut it into tiles, or use a model from fit --tile-size."
        )
    extra_band_count = _count_extra_bands(page)
    if extra_band_count > 1 or (extra_band_count and EXTRASAMPLE.UNSPECIFIED in page.extrasamples):
        raise _create_band_error(page)


def has_alpha_band(page: Any) -> bool:
    return _count_extra_bands(page) == 1


def check_alpha_band(page: Any, alpha: np.ndarray) -> None:
    """Raise `SawtkError` if the last band is a measurement. Many writers tag any fourth band as alpha.

    Alpha is constant or has fully opaque or transparent areas. A GeoTIFF or an untagged band needs larger areas.
    """
    opaque_value = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
    min_fraction = 0.9 if page.is_geotiff else 0.005 if page.extrasamples else 0.5
    is_constant = alpha.min() == alpha.max()
    if page.software != SOFTWARE_TAG and not is_constant and np.isin(alpha, (0, opaque_value)).mean() < min_fraction:
        raise _create_band_error(page)


def _count_extra_bands(page: Any) -> int:
    return page.samplesperpixel - _COLOR_BAND_COUNTS.get(page.photometric, 3)


def _create_band_error(page: Any) -> SawtkError:
    return SawtkError(
        f"it has {page.samplesperpixel} bands, including an extra band (such as infrared) that is neither color nor "
        "alpha. Save the bands that you need as a gray or RGB image, or as PNG if the last band is transparency."
    )


def has_high_depth_samples(page: Any) -> bool:
    is_unsigned_8_bit = page.dtype is None or page.dtype in (np.uint8, bool)
    return (
        not is_unsigned_8_bit
        and page.dtype.kind in "uif"
        and page.photometric in (*_GRAY_PHOTOMETRICS, PHOTOMETRIC.RGB)
    )


def read_samples(page: Any) -> np.ndarray:
    """Return the HWC samples of a high-depth page, with black as the lowest value and unassociated alpha."""
    samples = np.atleast_3d(page.asarray(maxworkers=1))
    if page.axes.startswith("S"):
        samples = np.moveaxis(samples, 0, -1)
    if samples.dtype == np.uint16:
        samples = expand_to_16_bits(samples, 2**page.bitspersample - 1)
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            samples[..., 0] = ~samples[..., 0]
    if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        color, alpha = samples[..., :-1], samples[..., -1:]
        opaque_value = 1.0 if samples.dtype.kind == "f" else 65535.0
        color[:] = np.minimum(color * (opaque_value / np.where(alpha > 0, alpha, opaque_value)), opaque_value)
    return samples


def write_samples(file: BinaryIO, samples: np.ndarray, orientation: int) -> None:
    """Write high-depth HWC samples without loss. A second or fourth channel is alpha."""
    channel_count = samples.shape[2]
    tifffile.imwrite(
        file,
        samples[..., 0] if channel_count == 1 else samples,
        photometric="rgb" if channel_count > 2 else "minisblack",
        planarconfig=None if channel_count == 1 else "contig",
        extrasamples=None if channel_count % 2 else ["unassalpha"],
        software=SOFTWARE_TAG,
        extratags=[(ExifTags.Base.Orientation.value, "H", 1, orientation, True)],
    )
