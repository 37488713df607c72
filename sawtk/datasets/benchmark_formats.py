"""Readers of the benchmarks' file formats. No reader executes code from a file."""

import gzip
import pickle
from pathlib import Path
from typing import Any

import numpy as np


class _NumpyStub:
    """Replaces NumPy's constructors during unpickling, and only stores the pickled state."""

    def __init__(self, *_: Any) -> None:
        self.state: tuple = ()

    def __setstate__(self, state: tuple) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.split(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _NumpyStub
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not a NumPy array class")


def _decode_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def read_pickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return {_decode_text(key): value for key, value in _RestrictedUnpickler(file, encoding="bytes").load().items()}


def read_cifar_class_names(path: Path, key: str) -> tuple[str, ...]:
    return tuple(map(_decode_text, read_pickle(path)[key]))


def read_cifar_batches(paths: list[Path], labels_key: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the images `[N, 32, 32, 3]` and labels `[N]` of the batch files at `paths`."""
    batches = [read_pickle(path) for path in paths]
    pixels = np.concatenate([np.frombuffer(batch["data"].state[-1], np.uint8) for batch in batches])
    labels = np.concatenate([batch[labels_key] for batch in batches])
    return pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1), labels


def read_stl_images(path: Path) -> np.ndarray:
    """Return images `[N, 96, 96, 3]`, memory-mapped from a file that stores them in column-major order."""
    return np.memmap(path, np.uint8, "r").reshape(-1, 3, 96, 96).transpose(0, 3, 2, 1)


def read_idx(path: Path) -> np.ndarray:
    """Return the array in an IDX file, the format of MNIST, from `path` or else from `path.gz`."""
    data = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".gz").read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def convert_gray_to_rgb(images: np.ndarray) -> np.ndarray:
    return np.broadcast_to(images[..., None], (*images.shape, 3))
