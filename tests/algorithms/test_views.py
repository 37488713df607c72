"""An algorithm merges the views that its balancers declare."""

import pytest
import toy

from sawtk.balancers import Balancer
from sawtk.errors import SawtkError
from sawtk.registry import BALANCERS
from sawtk.structures import View


@pytest.mark.parametrize("order", [["LabelShift", "DASO"], ["DASO", "LabelShift"]])
def test_label_shift_view_applies_in_either_order_with_daso(tmp_path, order):
    algorithm = toy.build_runner(tmp_path, {"model.balancers": {name.lower(): dict(type=name) for name in order}}).model
    algorithm.set_stage(algorithm.stages[-1])
    assert algorithm.get_views()["labeled"] == View("labeled", "strong")


def test_conflicting_views_of_a_later_stage_are_rejected_before_training(tmp_path, monkeypatch):
    class PlainBalanced(Balancer):
        def views(self):
            return {"balanced": View("balanced", "plain")}

    monkeypatch.setitem(BALANCERS.module_dict, "PlainBalanced", PlainBalanced)
    balancers = {"cossl": dict(type="CoSSL"), "plain": dict(type="PlainBalanced")}
    with pytest.raises(SawtkError, match=r"CoSSL declares the view 'balanced' as .*strong.*PlainBalanced as .*plain"):
        toy.build_runner(tmp_path, {"model.balancers": balancers})
