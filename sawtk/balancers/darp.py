"""Distribution Aligning Refinery of Pseudo-labels (Kim et al., 2020)."""

import torch
from torch import Tensor

from sawtk.balancers.base import REPLACES_PSEUDO_LABELS, Balancer, LoopContext
from sawtk.balancers.step import StepContext
from sawtk.errors import SawtkError
from sawtk.options import Count, Fraction, Positive
from sawtk.registry import BALANCERS
from sawtk.stats import normalize, safe_log, scatter_rows
from sawtk.structures import DataInfo


def refine_table(table: Tensor, counts: Tensor, delta: float, alternations: int) -> Tensor:
    """Return the probabilities `[M, K]` nearest to `table`, in entropy-weighted KL, whose columns sum to `counts`.

    Column k is first truncated to its ⌊δ · counts_k⌋ largest entries. The solution has the form
    Q_ik = a_i · A_ik · exp(-v_k · H_i), and the solver alternates between a and v.
    """
    columns = table.T.contiguous()
    top_counts = (delta * counts).long().clamp(1, len(table)).tolist()
    truncated = torch.zeros_like(columns)
    for class_index, count in enumerate(top_counts):
        values, row_indices = columns[class_index].topk(count, sorted=False)
        truncated[class_index, row_indices] = counts[class_index] * normalize(values)
    initial_probs = (truncated + 1e-6) / (truncated + 1e-6).sum(0)
    log_initial_probs = initial_probs.log()
    entropy = -(initial_probs * log_initial_probs).sum(0).clamp(max=-1e-6)
    dual = torch.zeros_like(counts)[:, None]
    for _ in range(alternations):
        log_scaled_probs = log_initial_probs - (log_initial_probs - dual * entropy).logsumexp(0)
        # Newton's method on log Σ_i Q_ik = log counts_k, which is convex in v_k, and nearly linear.
        for _ in range(3):
            logits = log_scaled_probs - dual * entropy
            max_logits = logits.amax(1, keepdim=True)
            exponentials = (logits - max_logits).clamp(min=-60).exp()
            residuals = max_logits + (exponentials.sum(1) / counts).log()[:, None]
            dual += (residuals / (exponentials @ entropy / exponentials.sum(1))[:, None]).clamp(-50, 50)
    return (log_initial_probs - dual * entropy).softmax(0).T


@BALANCERS.register_module()
class DARP(Balancer):
    """Replaces the pseudo-labels with the rows of a table that is refined to match the pool's class counts.

    Args:
        pool_prior: The pool's relative class counts, in class order. The default is the labeled prior.
        start: The fraction of the run after which the table is refined.
        interval: The number of steps between refinements. The default is a quarter of a pass over the pool, and at
            least the paper's 10, so that the solver's cost per step does not grow with the pool.
        delta: The truncation factor δ of `refine_table`.
        alternations: The number of solver iterations.
    """

    claims = (REPLACES_PSEUDO_LABELS,)
    table: Tensor
    """`[M, K]`: the latest probabilities of each pool image."""
    refined: Tensor
    """`[M, K]`: the latest result of `refine_table`, valid if `solved`."""
    solved: Tensor
    pool_counts: Tensor

    def __init__(
        self,
        pool_prior: list | None = None,
        start: Fraction = 0.4,
        interval: Count | None = None,
        delta: Positive = 2.0,
        alternations: Count = 10,
        *,
        info: DataInfo,
    ) -> None:
        super().__init__(info=info)
        prior = info.prior if pool_prior is None else torch.tensor(pool_prior).float()
        if prior.shape != (info.num_classes,) or not (prior > 0).all():
            raise SawtkError(
                f"DARP.pool_prior is {pool_prior!r}, expected {info.num_classes} positive numbers. Give one per class."
            )
        self.start = start
        self.delta = delta
        self.alternations = alternations
        self.interval = interval or max(info.pool_size // info.unlabeled_batch // 4, 10)
        self.register_buffer("pool_counts", normalize(prior) * info.pool_size, persistent=False)
        self.register_buffer("table", info.uniform.repeat(info.pool_size, 1))
        self.register_buffer("refined", self.table.clone())
        self.register_buffer("solved", torch.tensor(False))

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        scatter_rows(self.table, step.indices, logits.softmax(1))
        return torch.where(self.solved, safe_log(self.refined[step.indices]), logits)

    def after_step(self, context: LoopContext) -> None:
        if context.progress >= self.start and context.steps_done % self.interval == 0:
            self.refined.copy_(refine_table(self.table, self.pool_counts, self.delta, self.alternations))
            self.solved.fill_(True)
