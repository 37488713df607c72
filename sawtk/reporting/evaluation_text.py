"""The sentences about an evaluation's `metrics.json` that the console and the report share."""

from collections.abc import Mapping, Sequence
from typing import Any

from sawtk.evaluation.intervals import MIN_GROUPS
from sawtk.reporting.text import SCORE_NAMES

Metrics = Mapping[str, Any]

METRIC_NAMES = SCORE_NAMES | {"ece": "expected calibration error"}
_REASON_DESCRIPTIONS = {
    "training": "used in training with a label",
    "training_group": "in the group of a labeled training image",
    "training_unlabeled": "used in training without a label",
    "duplicate": "identical to another",
    "no_label": "without a label",
    "unreadable": "unreadable",
    "skipped": "skipped while listing the sources",
}
_SLIDE_REASON_DESCRIPTIONS = _REASON_DESCRIPTIONS | {
    "training_group": "with the patient or the name of a labeled training slide",
    "no_label": "without an annotated region",
}
_PRIOR_DESCRIPTIONS = {
    "balanced": "The probabilities assume that all classes are equally frequent.",
    "pool": "The probabilities assume the class frequencies estimated for the unlabeled training images.",
    "estimate": "The probabilities assume the class frequencies estimated from these images.",
    None: "The model is not calibrated: its probabilities assume the class prior that its training gave it, "
    "and its unknown score is always 0.",
}


def format_score(value: float | None, interval: Sequence[float] | None = None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.1f}" + (f" ({interval[0]:.1f} to {interval[1]:.1f})" if interval else "")


def get_sample_noun(metrics: Metrics) -> str:
    return "tile" if "slides" in metrics else "image"


def summarize_evaluation(metrics: Metrics) -> list[str]:
    """Return the lines that the command prints."""
    intervals = metrics["intervals"] or {}
    return [
        *(f"{title}: {format_score(metrics[key], intervals.get(key))}" for key, title in METRIC_NAMES.items()),
        *describe_protocol(metrics),
        *summarize_areas(metrics),
        *describe_unknown_classes(metrics),
        *describe_comparison(metrics),
        *(f"Warning: {warning}" for warning in metrics["warnings"]),
    ]


def summarize_areas(metrics: Metrics) -> list[str]:
    """Return each class's IoU and Dice, followed by `describe_areas`."""
    if "area" not in metrics:
        return []
    lines = [
        f"{name}: IoU {format_score(scores['iou'], scores['iou_interval'])}, "
        f"Dice {format_score(scores['dice'], scores['dice_interval'])}"
        for name, scores in metrics["area"]["per_class"].items()
    ]
    return lines + describe_areas(metrics)


def describe_areas(metrics: Metrics) -> list[str]:
    area = metrics["area"]
    sentences = [
        f"The mean IoU is {format_score(area['mean_iou'])} and the mean Dice is {format_score(area['mean_dice'])}, "
        f"within the annotated area of {len(metrics['slides'])} slide(s)."
    ]
    if comparison := metrics["comparison"]:
        sentences.append(f"The mean IoU of {comparison['model']} is {format_score(comparison['area']['mean_iou'])}.")
    if round(area["unclassified"], 1):
        sentences.append(
            f"{area['unclassified']:.1f}% of that area has no class in the map, because tissue detection missed it or "
            "no readable tile covers it. It counts as an error in IoU and Dice. The tile scores include the tiles that "
            "detection missed."
        )
    return sentences


def describe_left_out(counts: Mapping[str, int], counts_slides: bool = False) -> str:
    descriptions = _SLIDE_REASON_DESCRIPTIONS if counts_slides else _REASON_DESCRIPTIONS
    parts = [f"{counts[reason]} {text}" for reason, text in descriptions.items() if reason in counts]
    return f"{'Slides left out' if counts_slides else 'Left out'}: {', '.join(parts)}."


