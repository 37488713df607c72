import os
import pickle
from pathlib import Path

import benchmark_files
import numpy as np
import pytest
import torchvision

from sawtk.datasets.benchmarks import CIFAR10, CIFAR100, STL10, FashionMNIST, FashionSample
from sawtk.datasets.dataset import NO_LABEL
from sawtk.datasets.long_tail import ClassDistribution
from sawtk.errors import SawtkError

ONE_PER_CLASS = dict(head=1)


@pytest.mark.parametrize(("dataset_class", "num_classes"), [(CIFAR10, 10), (CIFAR100, 100)])
class TestCifar:
    @pytest.fixture
    def splits(self, data_root, dataset_class):
        return dataset_class(ONE_PER_CLASS, dict(head=2), root=data_root).load()

    def test_images_match_the_files(self, splits, num_classes):
        expected = benchmark_files.make_random_images(num_classes * 20, 3, 32, 32)[:num_classes].transpose(0, 2, 3, 1)
        np.testing.assert_array_equal(splits.images[splits.labeled.rows], expected)

    def test_class_names_match_the_files(self, splits, num_classes):
        assert splits.classes == tuple(f"c{label}" for label in range(num_classes))

    def test_pool_has_the_configured_class_counts(self, splits, num_classes):
        assert np.bincount(splits.unlabeled.labels).tolist() == [2] * num_classes

    def test_val_has_the_test_labels(self, splits, num_classes):
        assert splits.val.labels.tolist() == list(range(num_classes))


def test_cifar_rejects_a_pickle_that_calls_a_function(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    (benchmark_files.write_cifar(tmp_path, 10) / "data_batch_2").write_bytes(pickle.dumps({"data": Payload()}))
    with pytest.raises(SawtkError, match="mkdir, which is not a NumPy array class"):
        CIFAR10(ONE_PER_CLASS, root=tmp_path).load()
    assert not (tmp_path / "executed").exists()


def test_stl_samples_match_torchvision(data_root, monkeypatch):
    monkeypatch.setattr(torchvision.datasets.STL10, "_check_integrity", lambda _: True)
    expected_image, expected_label = torchvision.datasets.STL10(data_root)[3]
    splits = STL10(labeled=ONE_PER_CLASS, root=data_root).load()
    np.testing.assert_array_equal(splits.images[3], expected_image)
    assert splits.labeled.labels[3] == expected_label


def test_stl_pool_has_no_labels(data_root):
    assert STL10(labeled=ONE_PER_CLASS, root=data_root).load().unlabeled.labels.tolist() == [NO_LABEL] * 12


def test_stl_rejects_a_pool_distribution():
    with pytest.raises(SawtkError, match=r"data.unlabeled is \{'head': 1\}, expected None"):
        STL10(labeled=ONE_PER_CLASS, unlabeled=ONE_PER_CLASS)


def test_fashion_mnist_images_match_the_files(data_root):
    splits = FashionMNIST(ONE_PER_CLASS, root=data_root).load()
    assert (splits.images[:10] == benchmark_files.make_random_images(60, 28, 28)[:10, ..., None]).all()


def test_fashion_sample_has_the_documented_class_counts():
    splits = FashionSample(dict(head=500, ratio=50), dict(head=1000, ratio=50)).load()
    assert splits.counts == ClassDistribution(500, 50).compute_counts(10)
    assert np.bincount(splits.unlabeled.labels).tolist() == ClassDistribution(1000, 50).compute_counts(10)
    assert np.bincount(splits.val.labels).tolist() == [150] * 10


def test_fashion_sample_file_is_under_3_mb():
    assert (Path(__file__).parents[2] / "sawtk/datasets/sample/fashion.npz").stat().st_size < 3e6
