"""Selects the reader for a file."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sawtk.errors import SawtkError
from sawtk.files.images.readers import TIFF_SIGNATURES
from sawtk.slides.options import TileOptions
from sawtk.slides.readers.base import Reader
from sawtk.slides.readers.photo import PhotoReader
from sawtk.slides.readers.scanner import ScannerReader
from sawtk.slides.readers.tiff import TiffReader, has_direct_samples

SCANNER_SUFFIXES = (".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".vms", ".vmu", ".svslide", ".dcm", ".czi", ".avs")
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".ppm", ".pgm", ".avif")
SLIDE_SUFFIXES = (*SCANNER_SUFFIXES, *TIFF_SUFFIXES, *PHOTO_SUFFIXES)


def open_reader(path: Path, options: TileOptions) -> Reader:
    if not is_tiff_file(path):
        if path.suffix.lower() in SCANNER_SUFFIXES:
            _detect_vendor(path, is_required=True)
            return ScannerReader(path, options)
        return PhotoReader(path, options)
    with ExitStack() as stack:
        file = stack.enter_context(tifffile.TiffFile(path))
        page: Any = file.pages.first
        needs_openslide = path.suffix.lower() in SCANNER_SUFFIXES or page.is_svs or page.is_scn or page.is_philips
        # OpenSlide returns wrong pixels for other samples, without an error.
        is_8_bit_rgb = page.dtype == np.uint8 and page.samplesperpixel == 3
        vendor = _detect_vendor(path, is_required=needs_openslide) if is_8_bit_rgb and not file.is_ome else None
        if vendor not in (None, "generic-tiff"):
            return ScannerReader(path, options)
        is_rotated_photo = page.tags.valueof("Orientation", 1) != 1 and not (page.is_tiled or page.is_geotiff)
        if is_rotated_photo or not has_direct_samples(page):
            return PhotoReader(path, options)
        reader = TiffReader(file, options)
        if vendor and page.compression == tifffile.COMPRESSION.JPEG and reader.is_slide:
            # OpenSlide reports corrupt JPEG data, which tifffile's decoder replaces with wrong pixels.
            strict_reader = ScannerReader(path, options)
            if strict_reader.level_sizes == reader.level_sizes:
                strict_reader.mpp = reader.mpp
                strict_reader.is_scanner_format = False
                return strict_reader
        stack.pop_all()
        return reader


def is_tiff_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


def _detect_vendor(path: Path, is_required: bool) -> str | None:
    """Return OpenSlide's name for the format, or None if it is unknown or OpenSlide is not installed."""
    try:
        import openslide
    except (ImportError, OSError) as error:
        if is_required:
            raise SawtkError("its format needs OpenSlide. Run: pip install 'sawtk[slides]'") from error
        return None
    return openslide.OpenSlide.detect_format(path)
