"""Derives the ranks and the rendezvous address of the processes that `srun` started."""

import os
import subprocess

import torch

from sawtk.errors import SawtkError, summarize_error


def set_env_from_slurm() -> None:
    """Set torchrun's environment variables from those of the Slurm step, which may use only part of the job."""
    env = os.environ
    if "SLURM_PROCID" not in env:
        raise SawtkError(
            "--launcher slurm works only under srun, but SLURM_PROCID is not set. "
            "Use tools/slurm_train.sh, or remove the option."
        )
    env["RANK"] = env["SLURM_PROCID"]
    env["WORLD_SIZE"] = env.get("SLURM_STEP_NUM_TASKS") or env.get("SLURM_NTASKS", "1")
    # LOCAL_RANK indexes the visible GPUs, also in MMEngine's logger, and --gpus-per-task=1 leaves one visible.
    env["LOCAL_RANK"] = "0" if torch.cuda.device_count() == 1 else env["SLURM_LOCALID"]
    if "MASTER_ADDR" not in env:
        env["MASTER_ADDR"] = _get_first_hostname(env.get("SLURM_STEP_NODELIST") or env["SLURM_NODELIST"])
    # Concurrent jobs on a node, and concurrent steps of a job, get different ports.
    port_offset = (101 * int(env["SLURM_JOB_ID"]) + int(env.get("SLURM_STEP_ID", 0))) % 10000
    env.setdefault("MASTER_PORT", env.get("PORT", str(20000 + port_offset)))


def _get_first_hostname(node_list: str) -> str:
    try:
        return subprocess.check_output(["scontrol", "show", "hostnames", node_list], text=True).split()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        raise SawtkError(
            f"scontrol cannot expand the node list {node_list!r}: {summarize_error(error)} "
            "Set MASTER_ADDR to the hostname of its first node."
        ) from error
