import runpy

import pytest
import toy


@pytest.mark.parametrize("first_step", [0, 100])
def test_time_train_step_averages_the_steps_after_the_warmup(monkeypatch, first_step):
    time_train_step = runpy.run_path(str(toy.ROOT / "benchmarks/timing.py"))["time_train_step"]
    executed_steps = []
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr(toy.SignalHook, "before_train_iter", lambda _, runner, **__: executed_steps.append(runner.iter))
    # The mock clock returns the index of the current step, so every step takes one second.
    monkeypatch.setattr("time.perf_counter", lambda: executed_steps[-1] if executed_steps else 0)
    timing = time_train_step(toy.make_config(), {"train_cfg.iters_per_epoch": 50}, 4, first_step)
    assert timing["seconds"] == 1
    assert executed_steps == list(range(first_step, first_step + 3 + 4))
