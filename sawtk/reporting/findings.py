"""Sentences on the pool's unknown images and on doubtful labels, for the terminal and the report."""

from collections.abc import Sized
from pathlib import Path

from sawtk.inference.pool_summary import PoolSummary


def describe_unknown_images(summary: PoolSummary) -> str:
    image_count = summary.unknown_count + sum(summary.predicted_counts)
    clusters = f", and {len(summary.clusters)} cluster(s) of them may be new classes" if summary.clusters else ""
    return f"{summary.unknown_count} of {image_count} unlabeled images resemble no labeled one{clusters}."


def describe_findings(summary: PoolSummary | None, doubtful_labels: Sized, issues_path: Path | None) -> list[str]:
    lines = [describe_unknown_images(summary)] if summary and summary.unknown_count else []
    if doubtful_labels and issues_path:
        lines.append(f"Check the {len(doubtful_labels)} most doubtful label(s) first; {issues_path} has the ranking.")
    return lines