def describe_protocol(metrics: Metrics) -> list[str]:
    """Return sentences on what was scored and how."""
    class_count = sum(scores["count"] > 0 for scores in metrics["per_class"].values())
    noun = get_sample_noun(metrics)
    unit = "groups" if metrics["group_count"] < metrics["image_count"] else "images"
    if "slides" in metrics:
        unit = "patients" if any(slide["patient"] for slide in metrics["slides"]) else "slides"
    sentences = [
        f"In percent, on {metrics['image_count']} {noun}(s) of {class_count} of the model's "
        f"{len(metrics['classes'])} classes.",
        f"The intervals are 95% bootstrap intervals over {metrics['group_count']} {unit}."
        if metrics["intervals"]
        else f"There are too few {unit} for intervals: {metrics['group_count']}, and they need {MIN_GROUPS}.",
        _PRIOR_DESCRIPTIONS[metrics["prior"]],
    ]
    if (abstention := metrics["abstention"])["count"]:
        sentences.append(
            f"The model abstained on {abstention['count']} {noun}(s), or {abstention['rate']:.1f}%. They count as "
            "errors in the accuracies and recalls. The accuracy of the given labels is "
            f"{format_score(abstention['acc_of_given_labels'])}."
        )
    if metrics["left_out"]:
        sentences.append(describe_left_out(metrics["left_out"], "slides" in metrics))
    for model in filter(None, (metrics, metrics["comparison"])):
        sentences += _describe_overlap(model["model"], model["overlap"], "slide" if "slides" in metrics else "image")
    return sentences + metrics["notes"]


def describe_unknown_classes(metrics: Metrics) -> list[str]:
    if not (unknown := metrics["unknown"]):
        return []
    noun = get_sample_noun(metrics)
    return [
        f"{sum(unknown['counts'].values())} {noun}(s) are of {len(unknown['counts'])} class(es) that the model lacks, "
        f"and are not in the other {'tile ' * (noun == 'tile')}scores.",
        f"The model flagged {unknown['flagged']:.1f}% of them as unknown, and {unknown['known_flagged']:.1f}% of the "
        f"known {noun}s. The AUROC of known against unknown is {unknown['auroc_confidence']:.1f} from the confidence, "
        f"and {unknown['auroc_unknown_score']:.1f} from the unknown score (50 is chance).",
    ]


def describe_comparison(metrics: Metrics) -> list[str]:
    """Return the verdict on balanced accuracy, and the images that it is based on."""
    if not (comparison := metrics["comparison"]):
        return []
    bacc = comparison["bacc"]
    noun = get_sample_noun(metrics)
    if bacc["interval"] is None:
        verdict = (
            f"There are too few groups or {'slides' if noun == 'tile' else 'images'} to tell a difference from noise"
        )
    elif bacc["beyond_noise"]:
        verdict = f"{(metrics if bacc['difference'] > 0 else comparison)['model']} is better, beyond noise"
    else:
        verdict = "The difference is within noise"
    return [
        f"{verdict}: the balanced accuracy is {bacc['model']:.1f} for {metrics['model']} and {bacc['other']:.1f} for "
        f"{comparison['model']}, a difference of {format_score(bacc['difference'], bacc['interval'])}.",
        f"The comparison is paired, on {comparison['image_count']} {noun}(s) of {comparison['class_count']} class(es) "
        f"that both models have. Only the first is correct on {comparison['only_model_correct']}, and only the second "
        f"on {comparison['only_other_correct']}. An abstention counts as an error.",
    ]


def _describe_overlap(model_name: str, overlap: Metrics, noun: str) -> list[str]:
    sentences = []
    if overlap["checked_with"] == "files":
        sentences.append(f"The training images of {model_name} were taken from the files that its config names now.")
    if overlap["unlabeled"]:
        sentences.append(f"{model_name} was trained on {overlap['unlabeled']} scored {noun}(s) without their labels.")
    if overlap["val"]:
        sentences.append(
            f"{overlap['val']} scored {noun}(s) were validation {noun}s of {model_name}. If they were used to select "
            "or calibrate it, the scores are optimistic."
        )
    return sentences
