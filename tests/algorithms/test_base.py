import math

import pytest
import torch
import toy
from algorithms.reference_losses import build_algorithm_and_batch, to_one_hot
from torch.testing import assert_close

from sawtk.algorithms import Algorithm, FixMatch
from sawtk.balancers import Balancer
from sawtk.errors import SawtkError
from sawtk.models import HeadSpec
from sawtk.registry import BALANCERS
from sawtk.structures import LABELED, STRONG, WEAK, DataInfo

INFO = DataInfo(("a", "b", "c"), (3, 6, 1), pool_size=20, image_size=8)


@pytest.fixture
def build_with_balancer(tmp_path, monkeypatch):
    """A function that returns an algorithm and a batch, given the attributes of a custom balancer."""

    def build_algorithm(type_name="FixMatch", **attributes):
        monkeypatch.setitem(BALANCERS.module_dict, "Custom", type("Custom", (Balancer,), attributes))
        return build_algorithm_and_batch(tmp_path, type_name, balancers=dict(custom=dict(type="Custom")))

    return build_algorithm


def build_custom_algorithm(**attributes):
    return type("Custom", (Algorithm,), attributes)(dict(type="toy_net"), info=INFO)


def test_balancers_apply_in_config_order():
    configs = {"z": dict(type="DASO"), "disabled": None, "a": dict(type="DebiasPL"), "m": dict(type="DARP")}
    algorithm = FixMatch(backbone=dict(type="toy_net"), balancers=configs, info=INFO)
    assert [type(balancer).__name__ for balancer in algorithm.active_balancers] == ["DASO", "DebiasPL", "DARP"]


def test_branch_loss_multiplies_the_class_weights_of_algorithm_and_balancer(tmp_path):
    algorithm = toy.build_runner(tmp_path, toy.get_balancer_overrides("SimPro")).model
    algorithm.labeled_weights.fill_(3)
    logits = -algorithm.sum_offsets(None, "labeled")[None]
    simpro_scale = 12 / 8 * 35 / algorithm.info.pool_size
    loss = algorithm.compute_branch_loss(None, "labeled", logits, to_one_hot([0]))
    assert loss.item() == pytest.approx(3 * simpro_scale * math.log(4))


@pytest.mark.parametrize("balancer_name", ["ABC", "ACR", "CRT", "CoSSL"])
def test_build_classifier_uses_the_test_head_of_the_balancer(tmp_path, balancer_name):
    algorithm = toy.build_runner(tmp_path, toy.get_balancer_overrides(balancer_name)).train()
    images = torch.from_numpy(toy.make_images([0, 1, 2, 3]))
    assert_close(algorithm.build_classifier()(images), algorithm.ema.network(images, balancer_name.lower()))


def test_xavier_normal_head_init_applies_to_every_head(tmp_path):
    overrides = {"model.type": "ReMixMatch", "model.head_init": "xavier_normal", "model.backbone.width": 996}
    algorithm = toy.build_runner(tmp_path, overrides).model
    for head in (algorithm.network.heads["main"], algorithm.ema.network.heads["main"], algorithm.rotation_head):
        assert head.weight.std().item() == pytest.approx((2 / (996 + 4)) ** 0.5, rel=0.05)
        assert head.bias.tolist() == [0] * 4


def test_heads_of_an_algorithm_join_the_ema_network():
    algorithm = build_custom_algorithm(heads=(HeadSpec("projector", 5),))
    assert {name: head.out_features for name, head in algorithm.ema.network.heads.items()} == {
        "main": 3,
        "projector": 5,
    }


def test_projection_head_is_rejected_as_test_head(build_with_balancer):
    with pytest.raises(SawtkError, match="'projector' has out_features=5, expected 4"):
        build_with_balancer(heads=(HeadSpec("projector", 5),), test_head=lambda self: "projector")


@pytest.mark.parametrize(
    ("consistency_views", "expected_names"), [(None, ("strong", "second")), (("second",), ("second",)), ((), ())]
)
def test_consistency_views_of_an_algorithm_default_to_its_strong_views(consistency_views, expected_names):
    base_views = {"labeled": LABELED, "weak": WEAK, "strong": STRONG, "second": STRONG}
    algorithm = build_custom_algorithm(base_views=base_views, consistency_views=consistency_views)
    assert algorithm.create_step_context(dict.fromkeys(base_views)).consistency_views == expected_names


def test_consistency_view_missing_from_base_views_is_rejected():
    algorithm = build_custom_algorithm(base_views={"strong": STRONG}, consistency_views=("strng",))
    with pytest.raises(SawtkError, match=r"consistency_views entry 'strng'\. Did you mean 'strong'"):
        algorithm.create_step_context({})


@pytest.mark.parametrize(
    ("type_name", "view_name", "attributes", "expected_names"),
    [
        ("MixMatch", "strong", {}, ("strong",)),
        ("FixMatch", "strong_a", {}, ("strong",)),
        ("FixMatch", "strong_a", dict(consistency_views=("strong_a",)), ("strong", "strong_a")),
    ],
)
def test_view_of_a_balancer_is_a_consistency_view_only_if_declared(
    build_with_balancer, type_name, view_name, attributes, expected_names
):
    algorithm, batch = build_with_balancer(type_name, views=lambda self: {view_name: STRONG}, **attributes)
    assert algorithm.create_step_context(batch).consistency_views == expected_names


def test_select_targets_before_predict_weak_probs_is_rejected():
    algorithm = build_custom_algorithm(base_views={})
    with pytest.raises(SawtkError, match=r"select_targets\(\) before predict_weak_probs\(\)"):
        algorithm.select_targets(algorithm.create_step_context({}), torch.eye(3))


def test_compute_losses_names_each_auxiliary_term(build_with_balancer):
    algorithm, batch = build_with_balancer("ReMixMatch", extra_loss=lambda self, step: {"entropy": 1.0})
    losses = algorithm.compute_losses(algorithm.create_step_context(batch))
    assert list(losses.other) == ["base.unmixed", "base.rotation", "balancers.custom.entropy"]


@pytest.mark.parametrize("terms", [torch.tensor(3.0), {"first": torch.tensor(1.0), "second": 2.0}])
def test_extra_loss_is_recorded_as_loss_other(build_with_balancer, terms):
    algorithm, batch = build_with_balancer(extra_loss=lambda self, step: terms)
    total_loss = algorithm(batch)
    assert algorithm.tally.get_means()["loss_other"] == 3
    assert algorithm.tally.get_means()["loss"] == pytest.approx(total_loss.item())


def test_reset_state_preserves_only_stage_owner_state_labeled_weights_and_epoch_sums():
    configs = {"crest": dict(type="CReST"), "crest_debias": dict(type="DebiasPL")}
    algorithm, initial_algorithm = (
        FixMatch(backbone=dict(type="toy_net"), balancers=configs, info=INFO) for _ in range(2)
    )
    for tensor in algorithm.state_dict().values():
        tensor.fill_(7)
    algorithm.reset_state(initial_algorithm)
    expected_state = initial_algorithm.state_dict()
    for key in ("balancers.crest.picks", "balancers.crest.exponent", "labeled_weights", "tally.sums", "tally.steps"):
        expected_state[key].fill_(7)
    assert_close(algorithm.state_dict(), expected_state, rtol=0, atol=0)
