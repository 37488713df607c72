"""Properties that hold for every algorithm and balancer, and for every compatible pair of them."""

import itertools

import pytest
import torch
import toy
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import sawtk
from sawtk.engine.train_step import TrainStep
from sawtk.errors import SawtkError

WITHOUT_MASK = {"MeanTeacher", "MixMatch", "ReMixMatch"}
WITH_ADAPTIVE_MASK = {"FlexMatch", "FreeMatch", "SoftMatch"}
WITH_SQUARED_ERROR = {"MeanTeacher", "MixMatch"}
INCOMPATIBLE_ALGORITHMS = {
    "Adsh": WITHOUT_MASK | WITH_ADAPTIVE_MASK,
    "ACR": WITHOUT_MASK,
    "SimPro": WITHOUT_MASK | WITH_ADAPTIVE_MASK | {"UDA"},
    "CDMAD": WITH_ADAPTIVE_MASK | {"UDA"},
    "ADELLO": WITHOUT_MASK,
    "PoolPrior": WITH_SQUARED_ERROR,
    "LabelShift": WITH_SQUARED_ERROR,
    "DebiasPL": WITH_SQUARED_ERROR,
}
SUPERVISED_BALANCERS = {"LogitAdjustment", "PostHocAdjustment", "CRT"}
ALL_PAIRS = list(itertools.product(toy.ALGORITHM_NAMES, toy.BALANCER_NAMES))
INCOMPATIBLE_PAIRS = [
    (algorithm_name, balancer_name)
    for algorithm_name, balancer_name in ALL_PAIRS
    if algorithm_name in INCOMPATIBLE_ALGORITHMS.get(balancer_name, ())
    or (algorithm_name == "Supervised" and balancer_name not in SUPERVISED_BALANCERS)
]
COMPATIBLE_PAIRS = [pair for pair in ALL_PAIRS if pair not in INCOMPATIBLE_PAIRS]


@pytest.mark.parametrize(("algorithm_name", "balancer_name"), INCOMPATIBLE_PAIRS)
def test_incompatible_pair_is_rejected_with_both_names(tmp_path, algorithm_name, balancer_name):
    with pytest.raises(SawtkError, match=f"{balancer_name} (needs|and).* {algorithm_name} "):
        toy.build_runner(tmp_path, {"model.type": algorithm_name, **toy.get_balancer_overrides(balancer_name)})


@pytest.mark.parametrize(("algorithm_name", "balancer_name"), COMPATIBLE_PAIRS)
def test_compatible_pair_trains_with_saw_to_a_finite_state(tmp_path, algorithm_name, balancer_name):
    overrides = {
        "model.type": algorithm_name,
        **toy.get_balancer_overrides(balancer_name),
        "train_cfg": dict(max_epochs=2, iters_per_epoch=3),
        "default_hooks.checkpoint": None,
    }
    runner = toy.build_runner(tmp_path, overrides)
    runner.train()
    assert runner.build_run_record()["steps"] == 6
    assert all(tensor.isfinite().all() for tensor in runner.model.state_dict().values())


@pytest.mark.parametrize(
    ("first_name", "second_name"),
    [("DARP", "CRT"), ("DASO", "LogitAdjustment"), ("DASO", "ABC"), ("CReST", "LogitAdjustment")],
)
def test_published_balancer_combination_learns(tmp_path, first_name, second_name):
    overrides = {"model.balancers.second.type": second_name, "train_cfg.max_epochs": 12}
    assert sawtk.train(toy.make_config(toy.get_balancer_overrides(first_name) | overrides), tmp_path)["bacc"] > 70


@pytest.fixture(scope="module")
def fixmatch_classifier(tmp_path_factory):
    return toy.build_runner(tmp_path_factory.mktemp("fixmatch")).train().build_classifier()


@pytest.fixture(scope="module", params=[name for name in toy.ALL_METHOD_OVERRIDES if name != "FixMatch"])
def method_overrides(request):
    return toy.ALL_METHOD_OVERRIDES[request.param]


