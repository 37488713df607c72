import shutil

import pytest
import torch
import toy

import sawtk

REPORT_OVERRIDES = {"default_hooks.report": {}}


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("trained") / "run"
    sawtk.train(toy.make_config(REPORT_OVERRIDES), work_dir)
    return work_dir


@pytest.fixture
def work_dir(trained_directory, tmp_path):
    return shutil.copytree(trained_directory, tmp_path / "run", ignore=shutil.ignore_patterns("report.html"))


@pytest.mark.parametrize(
    "text",
    ["Images to label next", "Confusion matrix", "Learning curves", "class weights", "pool, true", "strong view"],
)
def test_report_hook_writes_each_section(trained_directory, text):
    assert text in (trained_directory / "report.html").read_text()


def test_rebuilt_report_equals_that_of_the_hook(trained_directory, work_dir):
    assert sawtk.report(work_dir).read_text() == (trained_directory / "report.html").read_text()


def test_report_without_a_checkpoint_omits_the_images(work_dir):
    (work_dir / "latest.pth").unlink()
    assert "images are omitted" in sawtk.report(work_dir).read_text()


def test_report_on_cached_features_preserves_the_global_generator(tmp_path):
    sawtk.train(toy.make_config({"model.frozen": True, "data.cached_views.labeled": 1}), tmp_path)
    expected_state = torch.manual_seed(7).get_state()
    assert "pool, predicted" in sawtk.report(tmp_path).read_text()
    assert torch.get_rng_state().equal(expected_state)
