"""Presents the features of several files, in memory or on disk, as one matrix of floats."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sawtk.files.features import get_float_type
from sawtk.files.large_arrays import FileMatrix, iter_row_slices


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """The `rows` `[N]` of the concatenation of `matrices`. Indexing the first axis returns a new array."""

    matrices: Sequence[np.ndarray | FileMatrix]
    rows: np.ndarray

    @classmethod
    def concatenate(cls, matrices: Sequence[np.ndarray | FileMatrix]) -> "FeatureRows":
        """Return a view of all rows of `matrices`, which have the same width."""
        return cls(matrices, np.arange(sum(map(len, matrices))))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.matrices[0].shape[1]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        rows = np.asarray(self.rows[index])
        dtype = np.result_type(*(get_float_type(matrix.dtype) for matrix in self.matrices))
        values = np.empty((rows.size, self.shape[1]), dtype)
        matrix_rows = rows.ravel()
        for matrix in self.matrices:
            indices = np.flatnonzero((matrix_rows >= 0) & (matrix_rows < len(matrix)))
            for chunk in iter_row_slices((len(indices), self.shape[1])):
                values[indices[chunk]] = matrix[matrix_rows[indices[chunk]]]
            matrix_rows = matrix_rows - len(matrix)
        return values.reshape(*rows.shape, self.shape[1])
