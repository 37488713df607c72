"""Assigns the steps of a run to its stages."""

import itertools
from collections.abc import Sequence

from sawtk.balancers import Stage
from sawtk.errors import SawtkError


class StageSchedule:
    """The step at which each stage starts. Each stage has at least one step, unless it is the only one.

    Args:
        start_steps: The first step of each stage that has started. These stay fixed when a resumed run changes length.
        step: The next step of the run. No later stage starts before it.
    """

    def __init__(
        self, stages: Sequence[Stage], total_steps: int, start_steps: Sequence[int] = (0,), step: int = 0
    ) -> None:
        self.stages = stages
        self.index = len(start_steps) - 1
        cumulative_fractions = [0, *itertools.accumulate(stage.share for stage in stages)]
        self.bounds = list(start_steps)
        """The first step of each stage, then `total_steps`."""
        for index in range(len(start_steps), len(stages)):
            planned_step = round(total_steps * cumulative_fractions[index] / cumulative_fractions[-1])
            latest_step = total_steps - (len(stages) - index)
            self.bounds.append(max(min(planned_step, latest_step), step, self.bounds[-1] + 1))
        self.bounds.append(total_steps)
        if (total_steps or len(stages) > 1) and any(start >= end for start, end in itertools.pairwise(self.bounds)):
            raise SawtkError(
                f"The run has {total_steps} steps, too few for {len(stages)} stages. Raise train_cfg.max_epochs."
            )

    @property
    def start_steps(self) -> list[int]:
        """The first step of each stage up to the current one."""
        return self.bounds[: self.index + 1]

    @property
    def stage(self) -> Stage:
        return self.stages[self.index]

    @property
    def start_step(self) -> int:
        return self.bounds[self.index]

    @property
    def end_step(self) -> int:
        """One past the last step of the current stage."""
        return self.bounds[self.index + 1]

    def compute_progress(self, step: int) -> float:
        """Map `step` linearly onto the current stage's `span`, the range of progress that schedules follow."""
        start_progress, end_progress = self.stage.span
        stage_length = max(self.end_step - self.start_step, 1)
        return start_progress + (end_progress - start_progress) * (step - self.start_step) / stage_length
