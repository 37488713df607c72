"""Describes a model's class prior, its operating point and that point's cost, as sentences."""

from collections.abc import Sequence

import numpy as np

from sawtk.calibration.bounds import CONFIDENCE_LEVEL
from sawtk.calibration.operating_points import OperatingPointSummary, summarize_operating_point
from sawtk.calibration.state import Calibration
from sawtk.calibration.targets import TargetResult

_MAX_LISTED_CLASSES = 5
_PRIOR_DESCRIPTIONS = {
    "balanced": "that all classes are equally frequent",
    "pool": "the estimated class fractions of the run's unlabeled images",
    "estimate": "the class fractions that were estimated from these images",
}
_CLASS_MIX_DESCRIPTIONS = {
    "val": "the class mix of the --val images",
    "pool": "the estimated class mix of the run's unlabeled images",
    "held_out": "the class mix of the held-out images",
}


def describe_prior(prior_name: str | None) -> str:
    """Return a sentence on the prior. None stands for a model without calibration."""
    if prior_name is None:
        return "The probabilities are not calibrated, so their class prior is unknown. See sawtk calibrate --val."
    return f"The probabilities assume {_PRIOR_DESCRIPTIONS[prior_name]} (prior: {prior_name})."


def format_rate(rate: float) -> str:
    return "-" if np.isnan(rate) else f"{rate:.1%}"


def describe_operating_point(calibration: Calibration, classes: Sequence[str]) -> list[str]:
    """Return lines on the prior, on each target and whether it is promised, and on the cost."""
    summary = summarize_operating_point(calibration, classes)
    lines = [describe_prior(calibration.prior)]
    if summary.results:
        lines += [_describe_result(result, classes) for result in summary.results]
        lines += _describe_cost(summary, classes)
    else:
        lines.append(
            f"No operating point is set: every image gets its most probable class, and "
            f"{format_rate(summary.rates.precision)} of the labels are correct. "
            "Set one with sawtk calibrate and --min-recall or --min-precision."
        )
    image_count = summary.class_counts.sum()
    groups = f" in {summary.group_count} groups" if summary.group_count < image_count else ""
    lines.append(
        f"Measured on {image_count} held-out images{groups}. "
        f"Precision, abstentions and false alarms assume {_CLASS_MIX_DESCRIPTIONS[summary.class_mix]}."
    )
    if absent_names := [repr(classes[index]) for index in np.flatnonzero(summary.class_counts == 0).tolist()]:
        lines.append(f"No figure or promise covers the classes without held-out images: {_join(absent_names)}.")
    return lines


def _describe_result(result: TargetResult, classes: Sequence[str]) -> str:
    target = result.target
    heading = f"Target: {target.format_name(classes)} at least {100 * target.value:g}%."
    measurement = f"It is {format_rate(result.measured_value)} on the held-out images"
    if result.is_promised:
        return f"{heading} {measurement}, and is promised for new images with {CONFIDENCE_LEVEL:.0%} confidence."
    images = "held-out images of the class" if target.metric == "recall" else "held-out images"
    supported = f"At most {result.supported_value:.0%}" if result.supported_value else "No value"
    remedy = (
        f"About {result.required_count} would suffice at that {target.metric}; pass them in --val."
        if result.required_count
        else f"More images would not suffice at that {target.metric}; lower the target."
    )
    return (
        f"{heading} {measurement}, but is NOT promised for new images: too few images. {supported} can be promised "
        f"with {CONFIDENCE_LEVEL:.0%} confidence from {result.image_count} {images}. {remedy}"
    )


def _describe_cost(summary: OperatingPointSummary, classes: Sequence[str]) -> list[str]:
    rates, baseline = summary.rates, summary.baseline

    def format_change(rate: float, baseline_rate: float) -> str:
        return f"{format_rate(rate)} ({format_rate(baseline_rate)} without thresholds)"

    lines = [
        f"Cost: the model abstains on {format_rate(rates.abstention_rate)} of the images. "
        f"The precision of all given labels is {format_change(rates.precision, baseline.precision)}."
    ]
    for metric, index, _ in (result.target for result in summary.results):
        if metric == "recall" and index is not None:
            lines.append(
                f"Cost: the false alarm rate of {classes[index]!r} is "
                f"{format_change(rates.false_alarm_rate[index], baseline.false_alarm_rate[index])}, and its precision "
                f"is {format_change(rates.class_precision[index], baseline.class_precision[index])}."
            )
    losses = np.nan_to_num(baseline.recall - rates.recall)
    changes = [
        f"{classes[index]!r} from {format_rate(baseline.recall[index])} to {format_rate(rates.recall[index])}"
        for index in np.argsort(-losses, kind="stable")
        if losses[index] > 0
    ]
    return [*lines, f"Cost: recall falls for {_join(changes)}." if changes else "No class loses recall."]


def _join(items: Sequence[str]) -> str:
    omitted_count = len(items) - _MAX_LISTED_CLASSES
    return ", ".join(items[:_MAX_LISTED_CLASSES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
