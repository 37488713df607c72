import pytest
import toy


def get_learning_rates(work_dir, overrides):
    """Return the initial rate of each trainable parameter of the network by name, and the number of groups."""
    runner, _ = toy.build_runner_and_batch(work_dir, overrides | {"optim_wrapper.optimizer.lr": 1.0})
    groups = runner.train_loop.train_step.optimizer.param_groups
    names = {parameter: name for name, parameter in runner.model.network.named_parameters()}
    return {names[parameter]: group["initial_lr"] for group in groups for parameter in group["params"]}, len(groups)


VIT_OVERRIDES = toy.get_adapter_overrides("LoRA") | {"model.adapter": None}


@pytest.mark.parametrize(
    ("overrides", "expected_scale"),
    [
        ({}, 0.3),
        (VIT_OVERRIDES, 0.02),
        (toy.get_adapter_overrides("LoRA"), 0.5),
        (toy.get_adapter_overrides("LastStages"), 0.3),
        (VIT_OVERRIDES | {"model.adapter": dict(type="LastStages")}, 0.02),
    ],
)
def test_auto_scale_follows_the_modules_and_the_adapter(tmp_path, overrides, expected_scale):
    rates, _ = get_learning_rates(tmp_path, overrides | {"optim_wrapper.backbone_lr_scale": "auto"})
    assert {rate for name, rate in rates.items() if name.startswith("encoder.")} == {expected_scale}


def test_layer_decay_multiplies_the_rate_once_per_block(tmp_path):
    overrides = {"optim_wrapper.backbone_lr_scale": 0.1, "optim_wrapper.layer_decay": 0.5}
    rates, _ = get_learning_rates(tmp_path, VIT_OVERRIDES | overrides)
    expected_rates = {
        "heads.main.weight": 1,
        "encoder.backbone.norm.weight": 0.1,
        "encoder.backbone.blocks.2.mlp.fc1.weight": 0.1,
        "encoder.backbone.blocks.1.attn.qkv.bias": 0.05,
        "encoder.backbone.blocks.0.attn.qkv.weight": 0.025,
        "encoder.backbone.pos_embed": 0.0125,
    }
    assert {name: rates[name] for name in expected_rates} == pytest.approx(expected_rates)


def test_optimizer_has_four_groups_without_layer_decay(tmp_path):
    assert get_learning_rates(tmp_path, VIT_OVERRIDES)[1] == 4
