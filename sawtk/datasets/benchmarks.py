"""The built-in benchmarks."""

from pathlib import Path
from typing import Any

import numpy as np

from sawtk.datasets import benchmark_formats
from sawtk.datasets.benchmark_base import Benchmark, RawDataset
from sawtk.errors import SawtkError
from sawtk.registry import DATASETS


@DATASETS.register_module()
class CIFAR10(Benchmark):
    """CIFAR-10 (Krizhevsky, Nair and Hinton, 2009)."""

    directory_name = "cifar-10-batches-py"
    files = ["batches.meta", *(f"data_batch_{index}" for index in range(1, 6)), "test_batch"]
    archives = {"https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}
    mean = (0.4914, 0.4822, 0.4465)
    std = (0.2471, 0.2435, 0.2616)
    class_names_key = "label_names"
    labels_key = "labels"

    def read_raw_dataset(self) -> RawDataset:
        meta_path, *train_paths, test_path = (self.directory / name for name in self.files)
        return RawDataset(
            benchmark_formats.read_cifar_class_names(meta_path, self.class_names_key),
            benchmark_formats.read_cifar_batches(train_paths, self.labels_key),
            benchmark_formats.read_cifar_batches([test_path], self.labels_key),
        )


@DATASETS.register_module()
class CIFAR100(CIFAR10):
    """CIFAR-100 (Krizhevsky, Nair and Hinton, 2009)."""

    directory_name = "cifar-100-python"
    files = ["meta", "train", "test"]
    archives = {"https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}
    mean = (0.5071, 0.4865, 0.4409)
    std = (0.2673, 0.2564, 0.2762)
    class_names_key = "fine_label_names"
    labels_key = "fine_labels"


@DATASETS.register_module()
class STL10(Benchmark):
    """STL-10 (Coates, Lee and Ng, 2011). The pool is its 100,000 unlabeled images, and is not configurable."""

    directory_name = "stl10_binary"
    files = ["train_X.bin", "train_y.bin", "test_X.bin", "test_y.bin", "unlabeled_X.bin"]
    archives = {"http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz": "91f7769df0f17e558f3565bffb0c7dfb"}
    mean = CIFAR10.mean
    std = CIFAR10.std
    classes = ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck")

    def __init__(self, **options: Any) -> None:
        if options.get("unlabeled"):
            raise SawtkError(
                f"data.unlabeled is {options['unlabeled']!r}, expected None because STL-10's pool has no labels. "
                "Remove data.unlabeled."
            )
        super().__init__(**options)

    def read_raw_dataset(self) -> RawDataset:
        def read_images(split_name: str) -> np.ndarray:
            return benchmark_formats.read_stl_images(self.directory / f"{split_name}_X.bin")

        def read_split(split_name: str) -> tuple[np.ndarray, np.ndarray]:
            return read_images(split_name), np.fromfile(self.directory / f"{split_name}_y.bin", np.uint8) - 1

        return RawDataset(self.classes, read_split("train"), read_split("test"), read_images("unlabeled"))


@DATASETS.register_module()
class FashionMNIST(Benchmark):
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, 2017)."""

    directory_name = "FashionMNIST/raw"
    checksums = {
        "train-images-idx3-ubyte": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte": "bb300cfdad3c16e7a12a480ee83cd310",
    }
    files = list(checksums)
    archives = {
        f"http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/{name}.gz": md5 for name, md5 in checksums.items()
    }
    mean = (0.286,) * 3
    std = (0.353,) * 3
    classes = ("T-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")

    def read_arrays(self) -> list[np.ndarray]:
        return [benchmark_formats.read_idx(self.directory / name) for name in self.files]

    def read_raw_dataset(self) -> RawDataset:
        train_images, train_labels, test_images, test_labels = self.read_arrays()
        train = (benchmark_formats.convert_gray_to_rgb(train_images), train_labels)
        test = (benchmark_formats.convert_gray_to_rgb(test_images), test_labels)
        return RawDataset(self.classes, train, test)


@DATASETS.register_module()
class FashionSample(FashionMNIST):
    """The long-tailed sample of Fashion-MNIST that is packaged with sawtk. See `sample/README.md`."""

    files: list[str] = []

    def read_arrays(self) -> list[np.ndarray]:
        with np.load(Path(__file__).parent / "sample" / "fashion.npz") as sample:
            return [sample[name] for name in FashionMNIST.files]
