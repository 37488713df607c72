"""Runs with several processes, which communicate through gloo on the loopback interface."""

import socket
import subprocess
import sys

import pytest
import torch
import toy
import two_ranks

import sawtk
from sawtk.checkpoints.record import read_record

TOOLS_DIRECTORY = toy.ROOT / "tools"
RANK_INDEPENDENT_CONFIG = toy.make_config(two_ranks.RANK_INDEPENDENT_OVERRIDES)


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """The work directories and results of one launch of `two_ranks.py`."""
    directory = tmp_path_factory.mktemp("two ranks")
    toy.train_until_signal(RANK_INDEPENDENT_CONFIG, directory / "one_then_two_ranks", "after_train_iter 7 TERM 0")
    command = [sys.executable, TOOLS_DIRECTORY / "_torchrun.py", 2, "../tests/two_ranks.py", directory]
    result = toy.run_subprocess(*command, PORT=find_free_port())
    assert result.returncode == 0, result.stderr
    return directory


@pytest.fixture(scope="module")
def results_by_rank(output_directory):
    return [torch.load(output_directory / f"rank{rank}.pt") for rank in (0, 1)]


@pytest.fixture(scope="module")
def single_process_tensors(tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("single_process")
    sawtk.train(RANK_INDEPENDENT_CONFIG, work_dir)
    return toy.read_run_state(work_dir)[0]


def assert_close_to_single_process(work_dir, single_process_tensors):
    torch.testing.assert_close(toy.read_run_state(work_dir)[0], single_process_tensors, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [*toy.ALL_METHOD_OVERRIDES, *toy.ADAPTER_NAMES, "two_ranks", "gradients"])
def test_ranks_hold_bit_identical_tensors(results_by_rank, name):
    torch.testing.assert_close(results_by_rank[0][name], results_by_rank[1][name], rtol=0, atol=0)


def test_run_resumed_after_a_signal_to_one_rank_is_bit_identical(output_directory):
    toy.assert_same_run(output_directory / "FixMatch", output_directory / "resumed")


def test_gradients_match_a_single_process(results_by_rank, tmp_path):
    torch.testing.assert_close(results_by_rank[0]["gradients"], two_ranks.compute_first_gradients(tmp_path))


def test_final_state_matches_a_single_process(output_directory, single_process_tensors):
    assert_close_to_single_process(output_directory / "two_ranks", single_process_tensors)


def test_single_process_run_resumes_on_two_ranks(output_directory, single_process_tensors):
    assert_close_to_single_process(output_directory / "one_then_two_ranks", single_process_tensors)


def test_two_rank_run_resumes_in_a_single_process(output_directory, single_process_tensors, tmp_path):
    sawtk.train(RANK_INDEPENDENT_CONFIG, tmp_path, resume=output_directory / "two_ranks_then_one")
    assert_close_to_single_process(tmp_path, single_process_tensors)


def test_evaluation_counts_each_image_once(output_directory):
    assert sum(count for *_, count in read_record(output_directory / "two_ranks")["confusion"]) == 43


def test_pool_pass_counts_each_image_once(output_directory, tmp_path):
    pseudo_label_counts = read_record(output_directory / "two_ranks")["pseudo_label_counts"]
    assert sum(pseudo_label_counts) == toy.build_runner(tmp_path).info.pool_size


@pytest.fixture(scope="module")
def two_node_work_dir(tmp_path_factory):
    """The work directory of a run on two nodes. Its parent holds `toy_config.py`."""
    directory = tmp_path_factory.mktemp("two_nodes")
    config_path = toy.write_config_file(directory, {"default_hooks.report": {}})
    command = [TOOLS_DIRECTORY / "dist_train.sh", config_path, "1", "--work-dir", directory / "my run"]
    port = find_free_port()
    nodes = [
        subprocess.Popen(command, env=toy.make_environment(NNODES="2", NODE_RANK=rank, PORT=port)) for rank in "01"
    ]
    assert [node.wait(300) for node in nodes] == [0, 0]
    return directory / "my run"


def test_dist_train_joins_two_nodes_in_one_run(two_node_work_dir):
    assert "2 process" in read_record(two_node_work_dir)["hardware"]


def test_dist_test_prints_the_training_score_once(two_node_work_dir):
    arguments = [two_node_work_dir.parent / "toy_config.py", two_node_work_dir / "latest.pth", 2]
    result = toy.run_subprocess(TOOLS_DIRECTORY / "dist_test.sh", *arguments, PORT=find_free_port())
    assert result.stdout.count(f"balanced accuracy {read_record(two_node_work_dir)['bacc']:.2f}") == 1


def run_dist_train(directory, overrides=None, **variables):
    arguments = [toy.write_config_file(directory, overrides), 2, "--work-dir", directory / "run"]
    return toy.run_subprocess(TOOLS_DIRECTORY / "dist_train.sh", *arguments, PORT=find_free_port(), **variables)


def test_killed_rank_ends_the_job_with_a_resumable_checkpoint(tmp_path):
    assert run_dist_train(tmp_path, SEND_SIGNAL="after_train_iter 7 KILL 1").returncode != 0
    assert sawtk.train(toy.make_config(), tmp_path / "run", resume=True)["steps"] == 20


def test_config_error_is_reported_without_a_traceback(tmp_path):
    result = run_dist_train(tmp_path, {"data.batch_size.labeled": 7})
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "error: The labeled batch size is 7, expected a multiple of the 2 processes" in result.stderr
