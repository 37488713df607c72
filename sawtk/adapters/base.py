"""The base class of adapters."""

from torch import nn


class Adapter:
    """The base class of ADAPTERS entries. It refers to modules by name only, since the backbone is copied."""

    lr_scale: float | None = None
    """The value of `backbone_lr_scale="auto"`. None selects the value for full tuning of the backbone."""

    def attach(self, backbone: nn.Module) -> None:
        """Clear `requires_grad` of the constant parameters, and add any new ones, in place.

        The backbone must keep its output and the keys of its state dict.
        """
        raise NotImplementedError

    def merge(self, backbone: nn.Module) -> None:
        """Remove what `attach` added, and keep the output.

        `backbone` is a copy that shares its tensors with the EMA, so replace a parameter instead of writing to it.
        """

    def list_constant_norms(self, backbone: nn.Module) -> list[str]:
        """Return the names of the normalization layers that stay in eval mode: by default, all with statistics."""
        return [name for name, module in backbone.named_modules() if getattr(module, "running_var", None) is not None]
