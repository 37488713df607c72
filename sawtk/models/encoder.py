"""A backbone with its input normalization and precision."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from sawtk.adapters import Adapter
from sawtk.backbones.image_sizes import check_image_size, record_remainders
from sawtk.backbones.precomputed import Precomputed
from sawtk.errors import SawtkError, summarize_error
from sawtk.registry import BACKBONES


@contextlib.contextmanager
def use_eval_mode(module: nn.Module) -> Iterator[None]:
    """Run a module in eval mode and without gradient, then restore its mode."""
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        module.train(was_training)


@dataclass(frozen=True)
class EncoderFlags:
    """The training behavior of an encoder. The defaults train the whole backbone."""

    requires_grad: bool = True
    """If False, no parameter of the backbone gets a gradient."""
    always_eval: bool = False
    """Ignore `train()`: BatchNorm's statistics are constant, and dropout is disabled."""
    normalize_features: bool = False
    """Scale the features to unit L2 norm, so that the same hyperparameters of the head suit every backbone."""
    shared_with_ema: bool = False
    """The EMA network refers to this encoder instead of a copy. The encoder's state must be constant."""
    zero_init_heads: bool = False
    """Initialize classification heads to zero, since few labels do not override a random initialization."""

    def __post_init__(self) -> None:
        if self.shared_with_ema and (self.requires_grad or not self.always_eval):
            raise ValueError(f"shared_with_ema needs requires_grad=False and always_eval=True, but got {self}.")

    @classmethod
    def from_frozen(cls, frozen: bool) -> "EncoderFlags":
        """Return the flags for the config's `model.frozen`."""
        return cls(
            requires_grad=not frozen,
            always_eval=frozen,
            normalize_features=frozen,
            shared_with_ema=frozen,
            zero_init_heads=frozen,
        )


