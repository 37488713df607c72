"""Comparisons of finished runs."""

import torch

from sawtk.checkpoints.format import read_checkpoint


def read_run_state(work_dir):
    """Return the checkpoint's tensors by name, and its history without the timings."""
    checkpoint = read_checkpoint(work_dir)
    history = [
        {key: value for key, value in record.items() if key != "seconds_per_step"}
        for record in checkpoint["loop"]["history"]
    ]
    tensors = {**checkpoint["algorithm"], **checkpoint["classifier"]["state"]}
    for name, parameter_state in checkpoint["loop"]["optimizer"].items():
        tensors |= {f"optimizer.{name}.{key}": value for key, value in parameter_state.items()}
    return tensors, history


def assert_same_run(expected_work_dir, actual_work_dir):
    """Assert that two runs have bit-identical tensors and equal histories."""
    expected_tensors, expected_history = read_run_state(expected_work_dir)
    actual_tensors, actual_history = read_run_state(actual_work_dir)
    torch.testing.assert_close(actual_tensors, expected_tensors, rtol=0, atol=0)
    assert actual_history == expected_history
