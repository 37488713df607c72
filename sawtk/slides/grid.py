"""The grid of tiles on a slide."""

import math
from dataclasses import dataclass

import numpy as np

from sawtk.errors import SawtkError
from sawtk.slides.readers.base import Box
from sawtk.slides.slide import Slide


@dataclass(frozen=True)
class TileGrid:
    """Tiles that cover `bounds`. A tile's index is `row * column_count + column`.

    The last row and column are shifted inwards to end at the edge, so they overlap their neighbors and need no
    padding. Only if `bounds` is smaller than a tile does the tile extend past it, to the right or the bottom.
    """

    bounds: Box
    tile_size: int
    stride: int
    """In tile pixels, like `tile_size`."""
    scale: tuple[float, float] = (1.0, 1.0)
    """The horizontal and vertical level-0 pixels per tile pixel."""

    @property
    def box_size(self) -> tuple[int, int]:
        """The width and height of a tile, in level-0 pixels."""
        return max(1, round(self.tile_size * self.scale[0])), max(1, round(self.tile_size * self.scale[1]))

    @property
    def step(self) -> tuple[float, float]:
        """The horizontal and vertical stride, in level-0 pixels."""
        return self.stride * self.scale[0], self.stride * self.scale[1]

    @property
    def shape(self) -> tuple[int, int]:
        """The row count and the column count."""
        return self._count_tiles(1), self._count_tiles(0)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def _count_tiles(self, axis: int) -> int:
        uncovered_length = self.bounds[2 + axis] - self.tile_size * self.scale[axis]
        return 1 + max(0, math.ceil((uncovered_length - 0.5) / self.step[axis]))

    def get_starts(self, axis: int) -> np.ndarray:
        """Return the level-0 x of each column (`axis` 0), or y of each row (`axis` 1)."""
        offsets = np.rint(np.arange(self._count_tiles(axis)) * self.step[axis]).astype(np.int64)
        return self.bounds[axis] + np.minimum(offsets, max(0, self.bounds[2 + axis] - self.box_size[axis]))

    def get_cell_edges(self, axis: int) -> np.ndarray:
        """Return the level-0 edges of the cells on `axis`, one more than there are tiles.

        Cells partition `bounds`, for maps and areas. A cell is the central `stride` pixels of its tile before any
        shift, and the outer cells extend to the edge.
        """
        margin = (self.tile_size - self.stride) / 2 * self.scale[axis]
        inner_edges = np.rint(np.arange(1, self._count_tiles(axis)) * self.step[axis] + margin).astype(np.int64)
        return self.bounds[axis] + np.concatenate([[0], inner_edges, [self.bounds[2 + axis]]])

    def _split_indices(self, indices: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(np.arange(len(self)) if indices is None else np.asarray(indices, np.int64), self.shape[1])

    def get_boxes(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Return the level-0 boxes `[N, (x, y, width, height)]` that the tiles show, by default for all tiles."""
        rows, columns = self._split_indices(indices)
        sizes = np.broadcast_to(self.box_size, (len(rows), 2))
        return np.column_stack([self.get_starts(0)[columns], self.get_starts(1)[rows], sizes])

    def get_cells(self, indices: np.ndarray | None = None) -> np.ndarray:
        """Return the tiles' cells, in the form of `get_boxes`. Cells never overlap."""
        rows, columns = self._split_indices(indices)
        x_edges, y_edges = self.get_cell_edges(0), self.get_cell_edges(1)
        return np.column_stack([x_edges[columns], y_edges[rows], np.diff(x_edges)[columns], np.diff(y_edges)[rows]])


def create_grid(slide: Slide, stride: int | None = None) -> TileGrid:
    """Return the grid of `slide`. `stride` is in tile pixels, and by default the tile size."""
    tile_size = slide.options.tile_size
    stride = tile_size if stride is None else stride
    if not isinstance(stride, int) or not 1 <= stride <= tile_size:
        raise SawtkError(f"stride is {stride!r}. Pass --stride from 1 to the tile size, {tile_size}.")
    return TileGrid(slide.bounds, tile_size, stride, slide.scale)
