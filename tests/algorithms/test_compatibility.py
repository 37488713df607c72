import pytest
import toy  # noqa: F401 (registers toy_net)

from sawtk.balancers import Balancer
from sawtk.errors import SawtkError
from sawtk.models import HeadSpec
from sawtk.registry import ALGORITHMS, BALANCERS
from sawtk.structures import DataInfo


def build_algorithm(type_name, balancer_names=(), pool_size=20, has_pixels=True):
    info = DataInfo(("a", "b"), (3, 6), pool_size, image_size=8, has_pixels=has_pixels)
    balancers = {f"balancer_{index}": dict(type=name) for index, name in enumerate(balancer_names)}
    return ALGORITHMS.build(dict(type=type_name, backbone=dict(type="toy_net"), balancers=balancers), info=info)


@pytest.mark.parametrize(
    ("balancer_names", "message"),
    [
        (("LogitAdjustment", "PostHocAdjustment"), "over-correct"),
        (("ABC", "CRT"), "logits at test time"),
        (("CReST", "CRT"), "stages"),
        (("Adsh", "SimPro"), "which pseudo-labels count"),
        (("DASO", "DASO"), "the same method"),
    ],
)
def test_conflicting_balancers_are_rejected(balancer_names, message):
    with pytest.raises(SawtkError, match=message):
        build_algorithm("FixMatch", balancer_names)


def test_custom_claim_of_two_balancers_is_rejected(monkeypatch):
    for name in ("First", "Second"):
        monkeypatch.setitem(BALANCERS.module_dict, name, type(name, (Balancer,), {"claims": ("queue",)}))
    with pytest.raises(SawtkError, match="First and Second both have 'queue' in claims"):
        build_algorithm("FixMatch", ("First", "Second"))


def test_single_head_spec_instead_of_a_tuple_is_rejected(monkeypatch):
    monkeypatch.setitem(BALANCERS.module_dict, "Custom", type("Custom", (Balancer,), {"heads": HeadSpec("aux", 5)}))
    with pytest.raises(SawtkError, match=r"Custom\.heads is HeadSpec.* must be a tuple"):
        build_algorithm("FixMatch", ("Custom",))


def test_semi_supervised_algorithm_with_an_empty_pool_is_rejected():
    with pytest.raises(SawtkError, match="FixMatch needs unlabeled images, but the pool is empty"):
        build_algorithm("FixMatch", pool_size=0)


@pytest.mark.parametrize(("type_name", "balancer_names"), [("ReMixMatch", ()), ("FixMatch", ("CDMAD",))])
def test_method_that_needs_pixels_is_rejected_with_cached_features(type_name, balancer_names):
    with pytest.raises(SawtkError, match=r"(ReMixMatch|CDMAD) needs images"):
        build_algorithm(type_name, balancer_names, has_pixels=False)


def test_simpro_on_supervised_with_an_empty_pool_is_rejected():
    with pytest.raises(SawtkError, match="SimPro needs unlabeled images"):
        build_algorithm("Supervised", ("SimPro",), pool_size=0)
