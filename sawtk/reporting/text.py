"""Results as text, for the log and the terminal."""

import math
from collections.abc import Sequence
from typing import Any

MAX_LISTED_CLASSES = 20
NEAR_DUPLICATES_FILE = "near_duplicates.csv"
SCORE_NAMES = {"bacc": "balanced accuracy", "gm": "geometric mean", "acc": "accuracy"}


def _format_class_values(values: Sequence[float], format_spec: str) -> str:
    """Return all `values`, or their range if there are more than `MAX_LISTED_CLASSES`."""
    if len(values) > MAX_LISTED_CLASSES:
        return f"{min(values):{format_spec}} to {max(values):{format_spec}}"
    return " ".join(f"{value:{format_spec}}" for value in values)


def describe_scores(scores: dict[str, Any]) -> str:
    keys = [key for key in (*SCORE_NAMES, "head", "medium", "tail") if scores.get(key) is not None]
    return ", ".join(f"{SCORE_NAMES.get(key, key)} {scores[key]:.2f}" for key in keys)


def describe_epoch(record: dict[str, Any]) -> str:
    clauses = [describe_scores(record), f"loss {record['loss']:.3f}"]
    if any(record["pseudo_label_counts"]):
        clauses += [
            f"mask rate {record['mask_rate']:.2f}",
            f"pseudo-labels {_format_class_values(record['pseudo_label_counts'], 'd')}",
            f"weights {_format_class_values(record['unlabeled_weights'], '.2f')}",
        ]
    return "; ".join(filter(None, clauses))


def describe_recall(recall: dict[str, float | None], labeled_counts: Sequence[int]) -> str:
    """Return a table of each class's labeled count and recall, limited to the `MAX_LISTED_CLASSES` lowest recalls."""
    rows = [(name, count, value) for (name, value), count in zip(recall.items(), labeled_counts, strict=True)]
    title = "class"
    if len(rows) > MAX_LISTED_CLASSES:
        rows = sorted(rows, key=lambda row: math.inf if row[2] is None else row[2])[:MAX_LISTED_CLASSES]
        title = "worst"
    width = max(len(title), *(len(row[0]) for row in rows))
    lines = [f"  {title:{width}}  labeled  recall"]
    for name, count, value in rows:
        lines.append(f"  {name:{width}}  {count:7}  {'-' if value is None else f'{value:.1f}':>6}")
    return "\n".join(lines)


def describe_protocol(record: dict[str, Any]) -> str:
    evaluation_count = record["headline"]["evaluations"]
    statistic = f"mean of the last {evaluation_count} evaluations" if evaluation_count > 1 else "last evaluation"
    return f"{statistic} on the {record['evaluated_on']} set, EMA weights"


def describe_result(record: dict[str, Any]) -> str:
    return (
        f"Recall in the last evaluation:\n{describe_recall(record['recall'], record['labeled_counts'])}\n"
        f"Result ({describe_protocol(record)}, {record['test_head']} head): {describe_scores(record['headline'])}"
    )


def build_comparison_table(comparison: dict[str, Any]) -> list[list[str]]:
    """Return a header, and then a row per candidate of `fit`."""
    rows = [["backbone", "method", "balanced accuracy", "paired difference", ""]]
    for candidate in comparison["candidates"]:
        score = "{:.1f} ± {:.1f}".format(*candidate["bacc"])
        gain = "{:+.1f} ± {:.1f}".format(*candidate["gain"]) if candidate["gain"] else "baseline"
        rows.append([candidate["backbone"], candidate["method"], score, gain, "kept" if candidate["kept"] else ""])
    return rows


def describe_scoring(comparison: dict[str, Any]) -> str:
    slides = comparison.get("slides")
    if not comparison["scored"] and slides:
        return "Nothing could be held out, so nothing is scored. Annotate each class in a second region or slide."
    if not comparison["scored"]:
        return "Nothing could be held out, so nothing is scored. Label a second image or group of each class."
    line = f"Scored on {comparison['scored_on']} ({comparison['scored']} images); ± is one standard error."
    if slides and slides["classes_in_blocks"]:
        line += (
            " The score is optimistic: only one slide or patient has the class "
            f"{', '.join(map(repr, slides['classes_in_blocks']))}, so spatial blocks of the same slide are trained on "
            "and held out. Annotate each class on a second patient."
        )
    return line


def describe_selection(comparison: dict[str, Any]) -> str:
    return f"Kept {comparison['backbone']}, {comparison['method']}: {comparison['reason']}."


def describe_search(comparison: dict[str, Any]) -> list[str]:
    """Return sentences on the model's cost and on what the search left out. A comparison from 0.1.0 has none."""
    lines = []
    if seconds := comparison.get("seconds_per_image"):
        lines.append(f"The model takes about {seconds:.2g} s per image on the hardware of this fit.")
    if dropped := comparison.get("dropped"):
        lines.append(f"Dropped early, as they added nothing: {'; '.join(dropped)}.")
    sample_size, pool_size = comparison.get("pool_sample", (0, 0))
    if sample_size < pool_size:
        lines.append(
            f"There was time for a random {sample_size} of the {pool_size} unlabeled images. "
            "The pool's counts and the images to label are from that sample."
        )
    if skipped := comparison.get("skipped"):
        lines.append(f"There was no time for {len(skipped)} more candidate(s), of which the first is {skipped[0]}.")
    if skipped or sample_size < pool_size:
        lines.append("A higher --time-limit may give a better model.")
    return lines


def describe_near_duplicates(comparison: dict[str, Any]) -> list[str]:
    """Return one sentence per finding. A comparison from release 0.1.0 has none."""
    if (counts := comparison.get("near_duplicates")) is None:
        return []
    lines = ["Found no near-duplicates."]
    if counts["clusters"]:
        lines = [
            f"Found {counts['clusters']} cluster(s) of near-duplicates, with {counts['labeled']} labeled, "
            f"{counts['val']} validation and {counts['unlabeled']} unlabeled images. Each stays on one side of every "
            f"split; {NEAR_DUPLICATES_FILE} lists them."
        ]
    if counts["label_conflicts"]:
        lines.append(f"In {counts['label_conflicts']} of these clusters the labels differ. Check those labels.")
    if counts["chained"]:
        lines.append(
            f"{counts['chained']} images match across most of a class or across classes, so only almost identical "
            "copies among them count. If they are frames of a few videos, the score is too high: group them by video."
        )
    return lines


def describe_comparison(comparison: dict[str, Any]) -> str:
    rows = build_comparison_table(comparison) if comparison["scored"] else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
    lines = [
        *describe_near_duplicates(comparison),
        describe_scoring(comparison),
        *table,
        describe_selection(comparison),
        *describe_search(comparison),
    ]
    return "\n".join(lines)
