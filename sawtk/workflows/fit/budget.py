"""The time limit of `fit`, and the plan that makes its decisions repeatable."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sawtk.files.atomic import write_json

Decision = TypeVar("Decision")
FINAL_SHARE = 0.04
"""The fraction of the limit that is kept for saving the model and writing the report."""


class TimeBudget:
    """Tracks the time left, and records each decision that depends on it.

    The records are the plan. A `fit` that finds a plan repeats its decisions, and so selects the same model.

    Args:
        start_time: The value of `time.monotonic` at which the limit began.
    """

    def __init__(self, limit_seconds: float, start_time: float, plan_path: Path) -> None:
        self.limit_seconds = limit_seconds
        self.setup_seconds = time.monotonic() - start_time
        """The time until the search began, which is mostly that of decoding the images."""
        self._deadline = start_time + limit_seconds * (1 - FINAL_SHARE)
        self._plan_path = plan_path
        self._plan: dict[str, Any] = json.loads(plan_path.read_bytes()) if plan_path.exists() else {}

    @property
    def remaining_seconds(self) -> float:
        return self._deadline - time.monotonic()

    def charge(self, seconds: float) -> None:
        """Count work that a cache made unnecessary, so that the state of the cache does not change the search."""
        self._deadline -= seconds

    def decide(self, name: str, compute_decision: Callable[[], Decision]) -> Decision:
        """Return the plan's decision of this `name`. If it has none, compute one, which JSON must be able to store."""
        if name not in self._plan:
            self._plan[name] = compute_decision()
            write_json(self._plan_path, self._plan)
        return self._plan[name]

    def approve(self, name: str, seconds: float) -> bool:
        """Return whether a step of `seconds` fits into the time left."""
        return self.decide(name, lambda: bool(seconds <= self.remaining_seconds))
