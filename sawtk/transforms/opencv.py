"""The primitives of `ImageSubset` for the CPU.

On a CPU, one OpenCV call per image, in place and in uint8, is several times faster than batched tensor
operations, which need int64 indices or float copies of the pixels.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np
import torch

from sawtk.transforms.image_subset import FIXED_POINT_ONE, LEVEL_COUNT, ImageSubset

_TRUNCATION_OFFSET = -0.499  # OpenCV rounds a blend, whereas Pillow truncates it.


class OpenCVImageSubset(ImageSubset):
    """Matches `ImageSubset` within one level, except that `warp_affine` occasionally samples an adjacent pixel."""

    def __init__(self, batch: torch.Tensor, rows: np.ndarray) -> None:
        super().__init__(batch, rows)
        array = batch.numpy()
        self._images = [array[row] for row in rows.tolist()]

    def compute_histograms(self) -> torch.Tensor:
        counts = [
            cv2.calcHist([image], [channel], None, [LEVEL_COUNT], [0, LEVEL_COUNT])
            for image in self._images
            for channel in range(3)
        ]
        return torch.from_numpy(np.array(counts, np.int32).reshape(-1, 3, LEVEL_COUNT))

    def compute_gray_means(self) -> torch.Tensor:
        return torch.from_numpy(np.array([cv2.mean(_convert_to_gray(image))[0] for image in self._images]))

    def apply_lookup_tables(self, tables: torch.Tensor) -> None:
        for image, table in self._zip_images(tables.numpy()):
            if len(table) == 1:
                cv2.LUT(image, table, image)
            else:  # This is faster than OpenCV's three-channel lookup.
                cv2.merge(list(map(cv2.LUT, cv2.split(image), table)), image)

    def blend_with_gray(self, factors: np.ndarray) -> None:
        for image, factor in self._zip_images(factors.tolist()):
            gray = cv2.cvtColor(_convert_to_gray(image), cv2.COLOR_GRAY2RGB)
            cv2.addWeighted(image, factor, gray, 1 - factor, _TRUNCATION_OFFSET, image)

    def blend_with_blur(self, factors: np.ndarray) -> None:
        for image, factor in self._zip_images(factors.tolist()):
            # The blurred image is (9 * box mean + 4 * image) / 13.
            weight = (1 - factor) * 9 / 13
            blended_image = cv2.addWeighted(image, 1 - weight, cv2.blur(image, (3, 3)), weight, _TRUNCATION_OFFSET)
            image[1:-1, 1:-1] = blended_image[1:-1, 1:-1]

    def warp_affine(self, matrices: np.ndarray) -> None:
        output_size = (self.width, self.height)
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        # OpenCV rounds coordinates: floor(v) = round(v - 1/2), with half a unit added to break ties.
        for image, matrix in self._zip_images((matrices - [0, 0, (FIXED_POINT_ONE - 1) / 2]) / FIXED_POINT_ONE):
            image[:] = cv2.warpAffine(image, matrix, output_size, flags=flags)

    def crop_padded_images(self, corners: np.ndarray, padding: int, reflect: bool) -> None:
        border = cv2.BORDER_REFLECT_101 if reflect else cv2.BORDER_CONSTANT
        for image, (left, top) in self._zip_images(corners.tolist()):
            padded = cv2.copyMakeBorder(image, padding, padding, padding, padding, border)
            image[:] = padded[top : top + self.height, left : left + self.width]

    def flip_images(self, horizontal: bool) -> None:
        for image in self._images:
            cv2.flip(image, int(horizontal), image)

    def resize_crops(self, boxes: np.ndarray) -> None:
        for image, (left, top, right, bottom) in self._zip_images(boxes.tolist()):
            image[:] = cv2.resize(image[top:bottom, left:right], (self.width, self.height))

    def fill_boxes(self, boxes: np.ndarray, color: np.ndarray) -> None:
        color_row = np.tile(color, (self.width, 1))  # Copying a row is much faster than broadcasting a pixel.
        for image, (left, top, right, bottom) in self._zip_images(boxes.tolist()):
            image[top:bottom, left:right] = color_row[left:right]

    def _zip_images(self, parameters: Iterable) -> Iterator[tuple[np.ndarray, Any]]:
        return zip(self._images, parameters, strict=True)


def _convert_to_gray(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
