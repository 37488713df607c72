"""Finds the levels and the resolution of a TIFF file."""

import re
from typing import Any
from xml.etree import ElementTree

import tifffile

from sawtk.errors import SawtkError

_ASSOCIATED_NAME = re.compile(r"\b(label|macro|overview|thumbnail)\b", re.IGNORECASE)
_MICRONS_PER_UNIT = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "mm": 1e3, "cm": 1e4}
_MICRONS_PER_TIFF_UNIT = {tifffile.RESUNIT.INCH: 25400, tifffile.RESUNIT.CENTIMETER: 1e4}


def find_main_series(file: tifffile.TiffFile) -> Any:
    """Return the series of the main image. Raise `SawtkError` if it is ambiguous, or is not one plane per band."""
    series = file.series[0]
    if file.is_ome:
        candidates = [entry for entry in file.series if not _ASSOCIATED_NAME.search(entry.name)] or file.series
        series = max(candidates, key=_count_pixels)
    else:
        candidates = file.series
    if sum(_count_pixels(entry) > _count_pixels(series) / 2 for entry in candidates) > 1:
        raise SawtkError("it has several images of similar size, expected one. Save each as a separate file.")
    if set(series.axes) - set("YXSCQI"):
        raise SawtkError(f"its axes are {series.axes}, with shape {series.shape}. Save one focal plane and time point.")
    if any(page is None or page.parent is not file for page in series.pages):
        raise SawtkError("some of its planes are missing or in other files. Save it as a single OME-TIFF file.")
    return series


def _count_pixels(series: Any) -> int:
    return series.keyframe.imagewidth * series.keyframe.imagelength


def find_levels(file: tifffile.TiffFile, series: Any) -> list[list[Any]]:
    """Return the pages of each level, from fine to coarse.

    tifffile infers levels from sizes alone, which can match a label image. So a level must be a SubIFD, or a tiled
    page that is flagged as reduced.
    """
    base_page = series.keyframe
    if base_page.subifds:
        levels = [list(level.pages) for level in series.levels[1:] if level.keyframe.is_subifd]
    elif len(series.pages) == 1 and not file.is_ome:
        pages = [page.aspage() for page in file.pages]
        levels = [[page] for page in pages if page.is_tiled and page.subfiletype == tifffile.FILETYPE.REDUCEDIMAGE]
    else:
        levels = []
    levels = [pages for pages in levels if len(pages) == len(series.pages) and _is_level(pages[0].keyframe, base_page)]
    return [list(series.pages), *sorted(levels, key=lambda pages: -pages[0].keyframe.imagewidth)]


def _is_level(page: Any, base_page: Any) -> bool:
    width_ratio, height_ratio = page.imagewidth / base_page.imagewidth, page.imagelength / base_page.imagelength
    return (
        width_ratio < 1
        and abs(width_ratio - height_ratio) <= 2 / min(base_page.imagewidth, base_page.imagelength)
        and (page.dtype, page.shaped[::4]) == (base_page.dtype, base_page.shaped[::4])
        and not _ASSOCIATED_NAME.search(f"{page.description} {page.tags.valueof('PageName', '')}")
    )


def read_mpp(file: tifffile.TiffFile, series: Any) -> tuple[float, float] | None:
    """Return the horizontal and vertical resolution from the OME metadata, or else from the resolution tags."""
    page = series.keyframe
    if file.is_ome:
        for pixels in ElementTree.fromstring(file.ome_metadata or "").iterfind(".//{*}Pixels"):
            has_same_size = (pixels.get("SizeX"), pixels.get("SizeY")) == (str(page.imagewidth), str(page.imagelength))
            if has_same_size and pixels.get("PhysicalSizeX") and pixels.get("PhysicalSizeY"):
                return _read_physical_size(pixels, "X"), _read_physical_size(pixels, "Y")
    unit = _MICRONS_PER_TIFF_UNIT.get(page.resolutionunit) or _MICRONS_PER_UNIT.get(
        (file.imagej_metadata or {}).get("unit", "")
    )
    if unit is None or "XResolution" not in page.tags or not all(page.resolution):
        return None
    return unit / page.resolution[0], unit / page.resolution[1]


def _read_physical_size(pixels: ElementTree.Element, axis: str) -> float:
    """Return microns, or 0, which is implausible, for an unknown unit."""
    unit = pixels.get(f"PhysicalSize{axis}Unit", "µm")
    return float(pixels.attrib[f"PhysicalSize{axis}"]) * _MICRONS_PER_UNIT.get(unit, 0)
