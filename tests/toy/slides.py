"""Writes small slides from uint8 RGB arrays. Each writer returns its path."""

import cv2
import numpy as np
import tifffile

PINK = (225, 140, 190)
PURPLE = (110, 60, 160)
ASSOCIATED_COLOR = (0, 255, 0)  # The color of label and macro images, which no output may contain.
TILE_SIDE = 64


def make_tissue(width, height, regions=None, seed=0):
    """Return white glass with noisy rectangles `[((x, y, width, height), color), ...]`, by default all pink."""
    rng = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), 255, np.uint8)
    for (x, y, box_width, box_height), color in [((0, 0, width, height), PINK)] if regions is None else regions:
        region = pixels[y : y + box_height, x : x + box_width]
        region[:] = np.clip(rng.integers(-12, 13, (*region.shape[:2], 1)) + color, 0, 255)
    return pixels


def reduce_pixels(pixels, downsample):
    size = max(1, pixels.shape[1] // downsample), max(1, pixels.shape[0] // downsample)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def write_level(writer, pixels, compression="zlib", **options):
    options = {"metadata": None, "photometric": "rgb", **options}
    writer.write(pixels, tile=(TILE_SIDE, TILE_SIDE), compression=compression, **options)


def write_pyramid(path, pixels, mpp=0.5, downsamples=(1, 4), compression="zlib"):
    """Write a generic tiled TIFF, one page per level. `mpp` is a number, a pair (x, y) or None."""
    with tifffile.TiffWriter(path) as writer:
        for downsample in downsamples:
            options = {"subfiletype": int(downsample > 1)}
            if mpp is not None:
                resolution = tuple(1e4 / downsample / np.broadcast_to(mpp, 2))
                options |= {"resolution": resolution, "resolutionunit": "CENTIMETER"}
            write_level(writer, reduce_pixels(pixels, downsample), compression, **options)
    return path


def write_aperio_slide(path, pixels, mpp=0.5, downsamples=(1, 4), compression="zlib"):
    """Write an SVS file whose thumbnail, label and macro images have `ASSOCIATED_COLOR`."""
    header = "Aperio Image Library v12.0.0\n"
    associated_pixels = np.full_like(reduce_pixels(pixels, 8), ASSOCIATED_COLOR)
    description = header + f"{pixels.shape[1]}x{pixels.shape[0]}|AppMag = 20" + (f"|MPP = {mpp}" if mpp else "")
    with tifffile.TiffWriter(path) as writer:
        for downsample in downsamples:
            write_level(writer, reduce_pixels(pixels, downsample), compression, description=description)
            if downsample == 1:
                writer.write(associated_pixels, description=header + "thumbnail", metadata=None)
        for name, subfile_type in (("label", 1), ("macro", 9)):
            writer.write(associated_pixels, description=f"{header}{name} 1x1", subfiletype=subfile_type, metadata=None)
    return path


def write_offset_slide(path, pixels, origin=(320, 192), mpp=0.5, downsamples=(1, 4)):
    """Write a Leica SCN file in which OpenSlide reports `pixels` at the bounds offset `origin`."""
    height, width = pixels.shape[:2]
    levels = [reduce_pixels(pixels, downsample) for downsample in downsamples]
    nanometers = round(mpp * 1000)
    dimensions = "".join(
        f'<dimension sizeX="{level.shape[1]}" sizeY="{level.shape[0]}" r="{index}" ifd="{index}"/>'
        for index, level in enumerate(levels)
    )
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{(origin[0] + width + 128) * nanometers}" '
        f'sizeY="{(origin[1] + height + 64) * nanometers}">'
        f'<image><pixels sizeX="{width}" sizeY="{height}">{dimensions}</pixels>'
        f'<view sizeX="{width * nanometers}" sizeY="{height * nanometers}" '
        f'offsetX="{origin[0] * nanometers}" offsetY="{origin[1] * nanometers}"/>'
        "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
        "</illuminationSettings></scanSettings></image></collection></scn>"
    )
    with tifffile.TiffWriter(path) as writer:
        for level in levels:
            write_level(
                writer, level, description=description, resolution=(1e4 / mpp,) * 2, resolutionunit="CENTIMETER"
            )
    return path


def write_ome_slide(path, pixels, mpp=0.5, downsamples=(1, 4), unit="µm"):
    """Write an OME-TIFF with levels in SubIFDs, and a label image. `mpp` is in `unit`."""
    metadata = {f"PhysicalSize{axis}{key}": value for axis in "XY" for key, value in (("", mpp), ("Unit", unit))}
    with tifffile.TiffWriter(path, ome=True) as writer:
        write_level(writer, pixels, subifds=len(downsamples) - 1, metadata=metadata if mpp else {})
        for downsample in downsamples[1:]:
            write_level(writer, reduce_pixels(pixels, downsample), subfiletype=1)
        write_level(writer, np.full_like(reduce_pixels(pixels, 8), ASSOCIATED_COLOR), metadata={"Name": "label"})
    return path


def write_geotiff(path, samples, **options):
    """Write HWC samples with 10 m pixels, and the top left corner at (500000, 4000000) in UTM zone 33N."""
    tags = [
        (33550, "d", 3, (10, 10, 0), True),
        (33922, "d", 6, (0, 0, 0, 500000, 4000000, 0), True),
        (34735, "H", 12, (1, 1, 0, 2, 1025, 0, 1, 1, 3072, 0, 1, 32633), True),
    ]
    photometric = "rgb" if samples.shape[2] == 3 else "minisblack"
    with tifffile.TiffWriter(path) as writer:
        write_level(
            writer, samples, **{"photometric": photometric, "planarconfig": "contig", **options}, extratags=tags
        )
    return path


def corrupt_tile(path, x, y):
    """Overwrite the stored tile of the first page that contains the pixel (`x`, `y`)."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        index = y // page.tilelength * page.chunked[1] + x // page.tilewidth
        offset, byte_count = page.dataoffsets[index], page.databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\x01" * byte_count)
    return path
