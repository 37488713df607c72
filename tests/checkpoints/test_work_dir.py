import shutil

import pytest
import toy
from toy.commands import get_train_error

from sawtk.checkpoints.work_dir import lock_work_dir


@pytest.fixture
def get_retrain_error(cli, tmp_path, finished_run):
    """A function that trains in `finished_run`, asserts that the checkpoint is unchanged, and returns the error."""

    def get_error(*arguments):
        original_content = (finished_run / "latest.pth").read_bytes()
        error = get_train_error(cli, tmp_path, *arguments, work_dir=finished_run)
        assert (finished_run / "latest.pth").read_bytes() == original_content
        return error

    return get_error


def test_new_run_does_not_overwrite_an_existing_run(get_retrain_error):
    assert "already holds a run" in get_retrain_error()


def test_resume_from_an_external_checkpoint_does_not_overwrite_an_existing_run(
    get_retrain_error, finished_run, tmp_path
):
    external_path = shutil.copy(finished_run / "latest.pth", tmp_path / "external.pth")
    assert "already holds a run" in get_retrain_error("--resume", external_path)


def test_resume_rejects_a_locked_work_dir(get_retrain_error, finished_run):
    with lock_work_dir(finished_run):
        assert "A live run is using" in get_retrain_error("--resume")


def test_resume_error_lists_every_changed_key(get_retrain_error):
    error = get_retrain_error("--resume", "--cfg-options", "optim_wrapper.optimizer.lr=1", "default_hooks.saw=None")
    assert "optim_wrapper.optimizer.lr (was 0.2, is 1)" in error
    assert "default_hooks.saw" in error


def test_resume_rejects_none_in_place_of_a_default(get_retrain_error):
    assert "max_ratio" in get_retrain_error("--resume", "--cfg-options", "default_hooks.saw.max_ratio=None")


def test_resume_rejects_fewer_steps_than_the_checkpoint_has(get_retrain_error):
    assert "but the run has 10 steps" in get_retrain_error("--resume", "--cfg-options", "train_cfg.max_epochs=2")


def test_resume_rejects_changed_images(get_retrain_error, monkeypatch):
    monkeypatch.setattr(toy.entries, "CLASS_COLORS", toy.CLASS_COLORS + 1)
    assert "images or labels differ" in get_retrain_error("--resume")
