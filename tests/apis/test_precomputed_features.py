"""A run on `FeatureFiles`, and every use of its checkpoint."""

import csv
import dataclasses

import numpy as np
import onnxruntime
import pytest
import toy
from PIL import Image

import sawtk
from sawtk.config.io import merge_overrides
from sawtk.engine.sources import load_source
from sawtk.errors import SawtkError
from sawtk.files.features import save_features
from sawtk.runtime.process import setup_process
from sawtk.workflows.load_config import load_run_config

LABELS = list("abc") * 4


def make_features(seed):
    return np.tile(np.eye(3, 5), (4, 1)) + np.random.default_rng(seed).normal(0, 0.05, (12, 5))


def make_config(directory, overrides=None, scale=1.0):
    paths = {
        name: save_features(directory, name, scale * make_features(seed), LABELS)
        for seed, name in enumerate(["labeled", "unlabeled", "val"])
    }
    config = toy.make_config() | dict(
        data=dict(type="FeatureFiles", batch_size=dict(labeled=6, unlabeled=6), **paths),
        model=dict(type="FixMatch", backbone=dict(type="Precomputed"), frozen=True),
        work_dir=str(directory / "run"),
    )
    return merge_overrides(config, overrides or {})


def read_csv(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def feature_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("features")
    sawtk.train(make_config(directory))
    return directory / "run"


@pytest.mark.parametrize("scale", [1e-300, 1e-8, 1e8, 1e300])
def test_source_serves_unit_rows_for_any_magnitude(tmp_path, scale):
    config = load_run_config(make_config(tmp_path, scale=scale))
    source = load_source(config, setup_process(config.env_cfg))
    source = source.with_splits(dataclasses.replace(source.splits, val=source.splits.labeled))
    expected = make_features(0) / np.linalg.norm(make_features(0), axis=1, keepdims=True)
    assert source.uses_cached_features
    assert source.load_plain_inputs(source.splits.val.rows).numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("features", [make_features(5) * 1e-8, (make_features(5) * 90).astype(np.int8)])
def test_predict_classifies_rows(feature_run, features):
    assert sawtk.load(feature_run).predict(features) == LABELS


def test_predict_command_names_the_rows(cli, feature_run, tmp_path):
    np.save(tmp_path / "new.npy", make_features(5)[:2])
    np.savez(tmp_path / "new.npz", features=make_features(5)[2:3])
    cli("predict", feature_run, tmp_path / "new.npy", tmp_path / "new.npz", "--out", tmp_path / "out.csv")
    expected = {f"{tmp_path}/new.npy[0]": "a", f"{tmp_path}/new.npy[1]": "b", f"{tmp_path}/new.npz[0]": "c"}
    assert {row["path"]: row["label"] for row in read_csv(tmp_path / "out.csv")} == expected


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (np.ones((2, 4)), "has 4 features, expected 5"),
        (np.ones((5, 5, 3), np.uint8), "not images"),
        (Image.new("L", (5, 5)), "is an image"),
        ("cat.png", "not images"),
    ],
)
def test_predict_rejects_other_inputs(feature_run, inputs, expected):
    with pytest.raises(SawtkError, match=expected):
        sawtk.load(feature_run).predict(inputs)


def test_image_model_rejects_a_feature_file(finished_run):
    with pytest.raises(SawtkError, match="the model takes images"):
        sawtk.load(finished_run).predict("new.npy")


def test_test_scores_the_validation_rows(feature_run, tmp_path):
    assert sawtk.test(make_config(tmp_path, scale=1e8), feature_run)["acc"] == 100


def test_test_rejects_another_width(feature_run, tmp_path):
    data = {
        "data.labeled": save_features(tmp_path, "narrow", np.eye(3), list("abc")),
        "data.unlabeled": None,
        "data.val": None,
    }
    with pytest.raises(SawtkError, match="has 3 features, expected 5"):
        sawtk.test(make_config(tmp_path, data), feature_run)


def test_resumed_run_equals_the_uninterrupted_run(feature_run, tmp_path):
    config = make_config(feature_run.parent)
    toy.train_until_signal(config, tmp_path, "after_train_iter 7 TERM 0")
    sawtk.train(config, tmp_path, resume=True)
    toy.assert_same_run(feature_run, tmp_path)


def test_exported_model_matches_predict(feature_run, tmp_path):
    sawtk.export(feature_run, tmp_path / "model.onnx")
    features = (make_features(5)[:4] * np.array([[1e-30], [1], [1e30], [0]])).astype(np.float32)
    (actual,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": features})
    assert actual == pytest.approx(sawtk.load(feature_run).predict_proba(features), abs=1e-5)


def test_report_lists_pool_rows_without_pictures(feature_run):
    report = sawtk.report(feature_run).read_text()
    assert "Rows to label next" in report
    assert not any(text in report for text in ('class="thumbnail"', "Augmented views", "--labeled"))
    pool_path = make_config(feature_run.parent)["data"]["unlabeled"]
    assert {row["path"] for row in read_csv(feature_run / "to_label.csv")} == {
        f"{pool_path}[{index}]" for index in range(12)
    }


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"model.type": "ReMixMatch"}, "ReMixMatch needs images"),
        ({"model.frozen": False}, "Set model.frozen=True"),
        ({"model.backbone.type": "QuickNet"}, "has features, which"),
        ({"data": dict(toy.BASE_CONFIG["data"], _delete_=True)}, "has images, which"),
        ({"data.views.weak": [dict(type="RandomFlip")]}, "no images to augment"),
        ({"data.cached_views.labeled": 1}, "no images to augment"),
    ],
)
def test_train_rejects_options_that_need_images(tmp_path, overrides, expected):
    with pytest.raises(SawtkError, match=expected):
        sawtk.train(make_config(tmp_path, overrides))
