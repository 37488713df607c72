"""Which entry points change process-wide state. CUDA is mocked."""

from unittest import mock

import pytest
import torch
import toy

import sawtk
from sawtk import collectives
from sawtk.errors import SawtkError
from sawtk.runtime.process import setup_process


@pytest.fixture(scope="module")
def work_dir(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    sawtk.train(toy.make_config({"train_cfg.max_epochs": 1}), directory)
    return directory


@pytest.fixture
def mock_process_group(monkeypatch):
    distributed = mock.Mock(**{"get_world_size.return_value": 2, "get_rank.return_value": 0})
    monkeypatch.setattr(collectives, "dist", distributed)
    return distributed


def test_load_changes_no_process_state(work_dir, process_calls):
    sawtk.load(work_dir).predict(toy.make_images([0]))
    assert process_calls == []


def test_load_preserves_the_random_generator_state(work_dir):
    expected_state = torch.get_rng_state()
    sawtk.load(work_dir).predict(toy.make_images([0]))
    assert torch.get_rng_state().equal(expected_state)


def test_report_changes_no_process_state(work_dir, process_calls):
    sawtk.report(work_dir)
    assert process_calls == []


def test_report_ignores_the_callers_process_group(work_dir, process_calls, mock_process_group):
    sawtk.report(work_dir)
    assert {call[0] for call in mock_process_group.mock_calls} == {"is_initialized"}


def test_predict_command_configures_its_process_without_a_process_group(work_dir, process_calls, cli, tmp_path):
    toy.write_images(tmp_path / "images", label=0, count=1, seed=0)
    exit_status = cli("predict", work_dir, tmp_path / "images", "--device", "cpu", "--out", tmp_path / "out.csv")[0]
    assert exit_status == 0
    assert process_calls == ["setNumThreads", "_retain_freed_memory"]


def test_fit_joins_no_process_group(process_calls, tmp_path):
    with pytest.raises(SawtkError, match="missing"):
        sawtk.fit(tmp_path / "missing", work_dir=tmp_path / "run", overrides={"env_cfg.device": "cpu"})
    assert process_calls == ["setNumThreads", "_retain_freed_memory"]


def test_setup_process_rejects_more_processes_than_gpus(mock_cuda, process_calls, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(SawtkError, match="LOCAL_RANK is 2, but 2 GPUs"):
        setup_process()


def test_setup_process_rejects_a_gpu_without_kernels_in_a_distributed_run(mock_cuda, process_calls):
    mock_cuda.get_device_capability.return_value = (6, 0)
    with pytest.raises(SawtkError, match=r"no kernels for GPU 1.*cu126"):
        setup_process()
