"""Expands a sweep config into its runs."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sawtk.checkpoints.record import read_record
from sawtk.config.diff import RESULT_INDEPENDENT_KEYS, diff_configs
from sawtk.config.io import SHIPPED_CONFIG_DIRECTORY, find_config, merge_overrides, read_config
from sawtk.config.schema import RunConfig
from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.options import check_options
from sawtk.workflows.load_config import load_run_config

ERROR_FILE = "error.txt"
# The keys of `data` that a method may change without changing the split.
_SPLIT_INDEPENDENT_KEYS = ("data.views", "data.batch_size", "data.pool_includes_labeled")


@dataclass
class SweepConfig:
    """The keys of a sweep config. Methods and distributions map a name to dotted overrides."""

    base: str
    """The base config: a path relative to the sweep's file, or a shipped name. A method's `base` key replaces it."""
    methods: dict
    distributions: dict = field(default_factory=lambda: {"default": {}})
    seeds: list = field(default_factory=lambda: [0])
    overrides: dict = field(default_factory=dict)
    """Dotted overrides for every run."""
    vary_split: bool = False
    """Also use the seed as `data.split_seed`. All methods still get the same split."""
    slurm: dict = field(default_factory=dict)
    """Parameters of submitit's executor."""


@dataclass
class SweepRun:
    """One combination of method, distribution and seed. If its config is invalid, `config_error` replaces `config`."""

    method: str
    distribution: str
    seed: int
    work_dir: Path
    config: RunConfig | None = None
    config_error: str | None = None

    def __str__(self) -> str:
        return f"{self.method} / {self.distribution} / seed {self.seed}"

    def read_finished_record(self) -> dict[str, Any] | None:
        """Return the record in `work_dir`, or None unless it belongs to a finished run with an equal config."""
        try:
            record = read_record(self.work_dir)
        except SawtkError:
            return None
        if self.config is None or diff_configs(record["config"], self.config.to_dict()):
            return None
        return record if record["finished"] else None

    def read_error(self) -> str | None:
        """Return `config_error`, else the last line of the error file, else None."""
        path = self.work_dir / ERROR_FILE
        return self.config_error or (path.read_text("utf-8").strip().splitlines()[-1] if path.exists() else None)


def plan_sweep(
    config: str | Path, work_dir: str | Path | None, overrides: Mapping[str, Any]
) -> tuple[SweepConfig, Path, list[SweepRun]]:
    """Return the sweep's config, output directory and runs.

    The runs are ordered by seed, so that a partial sweep has a result for every method and distribution.
    """
    path = find_config(config, SHIPPED_CONFIG_DIRECTORY / "sweeps")
    sweep_overrides = {
        key: value for key, value in overrides.items() if key in SweepConfig.__annotations__ or key.startswith("slurm.")
    }
    run_overrides = {key: value for key, value in overrides.items() if key not in sweep_overrides}
    values = merge_overrides(read_config(path), sweep_overrides)
    check_options("sweep", SweepConfig, values)
    sweep = SweepConfig(**values)
    sweep_directory = Path(work_dir or f"work_dirs/{path.stem}").absolute()
    runs = []
    for seed, distribution, method in itertools.product(sweep.seeds, sweep.distributions, sweep.methods):
        run_directory = sweep_directory / _slugify_name(method) / _slugify_name(distribution) / f"seed{seed}"
        run = SweepRun(str(method), str(distribution), seed, run_directory)
        override_layers = [sweep.overrides, sweep.methods[method], sweep.distributions[distribution], run_overrides]
        for layer in override_layers:
            if not isinstance(layer, dict):
                raise SawtkError(
                    f"The overrides of {run} are {layer!r}, expected a dict, such as {{'data.labeled.ratio': 50}}."
                )
        override_layers.append(
            {"randomness.seed": seed, "work_dir": run_directory}
            | ({"data.split_seed": seed} if sweep.vary_split else {})
        )
        try:
            run.config = _build_run_config(path.parent, sweep.base, override_layers)
        except SawtkError as error:
            run.config_error = str(error)
        runs.append(run)
    _check_runs(runs)
    return sweep, sweep_directory, runs


def select_runs(runs: list[SweepRun], names: Sequence[str]) -> list[SweepRun]:
    """Return the runs of the named methods and distributions. If `names` has none of either kind, all of it match."""
    methods = {run.method for run in runs}
    distributions = {run.distribution for run in runs}
    for name in names:
        if name not in methods | distributions:
            raise make_unknown_name_error("method or distribution", name, methods | distributions)
    selected_methods = methods & set(names) or methods
    selected_distributions = distributions & set(names) or distributions
    return [run for run in runs if run.method in selected_methods and run.distribution in selected_distributions]


def _build_run_config(config_directory: Path, default_base: str, override_layers: list[dict]) -> RunConfig:
    """Merge `override_layers`, in order, into the base config. The last `base` key in them replaces `default_base`."""
    base = next((layer["base"] for layer in reversed(override_layers) if "base" in layer), default_base)
    config = read_config(find_config(config_directory / base if (config_directory / base).is_file() else base))
    for layer in override_layers:
        config = merge_overrides(config, {key: value for key, value in layer.items() if key != "base"})
    return load_run_config(config)


def _slugify_name(name: object) -> str:
    return re.sub(r"[^\w+=.-]+", "_", str(name)).strip(".") or "_"


def _check_runs(runs: list[SweepRun]) -> None:
    """Check that work directories are distinct, and that all methods get the same split."""
    if not runs:
        raise SawtkError("The sweep has no runs. Set at least one method, distribution and seed.")
    run_by_directory: dict[str, SweepRun] = {}
    first_splits: dict[tuple[str, int], tuple[SweepRun, dict]] = {}
    for run in runs:
        if (first_run := run_by_directory.setdefault(str(run.work_dir).lower(), run)) is not run:
            raise SawtkError(f"{first_run} and {run} have the same work directory, {run.work_dir}. Rename one.")
        if run.config is not None:
            split = {"data": run.config.data}
            first_run, first_split = first_splits.setdefault((run.distribution, run.seed), (run, split))
            if differences := diff_configs(first_split, split, (*RESULT_INDEPENDENT_KEYS, *_SPLIT_INDEPENDENT_KEYS)):
                raise SawtkError(
                    f"{first_run.method} and {run.method} would get different splits: {differences[0]}. "
                    "Set that key under distributions, not methods."
                )
