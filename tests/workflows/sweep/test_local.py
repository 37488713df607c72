from toy.sweeps import write_preemption_hook, write_sweep_config

import sawtk


def test_terminated_worker_marks_its_run_as_failed(tmp_path):
    methods = {"preempted": write_preemption_hook(tmp_path, "local_preemption_hook")}
    (row,) = sawtk.sweep(write_sweep_config(tmp_path, methods), tmp_path / "out")
    assert row.failed == 1
    assert "status 143 before the run finished" in (tmp_path / "out/preempted/default/seed0/error.txt").read_text()
