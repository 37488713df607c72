"""Distribution-Aware Semantics-Oriented pseudo-labels (Oh et al., 2022)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from sawtk.balancers.base import Balancer, LoopContext
from sawtk.balancers.step import StepContext
from sawtk.collectives import gather
from sawtk.losses.soft_target import soft_target_loss
from sawtk.options import Count, Fraction, NonNegative, Positive
from sawtk.registry import BALANCERS
from sawtk.stats import one_hot, safe_log, to_hard_labels
from sawtk.structures import STRONG, DataInfo, View


@BALANCERS.register_module()
class DASO(Balancer):
    """Blends p with s, the similarity to class prototypes, with more weight on s for frequent pseudo-labels.

    p' = (1 - u) p + u s, with u = (h / max h)^(1 / blend_temperature) for the class of p and h the
    pseudo-label counts of the last `interval` steps. The strong view's similarities are trained towards s.

    Args:
        blend_temperature: The paper uses 1.5 for CIFAR-10 with matching priors, and otherwise 0.3.
        temperature: The softmax temperature of the cosine similarities.
        alignment_weight: The weight of the loss on the strong view's similarities.
        queue: The queue length. A prototype is the mean of its class's latest `queue` EMA features.
        interval: The number of steps between updates of u.
        start: The fraction of the run after which the blending and the loss are enabled.
    """

    features: Tensor
    """`[K, queue_length, D]`: a ring buffer of labeled EMA features per class."""
    seen: Tensor
    """`[K]`: the number of features enqueued so far."""
    blend: Tensor
    """`[K]`: the blend weights u."""
    pseudo_counts: Tensor

    def __init__(
        self,
        blend_temperature: Positive = 1.5,
        temperature: Positive = 0.05,
        alignment_weight: NonNegative = 1.0,
        queue: Count = 256,
        interval: Count = 100,
        start: Fraction = 0.02,
        *,
        info: DataInfo,
    ) -> None:
        super().__init__(info=info)
        self.blend_temperature = blend_temperature
        self.temperature = temperature
        self.alignment_weight = alignment_weight
        self.interval = interval
        self.start = start
        self.queue_length = max(queue, info.labeled_batch)  # Each image of a batch needs its own slot.
        self.register_buffer("seen", torch.zeros(info.num_classes, dtype=torch.long))
        self.register_buffer("blend", torch.zeros(info.num_classes))
        self.register_buffer("pseudo_counts", torch.zeros(info.num_classes))

    def init_feature_buffers(self, num_features: int) -> None:
        self.register_buffer("features", torch.zeros(self.info.num_classes, self.queue_length, num_features))

    def views(self) -> dict[str, View]:
        return {"strong": STRONG}

    def compute_similarity(self, features: Tensor) -> Tensor:
        """Return the logits `[..., K]`: the cosines between `features` and the prototypes, over `temperature`."""
        return F.normalize(features, dim=-1) @ F.normalize(self.features.sum(1)).T / self.temperature

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        probs = logits.softmax(1)
        semantic_probs = self.compute_similarity(step.weak_features).softmax(1)
        blend_weights = (self.blend * (self.seen > 0).all())[probs.argmax(1), None] * (step.progress >= self.start)
        return safe_log(probs.lerp(semantic_probs, blend_weights))

    def extra_loss(self, step: StepContext) -> Tensor:
        strong_logits = self.compute_similarity(torch.stack(step.compute_features(*step.consistency_views)))
        loss = soft_target_loss(strong_logits, self.compute_similarity(step.weak_features).softmax(1))
        return self.alignment_weight * loss * ((step.progress >= self.start) & (self.seen > 0).all())

    def observe(self, step: StepContext) -> None:
        labels = gather(step.labels)
        one_hot_labels = one_hot(labels, self.info.num_classes).long()
        slots = (self.seen + one_hot_labels.cumsum(0) - 1).gather(1, labels[:, None])[:, 0] % self.queue_length
        self.features[labels, slots] = gather(step.teacher.encoder(step.batch["labeled"]))
        self.seen += one_hot_labels.sum(0)
        self.pseudo_counts += gather(to_hard_labels(step.probs) * step.mask[:, None]).sum(0)

    def after_step(self, context: LoopContext) -> None:
        if context.steps_done % self.interval == 0:
            relative_counts = self.pseudo_counts / self.pseudo_counts.amax().clamp(min=1e-6)
            self.blend.copy_(relative_counts ** (1 / self.blend_temperature))
            self.pseudo_counts.zero_()
