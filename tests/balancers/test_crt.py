import copy
from types import SimpleNamespace

import pytest
import toy


@pytest.fixture(scope="module")
def crt_run(tmp_path_factory):
    """A run of 20 steps, of which the last 10 train the head, with the EMA state and the batch keys of each step."""
    runner = toy.build_runner(tmp_path_factory.mktemp("crt"), {"model.balancers.crt": dict(type="CRT", share=0.5)})
    snapshots = toy.train_and_collect(
        runner, lambda batch: (copy.deepcopy(runner.model.ema.network.state_dict()), set(batch))
    )
    ema_states, batch_keys = zip(*snapshots, strict=True)
    return SimpleNamespace(record=runner.build_run_record(), ema_states=ema_states, batch_keys=batch_keys)


def test_last_stage_changes_only_the_crt_head(crt_run):
    changed_keys = {
        key for key, tensor in crt_run.ema_states[9].items() if not tensor.equal(crt_run.ema_states[19][key])
    }
    assert changed_keys == {"heads.crt.weight", "heads.crt.bias"}


def test_last_stage_loads_only_the_balanced_stream(crt_run):
    assert crt_run.batch_keys[10] == {"balanced", "balanced_labels"}


def test_record_names_the_crt_head_as_test_head(crt_run):
    assert crt_run.record["test_head"] == "crt"
