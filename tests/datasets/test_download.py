import hashlib
import shutil
from pathlib import Path

import benchmark_files
import pytest

from sawtk.datasets.benchmarks import CIFAR10
from sawtk.errors import SawtkError


@pytest.fixture
def archive(tmp_path):
    directory = benchmark_files.write_cifar(tmp_path / "origin", 10)
    return Path(shutil.make_archive(tmp_path / "origin" / "cifar", "gztar", directory.parent, directory.name))


@pytest.fixture
def dataset(tmp_path):
    return CIFAR10(dict(head=1), root=tmp_path / "data")


def test_missing_files_are_downloaded(dataset, archive):
    dataset.archives = {archive.as_uri(): hashlib.md5(archive.read_bytes()).hexdigest()}
    assert dataset.load().labeled.labels.tolist() == list(range(10))


def test_archive_with_a_wrong_checksum_is_not_extracted(dataset, archive):
    dataset.archives = {archive.as_uri(): "0" * 32}
    with pytest.raises(SawtkError, match=r"has the MD5 checksum \w{32}, expected 0{32}"):
        dataset.load()
    assert not list(dataset.directory.glob("data_batch*"))


def test_download_error_names_the_missing_files_and_the_archive(dataset, tmp_path):
    dataset.archives = {(tmp_path / "missing.tar.gz").as_uri(): ""}
    with pytest.raises(SawtkError, match=r"cifar-10-batches-py lacks batches.meta, .* from file:.*missing.tar.gz"):
        dataset.load()
