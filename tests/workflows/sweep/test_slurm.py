from toy.sweeps import write_preemption_hook, write_sweep_config

import sawtk


def test_submitit_job_resumes_on_sigterm_and_is_requeued_on_sigusr2(tmp_path):
    """The hook's module is beside the config, so the job must also inherit that import path."""
    methods = {"preempted": write_preemption_hook(tmp_path, "slurm_preemption_hook")}
    config_path = write_sweep_config(tmp_path, methods, slurm=dict(cluster="local", timeout_min=60))
    (row,) = sawtk.sweep(config_path, tmp_path / "out", launcher="slurm")
    assert row.runs == 1
    lines = (tmp_path / "out/preempted/default/seed0/starts.txt").read_text().splitlines()
    start_steps, process_ids = zip(*map(str.split, lines), strict=True)
    assert start_steps == ("0", "3", "8")
    assert process_ids[0] == process_ids[1] != process_ids[2]
