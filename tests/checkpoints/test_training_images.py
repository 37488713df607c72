import hashlib

import numpy as np
import pytest

from sawtk.checkpoints.training_images import compact_digests, hash_group_names, trains_on_pool


def test_group_hash_has_its_stored_definition_for_any_spelling():
    first_half, second_half = np.frombuffer(hashlib.sha256(b"lot 7").digest()[:16], "<i8")
    assert hash_group_names(["Lot_007", "lot7"]).tolist() == [first_half ^ second_half] * 2


def test_compact_digests_depend_on_both_halves():
    assert len(set(compact_digests(["00" * 16, "00" * 15 + "01", "01" + "00" * 15]).tolist())) == 3


@pytest.mark.parametrize(
    ("algorithm", "probe", "expected"),
    [("FixMatch", None, True), ("Supervised", {"use_pool": False}, False), ("Supervised", {"use_pool": True}, True)],
)
def test_trains_on_pool_follows_the_algorithm_and_the_probe(algorithm, probe, expected):
    config = {"model": {"type": algorithm}, "default_hooks": {"probe": probe}, "custom_hooks": []}
    assert trains_on_pool(config) == expected
