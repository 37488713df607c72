"""Assembles a run from its config, and saves and restores it."""

import copy
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from sawtk import __version__, collectives
from sawtk.algorithms import Algorithm
from sawtk.calibration.state import Calibration
from sawtk.checkpoints.format import load_weights, write_checkpoint
from sawtk.checkpoints.packing import pack_classifier
from sawtk.checkpoints.provenance import get_git_commit
from sawtk.checkpoints.record import summarize_history
from sawtk.checkpoints.training_images import pack_training_images
from sawtk.checkpoints.work_dir import report_excluded_files
from sawtk.config.schema import RunConfig
from sawtk.config.signature_defaults import complete_config
from sawtk.datasets import Source
from sawtk.engine.cuda_graph import CapturedStep, CudaGraphBackend
from sawtk.engine.initial_weights import load_initial_weights, restore_feature_normalization
from sawtk.engine.interface_checks import check_metrics
from sawtk.engine.loop import TrainLoop
from sawtk.engine.runner_base import RunnerBase
from sawtk.engine.train_step import TrainStep
from sawtk.engine.visualization import initialize_backends
from sawtk.errors import SawtkError
from sawtk.inference.pool_summary import PoolSummary
from sawtk.models import Encoder
from sawtk.randomness import derive_seed
from sawtk.registry import ALGORITHMS
from sawtk.runtime.compilation import MIN_STEPS_TO_COMPILE, compile_for_training
from sawtk.runtime.device import DeviceConfig
from sawtk.runtime.preparation import prepare_model


