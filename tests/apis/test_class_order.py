"""Index k means the same class everywhere. The toy classes are not in alphabetical order."""

import csv

import pytest
import toy

import sawtk
from sawtk.errors import SawtkError


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("run")
    sawtk.train(toy.make_config({"train_cfg.max_epochs": 12}), work_dir)
    return work_dir


@pytest.fixture
def reversed_classes(trained_directory, monkeypatch):
    """Reverses the dataset's class names, after `trained_directory` was trained on the original order."""
    raw_dataset = toy.Toy.read_raw_dataset(None)
    monkeypatch.setattr(toy.Toy, "read_raw_dataset", lambda _: raw_dataset._replace(classes=raw_dataset.classes[::-1]))


def test_write_csv_confidence_equals_the_column_of_the_label(trained_directory, tmp_path):
    toy.write_images(tmp_path / "images", 2, 1, 0, 8)
    sawtk.load(trained_directory).write_csv([tmp_path / "images"], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert row["label"] == "blue"
    assert row["confidence"] == row["blue"]


def test_test_rejects_another_class_order(trained_directory, reversed_classes):
    with pytest.raises(SawtkError, match="classes"):
        sawtk.test(toy.make_config(), trained_directory)


def test_load_from_rejects_another_class_order(trained_directory, reversed_classes, tmp_path):
    with pytest.raises(SawtkError, match="classes"):
        sawtk.train(toy.make_config({"load_from": trained_directory}), tmp_path)


def test_report_omits_the_images_of_another_class_order(trained_directory, reversed_classes):
    assert "but the checkpoint has" in sawtk.report(trained_directory).read_text()
