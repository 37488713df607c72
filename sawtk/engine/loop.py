"""The training loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from mmengine.runner import BaseLoop
from torch import Tensor, nn

from sawtk import collectives
from sawtk.algorithms import Algorithm
from sawtk.balancers import LoopContext
from sawtk.datasets import Source
from sawtk.engine.epoch_record import build_epoch_record
from sawtk.engine.interface_checks import check_algorithm
from sawtk.engine.optimizers import get_optimizer_state, restore_optimizer
from sawtk.engine.runner_base import RunnerBase
from sawtk.engine.stages import StageSchedule
from sawtk.engine.train_step import TrainStep
from sawtk.errors import Interrupted, SawtkError
from sawtk.inference.evaluator import evaluate_split, predict_rows
from sawtk.randomness import derive_seed
from sawtk.runtime.signals import StopRequest
from sawtk.stats import count_labels
from sawtk.structures import Predictions


@dataclass
class TrainState:
    step: int = 0
    """The number of completed steps."""
    history: list[dict[str, Any]] = field(default_factory=list)
    """One record per completed epoch."""


class TrainLoop(BaseLoop):
    """Runs steps in epochs. Each epoch ends with the balancers, the hooks, evaluation and the checkpoint.

    Besides MMEngine's hook points, it calls `after_record(runner, record)` when an epoch's record is
    complete, and `before_stop(runner)` when a signal ends the run.

    Args:
        runner: Supplies the config, the algorithm, the hooks and the logger.
        build_algorithm: Returns a newly initialized algorithm for the stage with the given index.
        build_train_step: Returns the step function for a stage with the given number of remaining steps.
    """

    def __init__(
        self,
        runner: RunnerBase,
        source: Source,
        build_algorithm: Callable[[int], Algorithm],
        build_train_step: Callable[[int], TrainStep],
    ) -> None:
        super().__init__(runner, source)
        self.config = runner.config
        self.algorithm: Algorithm = runner.model
        self.source = source
        self.build_algorithm = build_algorithm
        self.build_train_step = build_train_step
        self.max_epochs = self.config.train_cfg.max_epochs
        self.iters_per_epoch = self.config.train_cfg.iters_per_epoch
        self.val_interval = self.config.train_cfg.val_interval
        self.max_iters = self.max_epochs * self.iters_per_epoch
        self.state = TrainState()
        self.stage_schedule = StageSchedule(self.algorithm.stages, self.max_iters)
        self.stop_request = StopRequest()
        self.pseudo_label_counts: list[int] | None = None
        """The counts for this epoch's record. A hook that derives the unlabeled weights from counts sets them."""
        self._resumed_optimizer_state: dict = {}
        self._pool_predictions: dict[bool, Predictions] = {}
        """The passes over the pool since the last step, keyed by the `ema` argument of `predict_pool`."""

    @property
    def iter(self) -> int:
        """The number of completed steps, under the name that MMEngine reads."""
        return self.state.step

    @property
    def epoch(self) -> int:
        """The number of completed epochs."""
        return len(self.state.history)

    def state_dict(self) -> dict[str, Any]:
        return {
            "steps": self.state.step,
            "stage_starts": self.stage_schedule.start_steps,
            "history": self.state.history,
            "optimizer": get_optimizer_state(self.algorithm, self.train_step.optimizer),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.state = TrainState(state_dict["steps"], state_dict["history"])
        stages = self.algorithm.stages
        self.stage_schedule = StageSchedule(stages, self.max_iters, state_dict["stage_starts"], self.state.step)
        self.algorithm.set_stage(self.stage_schedule.stage)
        self._resumed_optimizer_state = state_dict["optimizer"]

    def predict_pool(self, ema: bool = True) -> Predictions:
        """Return the main head's prediction for each pool image. Calls between the same two steps share one pass."""
        if ema not in self._pool_predictions:
            network = self.algorithm.ema.network if ema else self.algorithm.network
            rows = self.source.pool.rows
            self._pool_predictions[ema] = predict_rows(network, self.source, rows, self.stop_request.raise_if_requested)
        return self._pool_predictions[ema]

    def count_predictions(self, model: nn.Module) -> tuple[Tensor, Tensor]:
        """Return `model`'s confusion counts `[K, K]` on the labeled images, and its class counts `[K]` on the pool."""
        source = self.source
        num_classes = self.algorithm.info.num_classes
        labeled_predictions, pool_predictions = (
            predict_rows(model, source, split.rows, self.stop_request.raise_if_requested).labels
            for split in (source.splits.labeled, source.pool)
        )
        flat_indices = source.to_device(source.splits.labeled.labels) * num_classes + labeled_predictions
        confusion = count_labels(flat_indices, num_classes**2).view(num_classes, num_classes)
        return confusion, count_labels(pool_predictions, num_classes)

    def check_finite(self) -> None:
        """Raise if the loss or a trainable parameter is not finite. This synchronizes with the device."""
        parameters = [parameter for parameter in self.algorithm.parameters() if parameter.requires_grad]
        if not all(
            torch.stack([tensor.isfinite().all() for tensor in (self.algorithm.tally.sums, *parameters)]).tolist()
        ):
            raise SawtkError(
                f"The loss is not finite by step {self.state.step}; any earlier checkpoint is kept. "
                "Lower optim_wrapper.optimizer.lr or set optim_wrapper.clip_grad_norm, in a new --work-dir."
            )

    def run(self) -> None:
        self.setup_stage()
        restore_optimizer(self.algorithm, self.train_step.optimizer, self._resumed_optimizer_state)
        # The first batch may embed the whole pool, so it is loaded while a signal still takes effect immediately.
        self.loader.get_batch(self.state.step)
        with self.stop_request:
            self.runner.call_hook("before_train")
            try:
                while self.epoch < self.max_epochs:
                    self._run_epoch()
                self.stop_request.raise_if_requested()  # A signal during the last save must still reach the caller.
            except Interrupted:
                self.runner.call_hook("before_stop")
                raise
        self.runner.call_hook("after_train")

    def setup_stage(self) -> None:
        """Create the batch loader and the step function of the current stage."""
        algorithm, schedule = self.algorithm, self.stage_schedule
        check_algorithm(algorithm)
        promoted_labels = algorithm.stage_owner.promoted() if algorithm.stage_owner else None
        self.loader = self.source.create_loader(
            derive_seed(self.config.randomness.seed, "stage", schedule.index),
            algorithm.get_views(),
            None if promoted_labels is None else promoted_labels.cpu().numpy(),
        )
        algorithm.train()
        algorithm.stage_length.fill_(schedule.end_step - schedule.start_step)
        self.train_step = self.build_train_step(schedule.end_step - self.state.step)

    def _run_epoch(self) -> None:
        state = self.state
        if state.step == self.epoch * self.iters_per_epoch:
            self.algorithm.tally.reset_epoch()
            self.runner.call_hook("before_train_epoch")
        first_step = state.step
        start_time = time.perf_counter()
        while state.step < (self.epoch + 1) * self.iters_per_epoch:
            self.stop_request.raise_if_requested()
            if state.step == self.stage_schedule.end_step:
                self._start_next_stage()
            self._run_step()
        self.check_finite()
        step_count = state.step - first_step
        seconds_per_step = (time.perf_counter() - start_time) / step_count if step_count else None
        # A signal during `_finish_epoch` rolls the buffers back, and the resumed run repeats that method.
        saved_buffers = {name: buffer.clone() for name, buffer in self.algorithm.named_buffers()}
        try:
            self._finish_epoch(seconds_per_step)
        except Interrupted:
            self.algorithm.load_state_dict(saved_buffers, strict=False)
            raise

    def _run_step(self) -> None:
        step = self.state.step
        batch = self.loader.get_batch(step)
        hook_arguments = {"batch_idx": step % self.iters_per_epoch, "data_batch": batch}
        self.runner.call_hook("before_train_iter", **hook_arguments)
        progress = self.stage_schedule.compute_progress(step)
        seed = derive_seed(self.config.randomness.seed, "step", step, collectives.get_rank())
        self.train_step.set_schedule(progress, self.config.param_scheduler.compute_factor(progress), seed)
        self.train_step(batch)
        self._pool_predictions.clear()
        for balancer in self.algorithm.active_balancers:
            balancer.after_step(self._build_context(step + 1, progress))
        self.runner.call_hook("after_train_iter", **hook_arguments, outputs=None)
        self.state.step += 1

    def _finish_epoch(self, seconds_per_step: float | None) -> None:
        step = self.state.step
        self.pseudo_label_counts = None
        for balancer in self.algorithm.active_balancers:
            balancer.after_epoch(self._build_context(step, self.stage_schedule.compute_progress(step)))
        self.runner.call_hook("after_train_epoch")
        pool_predictions = self._pool_predictions.get(True) or self._pool_predictions.get(False)  # EMA, else live
        record = build_epoch_record(self.algorithm, self.source.pool.labels, pool_predictions, self.pseudo_label_counts)
        record |= {"epoch": self.epoch + 1, "steps": step, "seconds_per_step": seconds_per_step}
        is_evaluation_due = (self.epoch + 1) % self.val_interval == 0 or step == self.max_iters
        if is_evaluation_due and len(self.source.splits.val):
            record |= self._evaluate_model()
        self.state.history.append(record)
        self.runner.call_hook("after_record", record=record)

    def _evaluate_model(self) -> dict[str, Any]:
        self.runner.call_hook("before_val_epoch")
        classifier = self.algorithm.build_classifier()
        metrics = evaluate_split(
            classifier, self.source, self.config.val_evaluator, self.stop_request.raise_if_requested
        )
        for record in self.state.history:
            record.pop("confusion", None)  # Only the latest is kept, since it is large with many classes.
        self.runner.call_hook("after_val_epoch", metrics=metrics)
        return metrics

    def _start_next_stage(self) -> None:
        algorithm, schedule, step = self.algorithm, self.stage_schedule, self.state.step
        algorithm.set_stage(schedule.stages[schedule.index + 1])
        assert algorithm.stage_owner is not None
        algorithm.stage_owner.before_stage(self._build_context(step, schedule.compute_progress(step)))
        schedule.index += 1  # Only now, so that a run interrupted in `before_stage` repeats that call when resumed.
        if schedule.stage.restart:
            algorithm.reset_state(self.build_algorithm(schedule.index))
        elif not schedule.stage.base:
            algorithm.ema.updates.zero_()
        self.runner.logger.info(f"Stage {schedule.stage.name!r} begins at step {step}.")
        self.setup_stage()

    def _build_context(self, completed_steps: int, progress: float) -> LoopContext:
        networks = self.algorithm.network, self.algorithm.ema.network
        return LoopContext(
            completed_steps, self.max_iters, progress, *networks, self.predict_pool, self.count_predictions
        )