class Runner(RunnerBase):
    """One run. `model` is the algorithm, and `train_loop` holds the step and the history.

    Args:
        config: The result of `load_run_config`.
        encoder: Replaces the config's backbone in the first stage, so that resuming needs no initial weights.
    """

    model: Algorithm
    train_loop: TrainLoop

    def __init__(
        self, config: RunConfig, device_config: DeviceConfig, source: Source, encoder: Encoder | None = None
    ) -> None:
        self.config = config
        self.device_config = device_config
        self.source = source
        self.info = source.info
        self.stored_config, self.default_keys = complete_config(config.to_dict())
        with collectives.run_rank_zero_first():
            algorithm = self.build_algorithm(stage_index=0, encoder=encoder)
        super().__init__(config, prepare_model(algorithm, device_config))
        self.cfg = Config(copy.deepcopy(self.stored_config))  # Read by custom hooks and the visualizer's back ends.
        self.calibration: Calibration | None = None
        """That of the finished model. A checkpoint stores it."""
        self.pool_summary: PoolSummary | None = None
        """That of the finished model, if a hook has computed it before `ReportHook`."""
        self._train_loop = TrainLoop(self, source, self.build_algorithm, self.build_train_step)

    def build_algorithm(self, stage_index: int, encoder: Encoder | None = None) -> Algorithm:
        # The seed depends on the spelling of this string, so it must not change.
        torch.manual_seed(derive_seed(self.config.randomness.seed, "initialisation", stage_index))
        encoder = self.source.encoder if self.source.uses_cached_features else encoder
        return ALGORITHMS.build(self.config.model, info=self.info, encoder=encoder)

    def build_train_step(self, remaining_steps: int) -> TrainStep:
        """Return the step function for a stage with `remaining_steps` steps left."""
        options = self.config.optim_wrapper
        if self.device_config.device.type != "cuda" or not self.device_config.fast:
            return TrainStep(self.model, options)
        if remaining_steps >= MIN_STEPS_TO_COMPILE and self.info.has_pixels:
            compile_for_training(self.model.network.encoder, self.logger)
        if self.world_size > 1:
            self.logger.info("The step runs without a CUDA graph, as there are several processes.")
            return TrainStep(self.model, options)
        return CapturedStep(self.model, options, CudaGraphBackend(), self.logger)

    def train(self, checkpoint: dict[str, Any] | None = None) -> Algorithm:
        """Train to the last epoch, from step 0 or from a `checkpoint` of the same config."""
        try:
            self._log_setup()
            self.resumed = checkpoint is not None
            if checkpoint is None:
                self._initialize_new_run()
            else:
                self._resume_from(checkpoint)
            if self.rank == 0:
                report_excluded_files(Path(self.work_dir), self.source.splits.left_out, self.logger.warning)
                for note in self.source.splits.notes:
                    self.logger.info(note)
            self.call_hook("before_run")
            check_metrics(self.config.val_evaluator, self.info)
            initialize_backends(self)
            self.train_loop.run()
            self.call_hook("after_run")
        finally:
            self.release_resources()
        return self.model

    def build_run_record(self) -> dict[str, Any]:
        """Return the contents of `metrics.json`."""
        return summarize_history(self.train_loop.state.history, self.config.train_cfg.average_last) | {
            "finished": self.epoch == self.max_epochs,
            "classes": list(self.info.classes),
            "labeled_counts": list(self.info.labeled_counts),
            "labeled_weights": self.model.labeled_weights.tolist(),
            "evaluated_on": self.source.splits.val_name,
            "test_head": self.model.test_head,
            "hardware": str(self.device_config),
            "sawtk": __version__,
            "commit": get_git_commit(),
            "config": self.stored_config,
        }

    def save_checkpoint(self, path: Path) -> None:  # type: ignore[override]
        self.train_loop.check_finite()
        if self.rank == 0:
            checkpoint = {
                "sawtk": __version__,
                "classes": list(self.info.classes),
                **pack_classifier(self.model.build_classifier(), self.source.splits),
                "config": self.stored_config,
                "default_keys": self.default_keys,
                "data_digest": self.source.digest,
                **pack_training_images(self.source, self.stored_config),
                "algorithm": self.model.state_dict(),
                "loop": self.train_loop.state_dict(),
            }
            if self.calibration:
                checkpoint["calibration"] = self.calibration.to_dict()
            self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
            write_checkpoint(path, checkpoint)

    def _initialize_new_run(self) -> None:
        self.model.network.encoder.check_cropping()
        if self.config.resume:
            self.logger.info(f"There is nothing to resume in {self.work_dir}, so the run starts at step 0.")
        if self.config.load_from:
            load_initial_weights(self.model, self.config.load_from)

    def _resume_from(self, checkpoint: dict[str, Any]) -> None:
        step = checkpoint["loop"]["steps"]
        if checkpoint["data_digest"] != self.source.digest:
            raise SawtkError(
                f"The images or labels differ from the checkpoint's: their digest is {self.source.digest}, "
                f"expected {checkpoint['data_digest']}. Restore them, or use a new --work-dir. "
                "To continue a run of sawtk fit, which may leave out further images, repeat that command."
            )
        if step > self.max_iters:
            raise SawtkError(
                f"The checkpoint is at step {step}, but the run has {self.max_iters} steps. Raise train_cfg.max_epochs."
            )
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.model, checkpoint["algorithm"], "the checkpoint")
        restore_feature_normalization(self.model, checkpoint)
        self.train_loop.load_state_dict(checkpoint["loop"])
        if step == self.max_iters:
            self.calibration = Calibration.from_checkpoint(checkpoint)
        elif checkpoint.get("calibration"):
            self.logger.warning(
                "Further steps discard the model's calibration, unknown score and thresholds. "
                "Afterward, run sawtk calibrate with --val."
            )
        self.default_keys += [path for path in checkpoint["default_keys"] if path not in self.default_keys]
        self.logger.info(f"Resuming at step {step} of {self.max_iters}.")
        stored_epochs = checkpoint["config"]["train_cfg"]["max_epochs"]
        if stored_epochs != self.max_epochs:
            self.logger.info(
                f"The run had {stored_epochs} epochs and now has {self.max_epochs}; "
                "its schedules follow the new length."
            )
            if self.train_loop.stage_schedule.index > 0:
                self.logger.warning(
                    f"Finished stages are not extended: the run continues in {self.model.stage.name!r}."
                )

    def _log_setup(self) -> None:
        counts = self.info.labeled_counts
        method_names = [type(module).__name__ for module in (self.model, *self.model.balancers.values())]
        self.logger.info(f"{' + '.join(method_names)} on {self.device_config}; work directory {self.work_dir}")
        self.logger.info(
            f"{sum(counts)} labeled images ({max(counts)} to {min(counts)} in each of {len(counts)} classes), "
            f"a pool of {self.info.pool_size}; "
            f"global batch {self.info.labeled_batch} labeled + {self.info.unlabeled_batch} unlabeled"
        )
