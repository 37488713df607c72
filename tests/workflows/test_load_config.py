import pytest
import toy
from toy.commands import get_command_error, get_train_error


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("trian_cfg.max_epochs=1", "Did you mean 'train_cfg'"),
        ("train_cfg.max_epoch=1", "Did you mean 'max_epochs'"),
        ("train_cfg.max_epochs=many", "max_epochs must be"),
        ("model.treshold=0.9", "Did you mean 'threshold'"),
        ("model.threshold=95", "from 0 to 1"),
        ("model.type=Fixmatch", "Did you mean 'FixMatch'"),
        ("model.ema.decy=0.9", "Did you mean 'decay'"),
        ("model.backbone.widht=3", "Did you mean 'width'"),
        ("model.balancers.a.type=ABD", "Did you mean 'ABC'"),
        ("data.labeled.shape=reverse", "Did you mean 'reversed'"),
        ("data.split_sed=1", "Did you mean 'split_seed'"),
        ("data.views.weak.0.paddin=1", "Did you mean 'padding'"),
        ("data.views.weak.5.padding=1", "index out of range"),
        ("env_cfg.precison=float32", "Did you mean 'precision'"),
        ("randomness.sed=1", "Did you mean 'seed'"),
        ("optim_wrapper.optimizer.rl=1", "Unknown AdamW option 'rl'"),
        ("default_hooks.sawe.count=table", "Did you mean 'saw'"),
        ("default_hooks.saw.weighting=dict(type=effective_number,beta=2)", "beta must be"),
        ("custom_hooks=[dict(type=EMAHook)]", "is not supported"),
        ("custom_hooks=[dict(type=SAWHook)]", "2 SAWHooks"),
        ("custom_hooks=[dict(type=SignalHook,priority=HIGHER)]", "Did you mean 'HIGH"),
        ("visualizer.vis_backends=[dict(type=TensorBoardVisBackend)]", "Did you mean 'TensorboardVisBackend'"),
        ("custom_imports.imports=[no_such_module]", "Cannot import 'no_such_module'"),
    ],
)
def test_invalid_option_is_rejected_before_data_is_read(cli, tmp_path, monkeypatch, option, expected):
    monkeypatch.delattr(toy.Toy, "read_raw_dataset")
    assert expected in get_train_error(cli, tmp_path, "--cfg-options", option)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("_base_ = 'toy_config.py'\nmodle = {}", "Did you mean 'model'"),
        ("x = (", "SyntaxError"),
        ("_base_ = 'no.py'", "no.py"),
    ],
)
def test_invalid_config_file_is_rejected(cli, tmp_path, source, expected):
    toy.write_config_file(tmp_path)
    (tmp_path / "invalid.py").write_text(source)
    assert expected in get_command_error(cli, "train", tmp_path / "invalid.py")
