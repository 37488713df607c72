"""Rejects incompatible combinations of data, base algorithm and balancers."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sawtk.balancers import Balancer, Stage
from sawtk.balancers.base import (
    DECIDES_TEST,
    HAS_STAGES,
    REMOVES_PRIOR,
    REPLACES_PSEUDO_LABELS,
    SETS_MASK,
    SOFTENS_TARGETS,
)
from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.models import HeadSpec

if TYPE_CHECKING:
    from sawtk.algorithms.base import Algorithm

# By entry of `needs`. Each message follows the class name of the algorithm or balancer that has that entry.
_UNMET_NEED_MESSAGES = {
    "pool": "needs unlabeled images, which {base} does not use. Choose a semi-supervised model.type",
    "mask": "needs a confidence mask, which {base} does not have. Choose a model.type such as FixMatch",
    "cross-entropy": "needs a cross-entropy, but {base} has a squared error. Choose a model.type such as FixMatch",
    "pixels": "needs images, but data.cached_views or FeatureFiles gives it features. Train a backbone on images",
}
# By entry of `claims`. Each message follows "A and B both".
_CLAIM_MESSAGES = {
    REMOVES_PRIOR: "remove the labeled prior from the main head, which would over-correct",
    DECIDES_TEST: "set the logits at test time",
    SETS_MASK: "set the mask, which decides which pseudo-labels count",
    SOFTENS_TARGETS: "compute soft targets",
    REPLACES_PSEUDO_LABELS: "replace the pseudo-labels",
    HAS_STAGES: "divide the run into stages",
}


def check_tuple_attributes(owner: object, names: Sequence[str]) -> None:
    """Reject a single value, such as `("pool")`, where a class or instance must declare a tuple."""
    class_name = (owner if isinstance(owner, type) else type(owner)).__name__
    for name in names:
        value = getattr(owner, name)
        if value is None or isinstance(value, str | Stage | HeadSpec):
            expected = () if value is None else (value,)
            raise SawtkError(f"{class_name}.{name} is {value!r}, but must be a tuple. Write {name} = {expected!r}.")


def check_compatibility(algorithm: "Algorithm", balancers: Sequence[Balancer] = ()) -> None:
    """Check that the data and `algorithm` meet every entry of `needs`, and that no entry of `claims` occurs twice."""
    base_name = type(algorithm).__name__
    if "pool" in algorithm.capabilities and not algorithm.info.pool_size:
        raise SawtkError(f"{base_name} needs unlabeled images, but the pool is empty. Add some, or use Supervised.")
    capabilities = {*algorithm.capabilities, *(["pixels"] if algorithm.info.has_pixels else [])}
    components: list[Algorithm | Balancer] = [algorithm, *balancers]
    for component in components:
        check_tuple_attributes(component, ("needs", "claims", "heads"))
        _check_needs(component, capabilities, base_name)
    for balancer in balancers:
        check_tuple_attributes(balancer, ("consistency_views", "stages"))
        _check_claims(balancer, algorithm, "Choose FixMatch as model.type.")
    for first, second in itertools.combinations(balancers, 2):
        remedy = "Remove one from model.balancers."
        _check_claims(first, second, remedy)
        if type(first) is type(second) and not first.claims:
            raise SawtkError(f"Two balancers are the same method, {type(first).__name__}. {remedy}")


def _check_needs(component: "Algorithm | Balancer", capabilities: set[str], base_name: str) -> None:
    class_name = type(component).__name__
    for need in component.needs:
        if need in capabilities:
            continue
        if need not in _UNMET_NEED_MESSAGES:
            raise make_unknown_name_error(f"{class_name}.needs entry", need, {*capabilities, *_UNMET_NEED_MESSAGES})
        raise SawtkError(f"{class_name} {_UNMET_NEED_MESSAGES[need].format(base=base_name)}.")


def _check_claims(first: Balancer, second: "Algorithm | Balancer", remedy: str) -> None:
    for claim in first.claims:
        if claim in second.claims:
            conflict = _CLAIM_MESSAGES.get(claim, f"have {claim!r} in claims")
            raise SawtkError(f"{type(first).__name__} and {type(second).__name__} both {conflict}. {remedy}")
