"""The configs in configs/ and examples/ train."""

import pytest
import toy

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.config.io import SHIPPED_CONFIG_DIRECTORY, read_config
from sawtk.registry import HOOKS
from sawtk.workflows.load_config import load_run_config

EXAMPLES_DIRECTORY = toy.ROOT / "examples"
TWO_STEP_TRAIN_CFG = dict(max_epochs=2, iters_per_epoch=1)


def make_short_run_overrides(data_root, config_name=""):
    overrides = {
        "train_cfg": TWO_STEP_TRAIN_CFG,
        "data.root": data_root,
        "data.batch_size": dict(labeled=2, unlabeled=2),
        "data.labeled": dict(head=2, ratio=2),
        "data.eval_per_class": 1,
        "default_hooks.report": None,
    }
    if "stl" not in config_name:  # STL-10 has a fixed pool.
        overrides["data.unlabeled"] = dict(head=2, ratio=20)
    return overrides


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_CONFIG_DIRECTORY.glob("*.py")))
def test_shipped_config_trains_with_class_weights_only_if_it_uses_saw(name, data_root, tmp_path):
    record = sawtk.train(name, tmp_path, overrides=make_short_run_overrides(data_root, name))
    assert record["steps"] == 2
    has_class_weights = len(set(record["labeled_weights"])) > 1
    assert has_class_weights == ("_saw_" in name or name == "demo")


def test_main_config_uses_the_automatic_beta_without_a_cap():
    assert load_run_config("fixmatch_saw_cifar10_lt").to_dict()["default_hooks"]["saw"] == dict(
        type="SAWHook", weighting=dict(type="effective_number", beta="auto"), count="table", max_ratio=None
    )


def test_saw_base_config_has_the_hook_defaults():
    hook = HOOKS.build(read_config(SHIPPED_CONFIG_DIRECTORY / "_base_/methods/saw.py")["default_hooks"]["saw"])
    assert hook.count_source == "pass"
    assert hook.max_ratio == 30


def test_remixmatch_on_stl10_augments_labeled_images_strongly_and_excludes_them_from_the_pool():
    config = load_run_config("remixmatch_saw_stl10_lt").to_dict()
    assert config["model"]["labeled_view"] == "strong"
    assert config["data"]["pool_includes_labeled"] is False


def test_custom_weighting_example_sets_the_class_weights(data_root, tmp_path):
    record = sawtk.train(EXAMPLES_DIRECTORY / "my_config.py", tmp_path, overrides=make_short_run_overrides(data_root))
    weights = record["labeled_weights"]
    assert weights[-1] / weights[0] == pytest.approx(2**0.4)


def test_custom_balancer_and_transform_example_updates_its_buffer(data_root, tmp_path):
    sawtk.train(EXAMPLES_DIRECTORY / "my_demo.py", tmp_path, overrides=make_short_run_overrides(data_root))
    assert read_checkpoint(tmp_path)["algorithm"]["balancers.lenient.share"].std() > 0


def test_custom_balancer_example_equals_its_listing_in_the_docs():
    code = (EXAMPLES_DIRECTORY / "my_method.py").read_text().split('"""\n\n')[1]
    assert code in (toy.ROOT / "docs/extending.md").read_text()


@pytest.mark.parametrize(("name", "image_size"), [("own_images.py", 32), ("own_images_lora.py", 28)])
def test_own_images_example_pseudo_labels_every_pool_image(tmp_path, monkeypatch, name, image_size):
    for label in range(2):
        toy.write_images(tmp_path / f"images/labeled/{label}", label, 3, seed=label)
    toy.write_images(tmp_path / "images/unlabeled", 0, 3, seed=9)
    monkeypatch.chdir(tmp_path)
    overrides = {"data.image_size": image_size, "model.backbone.pretrained": False, "train_cfg": TWO_STEP_TRAIN_CFG}
    record = sawtk.train(EXAMPLES_DIRECTORY / name, overrides=overrides)
    assert sum(record["pseudo_label_counts"]) == 3
