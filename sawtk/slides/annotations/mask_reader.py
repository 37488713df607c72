"""Converts a mask image, at any scale, to regions. Tracing its pixels equals resizing by nearest neighbor."""

from collections.abc import Sequence

import numpy as np
import tifffile
from PIL import Image

from sawtk.errors import SawtkError, summarize_error
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.outlines import trace_outlines
from sawtk.slides.annotations.regions import ParsedFile, Region, import_shapely

# A larger mask is subsampled, or read from a level of its pyramid. Tracing needs up to 50 bytes per pixel.
MAX_TRACED_PIXELS = 4096**2
MAX_DECODED_BYTES = 2**30
_MAX_LISTED_VALUES = 10


def parse_mask(path: str, image_box: Sequence[int], bounds: Sequence[int], options: AnnotationOptions) -> ParsedFile:
    """Return one region per class value, in level-0 pixels of the whole image."""
    shapely = import_shapely()
    pixels = _read_pixels(path)
    mask_height, mask_width = pixels.shape[:2]
    x, y, width, height = _select_extent(path, (mask_width, mask_height), image_box, bounds, options.annotation_origin)
    step = int(np.ceil(np.sqrt(mask_width * mask_height / MAX_TRACED_PIXELS)))
    columns = np.r_[0:mask_width:step, mask_width]
    rows = np.r_[0:mask_height:step, mask_height]
    if step > 1:
        pixels = pixels[np.ix_((rows[:-1] + rows[1:]) // 2, (columns[:-1] + columns[1:]) // 2)]
    table = options.get_mask_table()
    values, is_color = _convert_to_values(path, pixels, table)

    def format_value(value: int) -> str:
        return f"#{value:06x}" if is_color else str(value)

    distinct_values = np.unique(values).tolist()
    if unknown_values := [format_value(value) for value in distinct_values if value not in table]:
        raise SawtkError(
            f"{path} has {len(unknown_values)} values without a class: {', '.join(unknown_values[:_MAX_LISTED_VALUES])}"
            f"{', ...' * (len(unknown_values) > _MAX_LISTED_VALUES)}. Name each, as in --mask-classes "
            f"'{unknown_values[0]}=tumor', or pass --mask-unlabeled-value. Resize masks by nearest neighbor."
        )
    parsed_file = ParsedFile()
    for value in distinct_values:
        if (class_name := table[value]) is not None:
            outlines = trace_outlines(
                values == value, x + columns * width / mask_width, y + rows * height / mask_height
            )
            geometry = shapely.MultiPolygon([(shell, holes) for shell, *holes in outlines])
            parsed_file.regions.append(Region(class_name, geometry, f"value {format_value(value)}", path))
    return parsed_file


def _read_pixels(path: str) -> np.ndarray:
    """Return the stored values, which for an image with a palette are its indices."""
    try:
        if not path.lower().endswith((".tif", ".tiff")):
            with Image.open(path, formats=("PNG", "BMP", "GIF")) as image:
                return np.asarray(image.convert("L").point(bool) if image.mode == "1" else image)
        with tifffile.TiffFile(path) as tiff:
            levels = tiff.series[0].levels
            large_levels = [level for level in levels if level.size >= MAX_TRACED_PIXELS // 4]
            level = large_levels[-1] if large_levels else levels[0]
            if level.nbytes > MAX_DECODED_BYTES:
                raise ValueError(f"its shape {level.shape} needs more than {MAX_DECODED_BYTES} bytes")
            if level.axes not in ("YX", "YXS", "SYX"):
                raise ValueError(f"it has the axes {level.axes}, but a mask is one plane")
            return np.moveaxis(level.asarray(), 0, -1) if level.axes == "SYX" else level.asarray()
    except Exception as error:  # Decoders raise many types for a damaged file.
        raise SawtkError(
            f"Cannot read the mask {path}: {summarize_error(error)} Save it as PNG, at a smaller scale if needed."
        ) from error


def _convert_to_values(path: str, pixels: np.ndarray, table: dict[int, str | None]) -> tuple[np.ndarray, bool]:
    """Return one integer per pixel, and whether the integers are colors."""
    if pixels.dtype.kind not in "biu" and not (np.isfinite(pixels) & (pixels == np.rint(pixels))).all():
        raise SawtkError(f"{path} has values that are not integers. Save the mask with one integer per class.")
    if pixels.ndim == 2:
        return pixels if pixels.dtype.kind in "iu" else pixels.astype(np.int64), False
    channel_count = pixels.shape[2]
    if channel_count > 4 or pixels.dtype != np.uint8:
        raise SawtkError(f"{path} has {channel_count} channels of {pixels.dtype}. Save one integer per pixel, or RGB.")
    channels = pixels[..., : 3 if channel_count >= 3 else 1].astype(np.int32)
    is_gray = (channels == channels[..., :1]).all() and (channel_count < 3 or max(table) < 256)
    values = channels[..., 0] if is_gray else channels @ np.array([1 << 16, 1 << 8, 1], np.int32)
    if channel_count in (2, 4):  # Transparent pixels are unannotated.
        table[-1] = None
        values[pixels[..., -1] == 0] = -1
    return values, not is_gray


def _select_extent(
    path: str, mask_size: tuple[int, int], image_box: Sequence[int], bounds: Sequence[int], origin: str
) -> Sequence[int]:
    """Return the box that the mask covers: the whole image or the scanned region."""
    mask_width, mask_height = mask_size
    boxes = [tuple(box) for name, box in (("image", image_box), ("bounds", bounds)) if origin in ("auto", name)]
    # Each side may have been rounded by one pixel, and pyramid levels are padded by up to about 1%.
    matches = {
        box
        for box in boxes
        if abs(mask_width * box[3] - mask_height * box[2]) <= max(box[2] + box[3], 0.01 * mask_width * box[3])
    }
    if len(matches) > 1:
        raise SawtkError(
            f"{path} has the aspect ratio of both the whole image and its scanned region. "
            "Set --annotation-origin to image or bounds (QuPath shows the scanned region)."
        )
    if not matches:
        sizes = " or ".join(dict.fromkeys(f"{box[2]} x {box[3]}" for box in boxes))
        raise SawtkError(
            f"{path} is {mask_width} x {mask_height} pixels, which is not the aspect ratio of the slide ({sizes}). "
            "Check that it belongs to this slide, and export it without cropping or padding."
        )
    return matches.pop()
