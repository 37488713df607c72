import math

import pytest

from sawtk.config.schema import LRSchedule


@pytest.mark.parametrize(
    ("shape", "warmup", "progress", "expected"),
    [
        ("linear", 0.2, 0.1, 0.5),
        ("linear", 0.2, 0.2, 1),
        ("linear", 0.2, 0.8, 0.25),
        ("cosine", 0, 1 / 3, 0.75),
        ("fixmatch_cosine", 0, 0.5, math.cos(7 * math.pi / 32)),
    ],
)
def test_compute_factor_follows_the_warmup_and_the_shape(shape, warmup, progress, expected):
    assert LRSchedule(shape, warmup).compute_factor(progress) == pytest.approx(expected)
