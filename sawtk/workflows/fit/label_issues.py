"""Ranks the labeled images by the doubt in their labels."""

from itertools import islice
from typing import Any

import torch
from torch import Tensor

from sawtk.datasets import Splits
from sawtk.inference.review import ReviewItem, build_review_item

MAX_REVIEWED_COUNT = 24
MIN_REVIEWED_DOUBT = 0.9


def rank_label_issues(splits: Splits, held_out_logits: Tensor) -> list[ReviewItem]:
    """Return the labeled images by descending doubt, which is 1 minus the held-out probability of the label.

    Args:
        held_out_logits: Balanced logits `[N, K]`. An image that was never held out has zeros, and is omitted.
    """
    labels = torch.from_numpy(splits.labeled.labels)
    logits = held_out_logits.cpu().double()
    # A label is judged among the labeled images, so their class distribution is the prior.
    log_probs = (logits + torch.tensor(splits.counts).log()).log_softmax(1)
    label_log_probs = log_probs.gather(1, labels[:, None])[:, 0]
    probabilities, suggestions = (tensor.tolist() for tensor in log_probs.exp().max(1))
    doubts = (-label_log_probs.expm1()).tolist()
    order = label_log_probs.argsort(stable=True)
    return [
        build_review_item(
            splits,
            int(splits.labeled.rows[index]),
            splits.classes[suggestions[index]],
            probabilities[index],
            with_pixels=False,
            current_label=splits.classes[splits.labeled.labels[index]],
            doubt=doubts[index],
        )
        for index in order[logits.any(1)[order]].tolist()
    ]


def summarize_label_issues(items: list[ReviewItem]) -> list[dict[str, Any]]:
    """Return the entries of `comparison.json` for the ranked `items` that the report and the labeling page show."""
    doubtful_items = (
        item for item in items if item.suggestion != item.current_label and (item.doubt or 0) >= MIN_REVIEWED_DOUBT
    )
    fields = ("path", "current_label", "suggestion", "probability", "doubt")
    return [{name: getattr(item, name) for name in fields} for item in islice(doubtful_items, MAX_REVIEWED_COUNT)]
