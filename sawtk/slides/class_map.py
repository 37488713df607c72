"""A slide's labels as cells that do not overlap, from which its areas, polygons and images are all derived."""

from dataclasses import dataclass

import cv2
import numpy as np

from sawtk.slides.grid import TileGrid


@dataclass(frozen=True)
class ClassMap:
    """The `labels` `[R, C]` of a grid's cells, with -1 where no tile was classified, and their level-0 edges."""

    labels: np.ndarray
    x_edges: np.ndarray
    y_edges: np.ndarray

    @classmethod
    def from_tiles(cls, grid: TileGrid, indices: np.ndarray, labels: np.ndarray) -> "ClassMap":
        cell_labels = np.full(grid.shape, -1, np.int32)
        cell_labels.flat[indices] = labels
        return cls(cell_labels, grid.get_cell_edges(0), grid.get_cell_edges(1))

    def compute_areas(self, label_count: int) -> np.ndarray:
        """Return the area of each label, in level-0 pixels."""
        rows, columns = np.nonzero(self.labels >= 0)
        cell_areas = np.diff(self.y_edges)[rows] * np.diff(self.x_edges)[columns]
        return np.bincount(self.labels[rows, columns], cell_areas, label_count).astype(np.int64)

    def sample_labels(self, x_positions: np.ndarray, y_positions: np.ndarray) -> np.ndarray:
        """Return the labels `[len(y_positions), len(x_positions)]` at level-0 positions, with -1 outside the grid."""
        padded_labels = np.pad(self.labels, 1, constant_values=-1)
        rows = np.searchsorted(self.y_edges, y_positions, side="right")
        return padded_labels[rows].take(np.searchsorted(self.x_edges, x_positions, side="right"), 1)


def smooth_tile_values(grid: TileGrid, indices: np.ndarray, values: np.ndarray, sigma: float) -> np.ndarray:
    """Replace each row of `values` `[N, K]` with a Gaussian-weighted mean over the tiles at `indices`.

    `sigma` is the standard deviation, in tile sizes. The grid's other tiles have no weight.
    """
    rows, columns = (positions - positions.min() for positions in np.divmod(indices, grid.shape[1]))
    image = np.zeros((rows.max() + 1, columns.max() + 1))
    cell_sigma = sigma * grid.tile_size / grid.stride
    kernel = cv2.getGaussianKernel(2 * int(min(np.ceil(4 * cell_sigma), max(image.shape))) + 1, cell_sigma)

    def blur_channel(channel: np.ndarray) -> np.ndarray:
        image[rows, columns] = channel
        return cv2.sepFilter2D(image, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)[rows, columns]

    sums = np.column_stack([blur_channel(channel) for channel in values.T])
    return (sums / blur_channel(np.ones(len(values)))[:, None]).astype(values.dtype)
