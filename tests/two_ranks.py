"""The program that torchrun starts for test_distributed.py. Each rank saves its results to `rank<N>.pt`."""

import sys
from pathlib import Path

import torch
import toy

import sawtk
from sawtk import collectives

# Without BatchNorm and dropout, the number of processes affects only rounding.
RANK_INDEPENDENT_OVERRIDES = {
    "model.backbone.noisy": False,
    "model.threshold": 0.3,
    "optim_wrapper.optimizer": dict(type="SGD", lr=0.1),
}
ADAPTER_OVERRIDES = {name: toy.get_adapter_overrides(name) for name in toy.ADAPTER_NAMES}


def compute_first_gradients(work_dir):
    runner, batch = toy.build_runner_and_batch(work_dir, RANK_INDEPENDENT_OVERRIDES)
    runner.train_loop.train_step.set_schedule(0, 1, 0)
    runner.train_loop.train_step(batch)
    return [parameter.grad for parameter in runner.model.network.parameters()]


def main(output_directory):
    results = {"gradients": compute_first_gradients(output_directory / "gradients")}
    for name, overrides in (
        toy.ALL_METHOD_OVERRIDES | ADAPTER_OVERRIDES | {"two_ranks": RANK_INDEPENDENT_OVERRIDES}
    ).items():
        results[name] = toy.build_runner(output_directory / name, overrides).train().state_dict()
    rank_independent_config = toy.make_config(RANK_INDEPENDENT_OVERRIDES)
    sawtk.train(rank_independent_config, output_directory / "one_then_two_ranks", resume=True)
    # Only rank 1 receives the signal. `train_until_signal` raises on a rank that is not interrupted.
    signal_spec = "after_train_iter 7 TERM 1"
    toy.train_until_signal(rank_independent_config, output_directory / "two_ranks_then_one", signal_spec)
    toy.train_until_signal(toy.make_config(), output_directory / "resumed", signal_spec)
    sawtk.train(toy.make_config(), output_directory / "resumed", resume=True)
    torch.save(results, output_directory / f"rank{collectives.get_rank()}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
