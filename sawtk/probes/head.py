"""An affine map from features to logits."""

from typing import NamedTuple

from torch import Tensor, nn


class LinearHead(NamedTuple):
    weight: Tensor
    """`[K, D]`."""
    bias: Tensor
    """`[K]`."""

    def __call__(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.weight, self.bias)

    def compose(self, first: "LinearHead") -> "LinearHead":
        """Return the head that applies `first`, and then this one."""
        return LinearHead(self.weight @ first.weight, self(first.bias))

    def scale(self, factor: float | Tensor) -> "LinearHead":
        return LinearHead(self.weight * factor, self.bias * factor)

    def interpolate(self, other: "LinearHead", fraction: float = 0.5) -> "LinearHead":
        """Return the head whose logits are `1 - fraction` times this one's, plus `fraction` times those of `other`."""
        return LinearHead(self.weight.lerp(other.weight, fraction), self.bias.lerp(other.bias, fraction))
