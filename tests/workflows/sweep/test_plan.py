import pytest
from toy.sweeps import write_sweep_config

from sawtk.config.io import SHIPPED_CONFIG_DIRECTORY
from sawtk.errors import SawtkError
from sawtk.workflows.sweep.plan import plan_sweep, select_runs


@pytest.fixture(scope="module")
def planned_runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    config_path = write_sweep_config(directory, {"base": {}, "+SAW": {}}, distributions={"a": {}, "b": {}})
    return plan_sweep(config_path, directory, {})[2]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([], [("base", "a"), ("+SAW", "a"), ("base", "b"), ("+SAW", "b")]),
        (["+SAW"], [("+SAW", "a"), ("+SAW", "b")]),
        (["b"], [("base", "b"), ("+SAW", "b")]),
        (["+SAW", "b"], [("+SAW", "b")]),
    ],
)
def test_select_runs_filters_by_method_and_distribution(planned_runs, names, expected):
    assert [(run.method, run.distribution) for run in select_runs(planned_runs, names)] == expected


def test_select_runs_suggests_the_closest_name(planned_runs):
    with pytest.raises(SawtkError, match=r"Did you mean '\+SAW'"):
        select_runs(planned_runs, ["SAW"])


def test_plan_sweep_rejects_a_method_that_changes_the_split(tmp_path):
    config_path = write_sweep_config(tmp_path, {"a": {}, "b": {"data.labeled.head": 30}})
    with pytest.raises(SawtkError, match=r"different splits: data.labeled.head"):
        plan_sweep(config_path, tmp_path, {})


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_CONFIG_DIRECTORY.glob("sweeps/*.py")))
def test_shipped_sweep_has_valid_and_distinct_configs(name, tmp_path):
    _, _, runs = plan_sweep(name, tmp_path, {"seeds": [3]})
    assert [run.config_error for run in runs if run.config_error] == []
    config_texts = [str(run.config.to_dict() | {"work_dir": ""}) for run in runs]
    assert sorted(config_texts) == sorted(set(config_texts))


def test_recipe_baselines_use_the_backbone_and_strong_view_of_the_recipe(tmp_path):
    recipe = plan_sweep("recipe_pools", tmp_path, {})[2][0].config
    baselines = {run.method: run.config for run in plan_sweep("recipe_baselines", tmp_path, {})[2]}
    assert [config.model["backbone"] for config in baselines.values()] == [recipe.model["backbone"]] * 3
    assert baselines["labels only"].data["views"]["weak"] == recipe.data["views"]["strong"]
