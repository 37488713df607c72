"""The class-weighted, soft-target loss that every algorithm and balancer uses."""

from torch import Tensor


def soft_target_loss(
    logits: Tensor,
    targets: Tensor,
    mask: Tensor | None = None,
    *,
    weights: Tensor | None = None,
    offset: Tensor | float = 0.0,
    squared: bool = False,
) -> Tensor:
    """Return the batch mean of `mask * -sum_k weights_k * targets_k * log softmax(logits + offset)_k`.

    The mean includes masked rows, and is not normalized by the sum of `weights`.

    Args:
        logits: `[N, K]`, or `[V, N, K]` for V views with the same targets and mask.
        targets: Probabilities `[N, K]`.
        mask: A real weight per row, `[N]`.
        weights: A weight per class, `[K]`.
        offset: A term added to the logits, `[K]`.
        squared: Use the mean over classes of `weights_k * (softmax_k - targets_k)^2` instead.
    """
    logits = logits + offset
    if squared:
        terms = (logits.softmax(-1) - targets).square() / logits.shape[-1]
    else:
        terms = -targets * logits.log_softmax(-1)
    row_losses = (terms if weights is None else terms * weights).sum(-1)
    return (row_losses if mask is None else row_losses * mask).mean()
