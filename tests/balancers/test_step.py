import pytest
import torch
import toy

from sawtk.balancers import Balancer, PseudoLabels, StepContext
from sawtk.errors import SawtkError
from sawtk.registry import BALANCERS


def create_empty_step(stage_length=1e9):
    return StepContext({}, None, None, None, torch.tensor(stage_length))


@pytest.mark.parametrize(("stage_length", "expected_rate"), [(250e3, 0.001), (1e3, 0.05), (20.0, 0.1)])
def test_rate_is_higher_in_a_shorter_stage(stage_length, expected_rate):
    assert create_empty_step(stage_length).rate(0.999).item() == pytest.approx(expected_rate)


@pytest.mark.parametrize("field_name", PseudoLabels._fields)
def test_property_returns_its_pseudo_label_field(field_name):
    step = create_empty_step()
    step.pseudo_labels = PseudoLabels(*torch.arange(6))
    assert getattr(step, field_name) is getattr(step.pseudo_labels, field_name)


@pytest.mark.parametrize("field_name", PseudoLabels._fields)
def test_pseudo_label_field_is_rejected_before_the_weak_view_is_predicted(field_name):
    with pytest.raises(SawtkError, match=rf"step\.{field_name} is not computed yet"):
        getattr(create_empty_step(), field_name)


@pytest.mark.parametrize(
    ("method_name", "read_field", "message"),
    [
        ("refine", lambda self, step, logits: step.probs, r"step\.probs is not computed yet.* select\(\)"),
        ("select", lambda self, step, targets, mask: step.mask, r"step\.mask is not computed yet.* offset\(\)"),
    ],
)
def test_early_read_in_a_balancer_names_the_earliest_valid_method(
    tmp_path, monkeypatch, method_name, read_field, message
):
    monkeypatch.setitem(BALANCERS.module_dict, "Custom", type("Custom", (Balancer,), {method_name: read_field}))
    runner, batch = toy.build_runner_and_batch(tmp_path, toy.get_balancer_overrides("Custom"))
    with pytest.raises(SawtkError, match=message):
        runner.model(batch)


def test_compute_logits_without_a_consistency_view_is_rejected():
    with pytest.raises(SawtkError, match="needs a consistency view"):
        create_empty_step().compute_logits()
