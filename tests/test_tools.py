"""tools/train.py and tools/test.py, run as subprocesses."""

import json
import sys

import pytest
import toy


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


@pytest.fixture(scope="module")
def config_path(project_directory):
    visualizer = dict(type="Visualizer", vis_backends=[dict(type="TensorboardVisBackend")])
    overrides = {"visualizer": visualizer, "log_level": "INFO", "train_cfg.max_epochs": 1}
    return toy.write_config_file(project_directory, overrides)


@pytest.fixture(scope="module")
def train_process(project_directory, config_path):
    process = toy.run_subprocess(sys.executable, toy.ROOT / "tools/train.py", config_path, cwd=project_directory)
    assert process.returncode == 0, process.stderr
    return process


@pytest.fixture(scope="module")
def work_dir(project_directory, train_process):
    return project_directory / "work_dirs/toy_config"


def test_train_script_logs_pseudo_labels(train_process):
    assert "pseudo-labels" in train_process.stdout


def test_train_script_writes_class_weights_to_tensorboard(work_dir):
    assert b"unlabeled_weights/red" in next(work_dir.rglob("events.out.*")).read_bytes()


def test_test_script_reproduces_the_recorded_evaluation(config_path, work_dir, tmp_path):
    scores_path = tmp_path / "scores.json"
    toy.run_subprocess(
        sys.executable, toy.ROOT / "tools/test.py", config_path, work_dir / "latest.pth", "--out", scores_path
    )
    scores = json.loads(scores_path.read_text())
    record = json.loads((work_dir / "metrics.json").read_text())
    assert scores == {key: record[key] for key in scores}
