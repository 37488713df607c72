"""Reads tiled and striped TIFF, OME-TIFF and GeoTIFF with tifffile."""

from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sawtk.errors import SawtkError
from sawtk.files.images.color import convert_to_8_bits
from sawtk.files.images.tiff import check_alpha_band
from sawtk.slides.options import TileOptions
from sawtk.slides.readers.base import Box, Reader, check_samples, convert_to_rgb, is_plausible_mpp
from sawtk.slides.readers.tiff_layout import find_levels, find_main_series, read_mpp
from sawtk.slides.readers.tiff_plane import TiffPlane

GEOTIFF_TAG_CODES = (33550, 33922, 34264, 34735, 34736, 34737)
_ALPHA_SAMPLE_SIDE = 1024


def has_direct_samples(page: Any) -> bool:
    """Return whether the decoded samples are intensities, unlike palette indices, CMYK or single bits."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression == tifffile.COMPRESSION.JPEG
    return page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK) and page.bitspersample >= 8


class TiffReader(Reader):
    """Takes ownership of `file`."""

    def __init__(self, file: tifffile.TiffFile, options: TileOptions) -> None:
        self._file = file
        self._options = options
        file.filehandle.set_lock(True)
        series = find_main_series(file)
        page = series.keyframe
        levels = find_levels(file, series)
        self.level_sizes = [(pages[0].keyframe.imagewidth, pages[0].keyframe.imagelength) for pages in levels]
        self.is_striped = not page.is_tiled
        self.geotiff_tags = [
            (tag.code, int(tag.dtype), tag.count, tag.value) for tag in page.tags if tag.code in GEOTIFF_TAG_CODES
        ]
        if not self.geotiff_tags:
            self.mpp = read_mpp(file, series)
            self.is_slide = page.is_tiled or file.is_ome or is_plausible_mpp(self.mpp)
        band_count = len(levels[0]) * page.samplesperpixel
        color_count = 1 if page.photometric == PHOTOMETRIC.MINISBLACK else 3
        self.is_rgb = color_count == 3 and page.dtype == np.uint8
        self._alpha_type = page.extrasamples[0] if band_count == color_count + 1 and page.extrasamples else None
        has_alpha = self._alpha_type in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA) and not options.bands
        check_samples(page.dtype, band_count, band_count == color_count + has_alpha, options)
        self._band_indices = [band - 1 for band in options.bands] if options.bands else list(range(band_count))
        fill_value = 255 if self.is_rgb else 0
        self._planes = [
            [TiffPlane(entry, index, fill_value) for entry in pages for index in range(page.shaped[0])]
            for pages in levels
        ]
        if has_alpha:
            self._check_alpha(page, band_count)

    def _check_alpha(self, page: Any, band_count: int) -> None:
        """Reject a measurement that is tagged as alpha, judging by the center of the coarsest level."""
        level_width, level_height = self.level_sizes[-1]
        width, height = min(level_width, _ALPHA_SAMPLE_SIDE), min(level_height, _ALPHA_SAMPLE_SIDE)
        samples = self._read_samples(-1, ((level_width - width) // 2, (level_height - height) // 2, width, height))
        try:
            check_alpha_band(page, samples[..., -1])
            is_alpha = bool(samples[..., -1].max() == 255 or not samples[..., -1].any())
        except SawtkError:
            is_alpha = False
        check_samples(page.dtype, band_count, is_alpha, self._options)

    def _read_samples(self, level: int, box: Box) -> np.ndarray:
        planes = self._planes[level]
        if len(planes) == 1 and not self._options.bands:
            return planes[0].read_window(box)
        locations = [divmod(index, planes[0].band_count) for index in self._band_indices]
        windows = {index: planes[index].read_window(box) for index in {index for index, _ in locations}}
        return np.dstack([windows[plane_index][..., offset] for plane_index, offset in locations])

    def read_window(self, level: int, box: Box) -> np.ndarray:
        samples = self._read_samples(level, box)
        if samples.shape[2] in (2, 4):
            if self._alpha_type == EXTRASAMPLE.ASSOCALPHA:
                alpha = samples[..., -1:]
                samples = np.minimum(samples[..., :-1], alpha) + ~alpha
            else:
                samples = np.array(convert_to_8_bits(Image.fromarray(samples), {}))
        return convert_to_rgb(samples, self._options)

    def close(self) -> None:
        for planes in self._planes:
            for plane in planes:
                plane.clear_cache()
        self._file.close()
