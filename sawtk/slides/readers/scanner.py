"""Reads scanner formats with OpenSlide."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageColor

from sawtk.slides.options import TileOptions
from sawtk.slides.readers.base import CACHE_BYTES, Box, Reader, check_samples, convert_to_rgb, select_bands


@functools.cache
def _get_shared_cache() -> Any:
    import openslide

    return openslide.OpenSlideCache(CACHE_BYTES)


class ScannerReader(Reader):
    is_slide = True
    is_scanner_format = True

    def __init__(self, path: Path, options: TileOptions) -> None:
        check_samples(np.dtype(np.uint8), 3, True, options)
        self._path = path
        self._options = options
        self._handle = self._open_handle()
        self.level_sizes = list(self._handle.level_dimensions)
        self._downsamples = self._handle.level_downsamples
        properties = self._handle.properties
        with suppress(KeyError, ValueError):
            self.mpp = float(properties["openslide.mpp-x"]), float(properties["openslide.mpp-y"])
        with suppress(KeyError):
            x, y, width, height = (int(properties[f"openslide.bounds-{key}"]) for key in ("x", "y", "width", "height"))
            self.bounds = x, y, width, height
        self._background_color = ImageColor.getrgb("#" + properties.get("openslide.background-color", "ffffff"))

    def _open_handle(self) -> Any:
        import openslide

        handle = openslide.OpenSlide(self._path)
        handle.set_cache(_get_shared_cache())
        return handle

    def get_downsamples(self, level: int) -> tuple[float, float]:
        return self._downsamples[level], self._downsamples[level]

    def read_window(self, level: int, box: Box) -> np.ndarray:
        import openslide

        origin = round(box[0] * self._downsamples[level]), round(box[1] * self._downsamples[level])
        try:
            image = self._handle.read_region(origin, level, box[2:])
        except openslide.OpenSlideError:
            # A handle fails permanently after any thread's error, so only a private handle tests this window.
            # The garbage collector closes the replaced handle when no thread uses it.
            handle = self._open_handle()
            image = handle.read_region(origin, level, box[2:])
            self._handle = handle
        rgba = np.asarray(image)
        pixels = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
        if cv2.extractChannel(rgba, 3).min() < 255:
            background = Image.new("RGB", image.size, self._background_color)
            background.paste(image, mask=image)
            pixels = np.array(background)
        return convert_to_rgb(select_bands(pixels, self._options), self._options)

    def close(self) -> None:
        self._handle = None
