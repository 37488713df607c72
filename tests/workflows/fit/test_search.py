"""The search of `fit` without overrides, on tiny backbones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import toy

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.errors import SawtkError
from sawtk.inference.embedding import Embedder
from sawtk.workflows.fit import budget, members

OVERRIDES = {"env_cfg": dict(device="cpu", precision="float32"), "default_hooks.report": None}


@pytest.fixture(autouse=True)
def weights_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    torch.save(timm.create_model("test_resnet").state_dict(), "test_resnet.pth")
    torch.save(timm.create_model("test_vit", img_size=32).state_dict(), "test_vit.pth")
    monkeypatch.setattr("sawtk.workflows.fit.cross_validation.MAX_PREDICTIONS", 40)


@pytest.fixture
def simulated_clock(monkeypatch):
    """Replaces the time of the search: each embedded view costs one second, and nothing else takes any time."""
    monkeypatch.setattr(Embedder, "measure_seconds", lambda _: 1.0)
    monkeypatch.setattr(members, "MIN_TIMED_IMAGES", 10**9)
    embedded_counts = []
    embed_rows = Embedder.embed_rows

    def record_embedding(*arguments):
        embedded_counts.append(embed_rows(*arguments))
        return 0  # The search then charges every view as if it had been cached.

    monkeypatch.setattr(Embedder, "embed_rows", record_embedding)
    monkeypatch.setattr("time.monotonic", lambda: 0.0)
    return embedded_counts


def make_noisy_images(count, seed=0):
    """Return images whose color gives the class, with labels of which a fifth are random."""
    rng = np.random.default_rng(seed)
    colors = np.arange(count) % 2
    return toy.make_images(colors, 32, seed), np.where(rng.random(count) < 0.2, rng.integers(2, size=count), colors)


def make_mirrored_images(count, seed):
    images = np.random.default_rng(seed).integers(100, size=(count, 32, 32, 3), dtype=np.uint8)
    images[::2, :, :16] += 150
    images[1::2, :, 16:] += 150
    return images, np.arange(count) % 2


def run_fit(labeled, unlabeled=None, work_dir="fit", **options):
    defaults = dict(backbone="test_resnet.pth", image_size=32, finetune=False, overrides=OVERRIDES)
    predictor = sawtk.fit(labeled, unlabeled, work_dir=work_dir, log_fn=lambda _: None, **defaults | options)
    return predictor, json.loads(Path(work_dir, "comparison.json").read_text())


def list_column(comparison, key):
    return [candidate[key] for candidate in comparison["candidates"]]


def test_search_stops_when_no_held_out_image_is_wrong():
    labels = np.arange(40) % 2
    _, comparison = run_fit((toy.make_images(labels, 32), labels), backbone=["test_resnet.pth", "test_vit.pth"])
    assert list_column(comparison, "backbone") == ["test_resnet (32 px)"]


def test_mirrored_classes_get_no_averaged_flip(monkeypatch):
    monkeypatch.setattr("sawtk.workflows.fit.probe_search.SATURATED_ACCURACY", 101)
    predictor, comparison = run_fit(make_mirrored_images(40, seed=0))
    images, labels = make_mirrored_images(20, seed=1)
    assert "test_resnet (32 px, horizontal)" in list_column(comparison, "backbone")
    assert "horizontal" not in comparison["backbone"]
    assert predictor.predict(images) == list(map(str, labels))


@pytest.mark.parametrize(("labeled", "expected"), [(make_mirrored_images(40, 0), False), (make_noisy_images(40), True)])
def test_training_flips_images_only_if_the_classes_allow_it(labeled, expected):
    run_fit(labeled, finetune=True, time_limit=1e-3)
    assert (
        {"type": "RandomFlip"}.items() <= read_checkpoint("fit")["config"]["data"]["views"]["weak"][-1].items()
    ) == expected


def test_flip_and_colour_options_remove_their_views():
    _, comparison = run_fit(make_noisy_images(40), flip=False, colour=False)
    names = " ".join(list_column(comparison, "backbone"))
    assert "rotate180" in names
    assert not any(view in names for view in ("horizontal", "vertical", "grayscale"))


@pytest.mark.parametrize("time_limit", [120, 240, 480])
def test_embedded_views_fill_the_time_limit(simulated_clock, time_limit):
    _, comparison = run_fit(make_noisy_images(40), make_noisy_images(500, seed=1)[0], time_limit=time_limit)
    assert 0.8 * time_limit <= sum(simulated_clock) <= 1.2 * time_limit
    assert comparison["pool_sample"][0] < comparison["pool_sample"][1] == 500


def test_higher_time_limit_tries_more_candidates(simulated_clock):
    comparisons = [run_fit(make_noisy_images(40), time_limit=limit)[1] for limit in (50, 100, 500)]
    assert [len(comparison["candidates"]) for comparison in comparisons] == [1, 2, 6]
    assert [len(comparison["skipped"]) for comparison in comparisons] == [5, 4, 0]


def test_repeated_fit_follows_its_plan_without_time(monkeypatch):
    labeled, pool = make_noisy_images(40), make_noisy_images(60, seed=1)[0]
    _, first_comparison = run_fit(labeled, pool)
    monkeypatch.setattr(budget.TimeBudget, "remaining_seconds", -1.0)
    _, comparison = run_fit(labeled, pool)
    assert comparison["candidates"] == first_comparison["candidates"]
    assert "probe+pool" in list_column(comparison, "method")
    assert not Path("fit/previous").exists()


def test_added_groups_replace_the_model():
    images, labels = make_noisy_images(20)
    run_fit((images, labels))
    run_fit(next(Path("fit/inputs").glob("*.csv")), work_dir="list")
    (list_path,) = Path("fit/inputs").glob("*.csv")
    pd.read_csv(list_path).assign(group=np.arange(20) // 4).to_csv(list_path, index=False)
    run_fit(list_path, work_dir="list")
    assert Path("list/previous/1/latest.pth").exists()


def test_config_and_report_use_the_same_pool_sample(simulated_clock):
    _, comparison = run_fit(make_noisy_images(40), make_noisy_images(200, seed=1)[0], time_limit=100)
    embedded_count = sum(simulated_clock)
    assert f"a random {comparison['pool_sample'][0]} of the 200" in sawtk.report("fit").read_text()
    assert sum(simulated_clock) == embedded_count
    sawtk.train("fit/config.py", "retrained")
    assert read_checkpoint("retrained")["data_digest"] == read_checkpoint("fit")["data_digest"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({"model.adapter": {"type": "LastStages", "count": 1}}, False), ({"model": {"frozen": True}}, True)],
)
def test_model_overrides_decide_whether_the_backbone_is_frozen(overrides, expected):
    overrides |= OVERRIDES | {"train_cfg": {"max_epochs": 1, "iters_per_epoch": 1}}
    run_fit(make_noisy_images(4), finetune=None, overrides=overrides)
    assert read_checkpoint("fit")["config"]["model"]["frozen"] == expected


def test_non_finite_features_are_rejected():
    state = torch.load("test_resnet.pth")
    state["bn1.running_var"].fill_(-1)
    torch.save(state, "test_resnet.pth")
    with pytest.raises(SawtkError, match=r"features of .*png are not finite"):
        run_fit(make_noisy_images(4))


def test_useless_backbone_embeds_only_the_race_sample(simulated_clock):
    state = torch.load("test_vit.pth")
    torch.save({key: torch.zeros_like(value) for key, value in state.items()}, "test_vit.pth")
    labels = np.arange(240) % 2
    labels[:6] = 1 - labels[:6]
    labeled = toy.make_images(np.arange(240) % 2, 32), labels
    _, comparison = run_fit(labeled, backbone=["test_resnet.pth", "test_vit.pth"], time_limit=520)
    assert comparison["dropped"][0] == "test_resnet (32 px) + test_vit (32 px)"
    assert [count for count in simulated_clock if count][:2] == [240, 100]


def test_default_backbone_that_cannot_be_loaded_is_left_out(monkeypatch):
    monkeypatch.setattr("sawtk.workflows.fit.backbones.DEFAULT_BACKBONES", ("test_resnet.pth", "test_vit.pth"))
    Path("test_vit.pth").write_bytes(b"truncated")
    assert run_fit(make_noisy_images(40), backbone=None)[1]["backbone"].startswith("test_resnet")


def test_padding_is_selected_if_the_aspect_ratio_gives_the_class():
    rng = np.random.default_rng(0)
    images = [np.full((32, 16 + 48 * (index % 2), 3), rng.integers(256, size=3), np.uint8) for index in range(50)]
    predictor, comparison = run_fit((images[:40], np.arange(40) % 2))
    assert comparison["backbone"].endswith("padded")
    assert predictor.predict(images[40:]) == ["0", "1"] * 5


@pytest.mark.parametrize(("name", "adapter"), [("test_vit", "LoRA"), ("test_resnet", "LastStages")])
def test_default_compares_adapted_backbones_with_the_probe(monkeypatch, name, adapter):
    monkeypatch.setattr("sawtk.workflows.fit.candidates.MIN_STEPS", 2)
    monkeypatch.setattr("sawtk.workflows.fit.candidates.MAX_STEPS", 2)
    monkeypatch.setattr("sawtk.workflows.fit.candidates.NUM_EPOCHS", 1)
    monkeypatch.setattr("sawtk.workflows.fit.cross_validation.MAX_PREDICTIONS", 30)
    monkeypatch.setattr("sawtk.workflows.fit.selection.is_clearly_better", lambda *_: name == "test_vit")
    _, comparison = run_fit(make_noisy_images(40), backbone=f"{name}.pth", finetune=None)
    assert list_column(comparison, "backbone")[-2:] == [f"{name}, {adapter}", f"{name}, fine-tuned"]
    assert comparison["method"] == ("labels only" if name == "test_vit" else "probe")


@pytest.mark.parametrize("time_limit", [0, -1, float("nan"), "600"])
def test_invalid_time_limit_is_rejected(time_limit):
    with pytest.raises(SawtkError, match="time_limit must be a number above 0"):
        run_fit(make_noisy_images(4), time_limit=time_limit)


def make_features(count, seed):
    labels = np.arange(count) % 3
    return np.random.default_rng(seed).normal(size=(count, 8)) + 9 * np.eye(8)[labels], labels


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, pd.DataFrame, np.ndarray.tolist])
def test_fit_on_features_predicts_features(convert):
    features, labels = make_features(45, seed=0)
    pool, pool_labels = make_features(30, seed=1)
    predictor, comparison = run_fit((convert(features), labels), convert(pool), backbone=None, image_size=None)
    assert list_column(comparison, "method") == ["probe", "probe+pool"]
    assert predictor.predict(pool) == sawtk.load("fit").predict(pool) == list(map(str, pool_labels))


def test_fit_command_reads_a_feature_file_and_follows_overrides(cli):
    features, labels = make_features(12, seed=0)
    np.savez("labeled.npz", features=features, labels=labels)
    arguments = ["--labeled", "labeled.npz", "--work-dir", "fit", "--cfg-options", "train_cfg.iters_per_epoch=2"]
    exit_status, _, stderr = cli("fit", *arguments)
    assert exit_status == 0, stderr
    assert read_checkpoint("fit")["loop"]["steps"] == 12


def test_backbone_for_features_is_rejected():
    with pytest.raises(SawtkError, match="no backbone to choose"):
        run_fit(make_features(12, seed=0))