class Encoder(nn.Module):
    """Maps RGB pixels `[N, H, W, 3]`, from 0 to 255, to float32 features `[N, D]`.

    An input `[N, D]` holds this encoder's cached features, and is only converted to float32.

    Args:
        backbone: The config of a BACKBONES entry. Its `normalization` attribute, if any, replaces `mean` and `std`.
        image_size: The side of an input image. It is 0 for a `Precomputed` backbone.
        mean: The mean of each channel, on a scale from 0 to 1.
        std: The standard deviation of each channel, on the same scale.
        frozen: The config's `model.frozen`, which sets all flags.
        flags: Replaces the flags that `frozen` implies.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        backbone: dict,
        image_size: int,
        mean: Sequence[float],
        std: Sequence[float],
        frozen: bool = False,
        *,
        flags: EncoderFlags | None = None,
    ) -> None:
        super().__init__()
        self.image_size = image_size
        self.flags = flags or EncoderFlags.from_frozen(frozen)
        self.backbone = BACKBONES.build(backbone, image_size=image_size)
        self.backbone_config = backbone | getattr(self.backbone, "resolved_options", {})
        self.low_precision = False
        self.adapter: Adapter | None = None
        self._adapter_keys: set[str] = set()
        self._constant_norm_names: list[str] = []
        mean, std = getattr(self.backbone, "normalization", (mean, std))
        self.register_buffer("mean", 255 * torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("std", 255 * torch.tensor(std, dtype=torch.float32))
        if not self.flags.requires_grad:
            self.requires_grad_(False)
        if self.flags.always_eval:
            super().train(False)
        with record_remainders(self.backbone) as remainders:
            self.num_features = self._infer_num_features()
        self._crops_images = remainders.in_stem

    @property
    def frozen(self) -> bool:
        return not self.flags.requires_grad

    @property
    def block_sizes(self) -> list[int]:
        """The widths of the parts of the features. The first is the output of the (first) backbone."""
        return getattr(self.backbone, "block_sizes", [self.num_features])

    @property
    def takes_images(self) -> bool:
        """False if the model's inputs are a user's features, to which the caller applies `backbone` first."""
        return not isinstance(self.backbone, Precomputed)

    @property
    def normalize_features(self) -> bool:
        """The flag of that name. It is writable, since heads loaded from a checkpoint expect that run's value."""
        return self.flags.normalize_features

    @normalize_features.setter
    def normalize_features(self, enabled: bool) -> None:
        self.flags = replace(self.flags, normalize_features=enabled)

    def check_cropping(self) -> None:
        """Reject an `image_size` that is not a multiple of the patch size. Only a new run calls this."""
        if self._crops_images:
            check_image_size([self.backbone_config], self.image_size)

    def _infer_num_features(self) -> int:
        if not self.takes_images:
            return self.backbone.num_features
        image_size = self.image_size
        try:
            with use_eval_mode(self):
                features = self(torch.zeros(1, image_size, image_size, 3))
        except (RuntimeError, AssertionError) as error:
            check_image_size([self.backbone_config], image_size)
            cause = summarize_error(error)
            raise SawtkError(
                f"The backbone cannot take {image_size} px images: {cause} Change the image size."
            ) from error
        if features.ndim != 2:
            raise SawtkError(f"The backbone returns shape {list(features.shape)}, expected [N, D]. Pool its output.")
        return features.shape[1]

    def train(self, mode: bool = True) -> "Encoder":
        if not self.flags.always_eval:
            super().train(mode)
            for name in self._constant_norm_names:
                self.backbone.get_submodule(name).eval()
        return self

    def attach_adapter(self, adapter: Adapter) -> None:
        """Restrict training to the parameters that `adapter` selects or adds. The features are unchanged."""
        plain_keys = set(self.state_dict())
        adapter.attach(self.backbone)
        self.adapter = adapter
        self._adapter_keys = set(self.state_dict()) - plain_keys
        self._constant_norm_names = adapter.list_constant_norms(self.backbone)
        self.train(self.training)

    def get_adapter_state(self) -> dict[str, Tensor]:
        """Return the entries of the state dict that the adapter added."""
        return {key: tensor for key, tensor in self.state_dict().items() if key in self._adapter_keys}

    def merge_adapter(self) -> "Encoder":
        """Return an equivalent encoder without an adapter: this one, or a copy that shares the unchanged tensors."""
        if self.adapter is None:
            return self
        merged_encoder = copy.deepcopy(self, {id(tensor): tensor for tensor in (*self.parameters(), *self.buffers())})
        self.adapter.merge(merged_encoder.backbone)
        merged_encoder.adapter = None
        merged_encoder._adapter_keys = set()
        merged_encoder._constant_norm_names = []
        return merged_encoder

    def list_constant_parts(self) -> Sequence[nn.Module | Tensor]:
        """Return what the EMA refers to instead of a copy: the whole encoder, or an adapter's constant parameters."""
        if self.flags.shared_with_ema:
            return [self]
        return [parameter for parameter in self.parameters() if not parameter.requires_grad] if self.adapter else []

    def use_precision(self) -> contextlib.AbstractContextManager:
        """Return a context that runs matrix products and convolutions in bfloat16 if `low_precision` is set."""
        if not self.low_precision:
            return contextlib.nullcontext()
        return torch.autocast(self.mean.device.type, torch.bfloat16, cache_enabled=False)

    def forward(self, inputs: Tensor, **backbone_arguments: Any) -> Tensor:
        if inputs.ndim == 2:
            return inputs.float()
        images = ((inputs.float() - self.mean) / self.std).permute(0, 3, 1, 2)
        with self.use_precision():
            features = self.backbone(images, **backbone_arguments)
        if not isinstance(features, Tensor):
            raise SawtkError(
                f"The backbone returns a {type(features).__name__}, expected a tensor [N, D]. Return only the features."
            )
        features = features.float()
        return nn.functional.normalize(features) if self.normalize_features else features
