"""The model that is evaluated and deployed."""

from torch import Tensor, nn

from sawtk.models.encoder import Encoder


class Classifier(nn.Module):
    """An encoder and one linear head: `weight` `[K, D]`, and `bias` `[K]`, which includes any test-time offset."""

    weight: Tensor
    bias: Tensor

    def __init__(self, encoder: Encoder, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("weight", weight.detach())
        self.register_buffer("bias", bias.detach())

    def forward(self, inputs: Tensor) -> Tensor:
        return nn.functional.linear(self.encoder(inputs), self.weight, self.bias)
