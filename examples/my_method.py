"""A custom imbalance method: rarely predicted classes get a lower threshold."""

from sawtk.balancers import Balancer
from sawtk.balancers.base import SETS_MASK
from sawtk.collectives import gather
from sawtk.registry import BALANCERS
from sawtk.stats import confident


@BALANCERS.register_module()
class LenientTail(Balancer):
    claims = (SETS_MASK,)
    needs = ("pool", "mask")

    def __init__(self, low=0.7, high=0.95, *, info):
        super().__init__(info=info)
        self.low = low
        self.high = high
        self.register_buffer("share", info.uniform)

    def select(self, step, targets, mask):
        thresholds = self.low + (self.high - self.low) * self.share / self.share.amax()
        return targets, confident(step.probs, thresholds[step.probs.argmax(1)])

    def observe(self, step):
        self.share.lerp_(gather(step.probs).mean(0), step.rate(0.999))
