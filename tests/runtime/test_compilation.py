import torch
import toy

import sawtk
from sawtk.runtime.compilation import compile_for_training


def build_compiled_runner(work_dir, backend):
    runner = toy.build_runner(work_dir)
    torch.compiler.reset()
    compile_for_training(runner.model.network.encoder, runner.logger, backend)
    return runner


def test_compilation_preserves_the_state_dict_keys(tmp_path):
    expected_keys = list(toy.build_runner(tmp_path / "eager").model.state_dict())
    assert list(build_compiled_runner(tmp_path / "compiled", "eager").model.state_dict()) == expected_keys


def test_only_training_passes_are_compiled(tmp_path):
    graphs = []
    build_compiled_runner(tmp_path / "compiled", lambda graph, _: graphs.append(graph) or graph).train()
    assert len(graphs) == 2  # One with gradient and one without, for all epochs.
    sawtk.train(toy.make_config(), tmp_path / "eager")
    toy.assert_same_run(tmp_path / "eager", tmp_path / "compiled")


def test_compilation_error_falls_back_to_eager_mode(tmp_path, capfd):
    build_compiled_runner(tmp_path / "fallback", lambda *_: 1 / 0).train()
    assert "runs uncompiled" in capfd.readouterr().out
    sawtk.train(toy.make_config(), tmp_path / "eager")
    toy.assert_same_run(tmp_path / "eager", tmp_path / "fallback")
