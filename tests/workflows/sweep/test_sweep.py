"""`sawtk sweep` from end to end, with a method that finishes, one with an invalid config and one that diverges."""

import csv
import json
import shutil
import statistics

import pytest
from toy.sweeps import write_sweep_config

import sawtk

# The first name needs escaping in Markdown, LaTeX and CSV.
METHODS = {"=a_b|$c$": {}, "invalid": {"model.treshold": 1}, "divergent": {"optim_wrapper.optimizer.lr": 1e30}}


def list_record_paths(sweep_directory):
    return sorted(sweep_directory.glob("=*/uniform/*/metrics.json"))


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    distributions = {"uniform": {"data.unlabeled.shape": "uniform"}}
    return write_sweep_config(tmp_path_factory.mktemp("sweep"), METHODS, seeds=[0, 1], distributions=distributions)


@pytest.fixture(scope="module")
def sweep_directory(config_path):
    sawtk.sweep(config_path, config_path.parent / "out", jobs=2)
    return config_path.parent / "out"


@pytest.fixture
def copied_directory(sweep_directory, tmp_path):
    return shutil.copytree(sweep_directory, tmp_path / "out")


@pytest.fixture(scope="module")
def scores(sweep_directory):
    return [json.loads(path.read_text())["headline"]["bacc"] for path in list_record_paths(sweep_directory)]


def test_markdown_table_has_the_mean_and_standard_deviation(sweep_directory, scores):
    expected = f"| =a\\_b\\|\\$c\\$ | {statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} / "
    assert expected in (sweep_directory / "results.md").read_text("utf-8")


@pytest.mark.parametrize("method", ["invalid", "divergent"])
def test_markdown_table_marks_a_failed_method(sweep_directory, method):
    assert f"| {method} | failed |" in (sweep_directory / "results.md").read_text("utf-8")


def test_latex_table_escapes_method_names(sweep_directory):
    assert r"=a\_b\textbar{}\$c\$ & " in (sweep_directory / "results.tex").read_text("utf-8")


def test_csv_row_describes_the_finished_runs(sweep_directory, scores):
    with (sweep_directory / "results.csv").open(encoding="utf-8-sig") as file:
        row = next(csv.DictReader(file))
    assert row["method"] == "'=a_b|$c$"
    assert row["runs"] == "2"
    assert float(row["bacc"]) == pytest.approx(statistics.mean(scores))
    assert "mean of the last 4 evaluations on the test set" in row["protocol"]


def test_plot_is_a_png_file(sweep_directory):
    assert (sweep_directory / "results.png").read_bytes().startswith(b"\x89PNG")


def test_repeated_sweep_retries_only_failed_runs(cli, config_path, copied_directory):
    record_path = list_record_paths(copied_directory)[0]
    modification_time = record_path.stat().st_mtime_ns
    _, stdout, stderr = cli("sweep", config_path, "--work-dir", copied_directory, "--jobs", 2)
    assert "2 of 6 runs are pending" in stdout
    assert "not finite" in stderr
    assert record_path.stat().st_mtime_ns == modification_time


def test_command_prints_the_table_and_fails_if_a_run_failed(cli, config_path, copied_directory):
    status, stdout, stderr = cli("sweep", config_path, "--work-dir", copied_directory, "--launcher", "none")
    assert "| invalid | failed |" in stdout
    assert status == 1
    assert "4 runs failed" in stderr


def test_run_with_a_changed_config_is_pending(config_path, copied_directory):
    rows = sawtk.sweep(config_path, copied_directory, {"model.threshold": 0.5}, launcher="none")
    assert rows[0].pending == 2


def test_run_with_a_changed_config_fails_instead_of_resuming(config_path, copied_directory):
    overrides = {"load_from": list_record_paths(copied_directory)[0].parent, "seeds": [0]}
    (row, *_) = sawtk.sweep(config_path, copied_directory, overrides, only=["=a_b|$c$"])
    assert row.failed == 1
    assert "load_from" in next(copied_directory.glob("=*/uniform/seed0/error.txt")).read_text()


def test_only_executes_the_named_runs(cli, tmp_path):
    config_path = write_sweep_config(tmp_path, {"base": {}, "+SAW": {}}, distributions={"a": {}, "b": {}})
    status, stdout, _ = cli("sweep", config_path, "--work-dir", tmp_path / "out", "--only", "+SAW", "b")
    assert status == 0
    assert "1 of 1 runs are pending" in stdout
    assert list((tmp_path / "out").rglob("metrics.json")) == [tmp_path / "out/+SAW/b/seed0/metrics.json"]
