"""An encoder with its linear heads."""

from collections.abc import Iterable

from torch import Tensor, nn

from sawtk.errors import SawtkError
from sawtk.models.encoder import Encoder
from sawtk.models.heads import HeadSpec, build_head


class Network(nn.Module):
    """An encoder with the classification head `main`, and with `extra_heads`.

    In `extra_heads`, a string is the name of a classification head. Equal declarations refer to the same head.
    """

    def __init__(self, encoder: Encoder, num_classes: int, extra_heads: Iterable[HeadSpec | str] = ()) -> None:
        super().__init__()
        self.encoder = encoder
        self.heads = nn.ModuleDict()
        specs_by_name: dict[str, HeadSpec] = {}
        for declaration in ("main", *extra_heads):
            spec = HeadSpec(declaration) if isinstance(declaration, str) else declaration
            if specs_by_name.setdefault(spec.name, spec) != spec:
                raise SawtkError(f"heads declares both {specs_by_name[spec.name]} and {spec}. Rename one of them.")
            self.heads[spec.name] = build_head(spec, encoder, num_classes)

    def forward(self, inputs: Tensor, head: str = "main") -> Tensor:
        return self.heads[head](self.encoder(inputs))
