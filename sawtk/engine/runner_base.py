"""Adapts MMEngine's runner, so that it supplies only hooks, logging and visualizers."""

import dataclasses
import logging
import time
import uuid
from collections.abc import Mapping
from typing import Any

from mmengine.logging import MessageHub, MMLogger
from mmengine.runner import Priority, Runner
from mmengine.visualization import Visualizer
from torch import nn

from sawtk import collectives
from sawtk.config.schema import RunConfig
from sawtk.errors import make_unknown_name_error
from sawtk.registry import HOOKS


def split_hook_priority(hook_config: Any) -> tuple[Any, str | int | None]:
    """Return the hook's config without its `priority` key, and that key's value."""
    if not isinstance(hook_config, Mapping):
        return hook_config, None
    priority = hook_config.get("priority")
    if isinstance(priority, str) and priority.upper() not in Priority.__members__:
        raise make_unknown_name_error("hook priority", priority, Priority.__members__)
    return {key: value for key, value in hook_config.items() if key != "priority"}, priority


class RunnerBase(Runner):
    """Overrides the methods that MMEngine's constructor calls. `model` is never wrapped in DDP."""

    def __init__(self, config: RunConfig, model: nn.Module) -> None:
        values = config.to_dict()
        super().__init__(
            model=model,
            work_dir=config.work_dir,
            launcher="pytorch" if collectives.get_world_size() > 1 else "none",
            log_level=config.log_level,
            visualizer={"type": "Visualizer", **values["visualizer"]} if config.visualizer else None,
            default_scope=None,
            randomness=dataclasses.asdict(config.randomness),
            experiment_name=uuid.uuid4().hex,  # MMEngine shares loggers between runners of one name.
        )
        self.config = config
        for hook_config in config.hook_configs:
            options, priority = split_hook_priority(hook_config)
            self.register_hook(HOOKS.build(options), priority)

    def release_resources(self) -> None:
        """Close the visualizer and the log file, which MMEngine would keep until the process exits."""
        self.visualizer.close()
        for handler in self.logger.handlers:
            if isinstance(handler, logging.FileHandler):
                handler.close()
        for manager in (Visualizer, MessageHub, MMLogger):
            manager._instance_dict.pop(self.experiment_name, None)

    def setup_env(self, env_cfg: dict) -> None:
        """Only read the rank: `setup_process` has run already, and MMEngine would force the `fork` start method."""
        self._rank = collectives.get_rank()
        self._world_size = collectives.get_world_size()
        self._timestamp = collectives.broadcast_object(time.strftime("%Y%m%d_%H%M%S"))

    def register_hooks(self, *_: Any) -> None:  # type: ignore[override]
        """Register none of MMEngine's default hooks, and suppress the table of hooks that its constructor logs next."""
        self.logger.setLevel(logging.WARNING)

    def dump_config(self) -> None:
        """End the suppression that `register_hooks` began. `CheckpointHook` writes the config."""
        self.logger.setLevel(logging.NOTSET)

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:  # type: ignore[override]
        return model

    def _log_env(self, env_cfg: dict) -> None:
        """Skip MMEngine's environment report, which takes a second."""
