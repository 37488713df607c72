"""Writes small random datasets in the file formats of the benchmarks."""

import gzip
import pickle

import numpy as np


def make_random_images(count, *shape):
    """Return uint8 `[count, *shape]`, seeded by `count`."""
    return np.random.default_rng(count).integers(0, 256, (count, *shape), dtype=np.uint8)


def write_cifar(root, num_classes, images_per_class=20):
    """Write CIFAR-10 if `num_classes` is 10 and otherwise CIFAR-100, and return the dataset's directory."""
    if num_classes == 10:
        directory = root / "cifar-10-batches-py"
        key_prefix = ""
        meta_name, *train_names, test_name = ["batches.meta", *(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]
    else:
        directory = root / "cifar-100-python"
        key_prefix = "fine_"
        meta_name, *train_names, test_name = ["meta", "train", "test"]
    labels_key = f"{key_prefix}labels"
    labels = np.arange(num_classes * images_per_class) % num_classes
    pixels = make_random_images(len(labels), 3072)
    contents_by_name = {
        meta_name: {f"{key_prefix}label_names": [f"c{label}" for label in range(num_classes)]},
        test_name: {"data": make_random_images(num_classes, 3072), labels_key: list(range(num_classes))},
    }
    for name, rows in zip(train_names, np.split(np.arange(len(labels)), len(train_names)), strict=True):
        contents_by_name[name] = {"data": pixels[rows], labels_key: labels[rows].tolist()}
    directory.mkdir(parents=True)
    for name, contents in contents_by_name.items():
        (directory / name).write_bytes(pickle.dumps(contents, protocol=3))
    return directory


def write_stl(root):
    directory = root / "stl10_binary"
    directory.mkdir(parents=True)
    for split_name, count in (("train", 40), ("test", 10), ("unlabeled", 12)):
        make_random_images(count, 3, 96, 96).tofile(directory / f"{split_name}_X.bin")
        (np.arange(count, dtype=np.uint8) % 10 + 1).tofile(directory / f"{split_name}_y.bin")


def write_fashion(root):
    directory = root / "FashionMNIST" / "raw"
    directory.mkdir(parents=True)
    for split_name, count in (("train", 60), ("t10k", 10)):
        arrays = {"images": make_random_images(count, 28, 28), "labels": np.arange(count, dtype=np.uint8) % 10}
        for array_name, array in arrays.items():
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            path = directory / f"{split_name}-{array_name}-idx{array.ndim}-ubyte.gz"
            path.write_bytes(gzip.compress(header + array.tobytes()))