@pytest.fixture(scope="module")
def finished_runner(tmp_path_factory, method_overrides):
    runner = toy.build_runner(tmp_path_factory.mktemp("run"), method_overrides)
    runner.train()
    return runner


def test_method_trains_a_different_classifier_than_fixmatch(finished_runner, fixmatch_classifier):
    assert not torch.allclose(finished_runner.model.build_classifier().bias, fixmatch_classifier.bias)


def test_loaded_checkpoint_predicts_the_probabilities_of_the_classifier(finished_runner):
    images = toy.make_images([0, 1, 2, 3])
    expected_probs = finished_runner.model.build_classifier()(torch.from_numpy(images)).softmax(1)
    actual_probs = sawtk.load(finished_runner.work_dir, precision="float32").predict_proba(images)
    assert_close(torch.from_numpy(actual_probs), expected_probs.cpu(), atol=1e-5, rtol=0)


def test_checkpoint_evaluation_reproduces_the_recorded_recall(finished_runner, method_overrides):
    metrics = sawtk.test(toy.make_config(method_overrides), finished_runner.work_dir)
    assert metrics["recall"] == finished_runner.build_run_record()["recall"]


def test_method_reaches_twice_the_chance_accuracy(tmp_path, method_overrides):
    overrides = method_overrides | {"train_cfg.max_epochs": 25, "optim_wrapper.optimizer.lr": 0.05}
    assert sawtk.train(toy.make_config(overrides), tmp_path)["bacc"] >= 50


STEP_OVERRIDES = toy.ALL_METHOD_OVERRIDES | {name: toy.get_adapter_overrides(name) for name in toy.ADAPTER_NAMES}


class OpRecorder(TorchDispatchMode):
    """Records each operator with its shapes and constants, and rejects operators that synchronize with a GPU."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        has_boolean_index = (
            "index" in op.__name__
            and isinstance(args[1], list)
            and any(index is not None and index.dtype == torch.bool for index in args[1])
        )
        reads_on_host = torch.Tag.data_dependent_output in op.tags
        has_dynamic_shape = torch.Tag.dynamic_output_shape in op.tags and op != torch.ops.aten.index.Tensor
        assert not (has_boolean_index or reads_on_host or has_dynamic_shape), op
        signature = [getattr(arg, "shape", arg) for arg in args if isinstance(arg, torch.Tensor | int | float)]
        self.calls.append((op, signature))
        return op(*args, **(kwargs or {}))


@pytest.mark.parametrize("method_name", STEP_OVERRIDES)
def test_steps_of_a_stage_run_identical_operators_without_a_host_read(tmp_path, method_name, monkeypatch):
    """A CUDA graph requires this. The test uses Muon, since fused CPU optimizers read the learning rate on the host."""
    overrides = {"optim_wrapper": dict(optimizer=dict(type="Muon"), clip_grad_norm=5)}
    runner = toy.build_runner(tmp_path, STEP_OVERRIDES[method_name] | overrides)
    traces_by_stage = {}
    run_step = TrainStep.__call__

    def record_step(train_step, batch):
        with OpRecorder() as recorder:
            run_step(train_step, batch)
        traces_by_stage.setdefault(runner.model.stage.name, []).append(recorder.calls)

    monkeypatch.setattr(TrainStep, "__call__", record_step)
    runner.train()
    assert sum(map(len, traces_by_stage.values())) == 20
    for _, *later_traces in traces_by_stage.values():  # The first step also creates the optimizer's state.
        assert all(trace == later_traces[0] for trace in later_traces)


@pytest.mark.parametrize("method_name", STEP_OVERRIDES)
def test_loss_compiles_to_one_graph_for_all_steps(tmp_path, method_name):
    runner, _ = toy.build_runner_and_batch(tmp_path, STEP_OVERRIDES[method_name])
    graphs = []
    torch.compiler.reset()
    compute_loss = torch.compile(runner.model, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for step in range(3):
        runner.model.progress.fill_(step / 3)
        runner.model.unlabeled_weights.mul_(1.1)
        assert compute_loss(runner.train_loop.loader.get_batch(step)).isfinite()
    assert len(graphs) == 1
