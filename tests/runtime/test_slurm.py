import os

import pytest
import toy

from sawtk.errors import SawtkError
from sawtk.runtime.slurm import set_env_from_slurm

STEP_VARIABLES = dict(
    SLURM_JOB_ID="7",
    SLURM_NODELIST="node1,node2,node3",
    SLURM_NTASKS="6",
    SLURM_STEP_ID="0",
    SLURM_STEP_NODELIST="node2,node3",
    SLURM_STEP_NUM_TASKS="4",
    SLURM_PROCID="3",
    SLURM_LOCALID="1",
)


@pytest.fixture
def mock_path(tmp_path):
    for name, body in (("srun", 'printf "%s\\n" "$@"'), ("scontrol", 'IFS=,; printf "%s\\n" $3')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    return f"{tmp_path}:{os.environ['PATH']}"


@pytest.fixture
def derive_environment(mock_path, monkeypatch):
    def run_with_variables(gpu_count=2, **variables):
        environment = STEP_VARIABLES | {"PATH": mock_path} | variables
        with monkeypatch.context() as patch:
            patch.setattr("os.environ", environment)
            patch.setattr("torch.cuda.device_count", lambda: gpu_count)
            set_env_from_slurm()
        return environment

    return run_with_variables


def test_ranks_and_address_come_from_the_step(derive_environment):
    environment = derive_environment()
    expected = {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "MASTER_ADDR": "node2"}
    assert {key: environment[key] for key in expected} == expected


def test_each_step_of_each_job_gets_its_own_port(derive_environment):
    ports = {derive_environment(SLURM_JOB_ID=job, SLURM_STEP_ID=step)["MASTER_PORT"] for job in "78" for step in "012"}
    assert len(ports) == 6


def test_task_with_one_visible_gpu_uses_index_zero(derive_environment):
    assert derive_environment(gpu_count=1)["LOCAL_RANK"] == "0"


def test_missing_scontrol_names_the_variable_to_set(derive_environment, tmp_path):
    with pytest.raises(SawtkError, match="Set MASTER_ADDR"):
        derive_environment(PATH=str(tmp_path / "empty"))


def get_srun_arguments(path, srun_args=""):
    command = [toy.ROOT / "tools/slurm_train.sh", "gpu", "job", "my config.py", "out", "--resume"]
    return toy.run_subprocess(*command, PATH=path, GPUS="2", SRUN_ARGS=srun_args).stdout.splitlines()


def test_slurm_script_passes_the_partition_and_the_task_count(mock_path):
    assert {"--partition=gpu", "--ntasks=2"} <= set(get_srun_arguments(mock_path))


@pytest.mark.parametrize(("srun_args", "expected"), [("", "--gres=gpu:2"), ("--gpus-per-task=1", "--gpus-per-task=1")])
def test_slurm_script_passes_exactly_one_gpu_request(mock_path, srun_args, expected):
    arguments = get_srun_arguments(mock_path, srun_args)
    assert [argument for argument in arguments if argument.startswith(("--gres", "--gpus"))] == [expected]


def test_slurm_script_forwards_the_training_options(mock_path):
    assert get_srun_arguments(mock_path)[-4:] == ["my config.py", "--work-dir=out", "--launcher=slurm", "--resume"]
