"""What a checkpoint stores under the key `calibration`."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from torch import Tensor

from sawtk.calibration.decision import DecisionRule, Thresholds
from sawtk.calibration.unknown import UnknownDetector
from sawtk.errors import SawtkError, make_unknown_name_error

PriorName = Literal["balanced", "pool", "estimate"]


class HeldOutPredictions(NamedTuple):
    """The calibrated predictions for N labeled images, each from a model that was trained without it.

    Attributes:
        probabilities: `[N, K]`, under a uniform prior.
        unknown_score: `[N]`.
        labels: The true class indices `[N]`. A class may have no image.
        group_ids: `[N]`. Images with the same ID are not independent.
    """

    probabilities: Tensor
    unknown_score: Tensor
    labels: Tensor
    group_ids: Tensor


@dataclass(frozen=True)
class Calibration:
    """Maps a classifier's logits to the balanced logits `scale * logits + bias`, and holds the later steps' state.

    Attributes:
        detector: None gives every image an unknown score of 0.
        pool_prior: The estimated class fractions `[K]` of the run's unlabeled images, if it had any.
        prior: The prior that predictions assume by default, and that `thresholds` are valid for.
        targets: The plain data from which `thresholds` were computed.
        supported_values: For each target, the highest value up to its own that can be promised.
        is_from_val: Whether `held_out` is from `calibrate --val`, whose class mix then has precedence over the pool's.
    """

    scale: float
    bias: Tensor
    held_out: HeldOutPredictions
    detector: UnknownDetector | None = None
    pool_prior: Tensor | None = None
    prior: Literal["balanced", "pool"] = "balanced"
    thresholds: Thresholds | None = None
    targets: dict[str, Any] | None = None
    supported_values: list[float] | None = None
    is_from_val: bool = False

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "held_out": self.held_out._asdict(),
            "detector": self.detector and dict(self.detector.state_dict()),
            "thresholds": self.thresholds and self.thresholds._asdict(),
        }

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any]) -> "Calibration | None":
        """Return the checkpoint's calibration, or None if it has none."""
        if not (entry := checkpoint.get("calibration")):
            return None
        parts = {
            "held_out": HeldOutPredictions(**entry["held_out"]),
            "detector": entry["detector"] and UnknownDetector(**entry["detector"]),
            "thresholds": entry["thresholds"] and Thresholds(**entry["thresholds"]),
        }
        return cls(**entry | parts)


def resolve_prior_name(calibration: Calibration | None, requested_name: str | None) -> PriorName | None:
    """Return the prior that predictions assume. It is None, which means unknown, for a model without calibration."""
    if requested_name is None:
        return calibration.prior if calibration else None
    if requested_name not in get_args(PriorName):
        raise make_unknown_name_error("prior", requested_name, get_args(PriorName))
    if calibration is None:
        raise SawtkError(
            f"prior={requested_name!r} needs calibrated probabilities, but the model has none. "
            "Run sawtk calibrate with --val first, or remove --prior."
        )
    if calibration.thresholds and requested_name != calibration.prior:
        raise SawtkError(
            f"prior is {requested_name!r}, but the model's thresholds hold for {calibration.prior!r}. "
            "Remove --prior, or run sawtk calibrate again."
        )
    if requested_name == "pool" and calibration.pool_prior is None:
        raise SawtkError("prior is 'pool', but the model has no estimate of a pool. Use 'estimate' or 'balanced'.")
    return requested_name  # type: ignore[return-value]


def build_decision_rule(calibration: Calibration | None, prior_name: PriorName | None) -> DecisionRule:
    """Return the rule for a stored prior. For `estimate`, it leaves the probabilities balanced."""
    if calibration is None:
        return DecisionRule()
    return DecisionRule(calibration.pool_prior if prior_name == "pool" else None, calibration.thresholds)
