import math

from hypothesis import given
from hypothesis import strategies as st

from sawtk.config.io import write_config

LITERALS = st.none() | st.booleans() | st.integers() | st.sampled_from([0.1, math.inf]) | st.text("a'\"\\\né ")
KEYS = st.sampled_from(["b", "a", "class", "two words"])


@given(st.recursive(LITERALS, lambda items: st.lists(items) | st.dictionaries(KEYS, items), max_leaves=30))
def test_write_config_round_trips_values_and_key_order(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "round_trip.py"
    write_config(path, {"value": value})
    namespace = {}
    exec(path.read_text("utf-8"), namespace)
    assert repr(namespace["value"]) == repr(value)
