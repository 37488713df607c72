"""Measures calibration, the unknown score, wrong labels, the images to label and the pool's estimate.

    python benchmarks/label_loop.py DIRECTORY --seeds 1 2 3 4 5 --unrelated OTHER_DIRECTORY

The images are embedded once with DINOv2-S. Every figure then comes from `sawtk.fit` on those features, and from its
outputs. If cleanlab is installed, it ranks the flipped labels too.
"""

import argparse
import csv
import importlib.util
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from fit_baseline import BASELINE_BACKBONE, compute_balanced_accuracy
from sklearn.metrics import roc_auc_score
from splitting import MANY_CLASSES, read_source, split_indices

import sawtk
from sawtk.calibration.prior_estimation import estimate_prior
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.engine.sources import load_source
from sawtk.files.table import write_table
from sawtk.probes.probe import LabeledFeatures, fit_probe
from sawtk.runtime.device import select_device_config
from sawtk.workflows.fit.candidates import build_probe_config
from sawtk.workflows.fit.overrides import split_overrides
from sawtk.workflows.load_config import load_run_config

LABEL_BUDGET = 96
RANDOM_DRAW_COUNT = 2
FLIPPED_FRACTION = 0.05
Figures = Iterator[tuple[str, float]]


def embed_images(paths: list[str], cache_dir: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the distinct images among `paths`, and their features."""
    with tempfile.TemporaryDirectory() as directory:
        rows = [[path, {0: "a", 1: "b"}.get(index)] for index, path in enumerate(paths)]  # A dataset needs two classes.
        write_table(list_path := Path(directory, "images.csv"), ["path", "label"], rows)
        data = {
            "type": "ImageFiles",
            "files": {"labeled": str(list_path)},
            "image_size": None,
            "cache_dir": str(cache_dir),
        }
        backbone = {"type": "Ensemble", "members": [{"backbone": BASELINE_BACKBONE}]}
        config = load_run_config(
            build_probe_config(data, backbone, False, split_overrides({})), {"work_dir": directory}
        )
        source = load_source(config, select_device_config())
        features = source.load_plain_inputs(np.arange(len(source.splits.images)))[:, : source.encoder.block_sizes[0]]
    index_by_path = {path: index for index, path in enumerate(paths)}
    return np.array([index_by_path[path] for path in source.splits.names]), features.float().cpu().numpy()


@dataclass(frozen=True)
class Trial:
    """One split. `labeled`, `pool` and `test` are indices into `features` and `labels`."""

    features: np.ndarray
    labels: np.ndarray
    labeled: np.ndarray
    pool: np.ndarray
    test: np.ndarray
    directory: Path

    def fit_model(self) -> tuple[sawtk.Predictor, Path]:
        work_dir = Path(tempfile.mkdtemp(dir=self.directory))
        labeled = self.features[self.labeled], self.labels[self.labeled]
        options = {"work_dir": work_dir, "label_budget": LABEL_BUDGET, "log_fn": lambda _: None}
        return sawtk.fit(labeled, self.features[self.pool], **options), work_dir

    def score_model(self, model: sawtk.Predictor) -> float:
        return compute_balanced_accuracy(self.labels[self.test], np.array(model.predict(self.features[self.test])))

    def add_labels(self, pool_indices: np.ndarray) -> "Trial":
        labeled = np.concatenate([self.labeled, self.pool[pool_indices]])
        return replace(self, labeled=labeled, pool=np.delete(self.pool, pool_indices))


def read_row_indices(path: Path) -> np.ndarray:
    """Return the indices in a list's `path` column, whose entries have the form `features.npz[12]`."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return np.array([int(row["path"].rpartition("[")[2][:-1]) for row in csv.DictReader(file)])


def measure_model(trial: Trial, rng: np.random.Generator) -> Figures:
    model, work_dir = trial.fit_model()
    accuracy = trial.score_model(model)
    yield "Balanced accuracy", accuracy
    test = trial.features[trial.test], trial.labels[trial.test]
    for prior in ("balanced", "estimate"):
        yield (
            f"Calibration error, prior {prior}",
            sawtk.evaluate(work_dir, test, prior=prior)["ece"],
        )

    details = model.predict_details(trial.features[trial.pool])
    is_known = details.unknown_score < UNKNOWN_THRESHOLD
    estimate = estimate_prior(torch.from_numpy(details.probabilities[is_known]), model.calibration.held_out)
    fractions, lower, upper = (tensor.numpy() for tensor in estimate)
    true_fractions, predicted_fractions = (
        np.mean(names[is_known, None] == np.array(model.classes), 0)
        for names in (trial.labels[trial.pool], np.array(details.labels))
    )
    yield "Pool flagged as unknown (%)", 100 * np.mean(~is_known)
    yield "Pool fractions, mean error of counting", 100 * np.abs(predicted_fractions - true_fractions).mean()
    yield "Pool fractions, mean error of the estimate", 100 * np.abs(fractions - true_fractions).mean()
    yield (
        "Pool fractions in their intervals (%)",
        100 * np.mean((lower - 1e-6 <= true_fractions) & (true_fractions <= upper + 1e-6)),
    )

    def measure_gain(pool_indices: np.ndarray) -> float:
        return trial.score_model(trial.add_labels(pool_indices).fit_model()[0]) - accuracy

    yield "Gain from chosen labels", measure_gain(read_row_indices(work_dir / "to_label.csv"))
    draws = [rng.permutation(len(trial.pool))[:LABEL_BUDGET] for _ in range(RANDOM_DRAW_COUNT)]
    yield "Gain from random labels", np.mean(list(map(measure_gain, draws)))


def measure_flipped_labels(trial: Trial, rng: np.random.Generator) -> Figures:
    classes, label_ids = np.unique(trial.labels[trial.labeled], return_inverse=True)
    flipped = rng.permutation(len(label_ids))[: round(FLIPPED_FRACTION * len(label_ids))]
    label_ids[flipped] = (label_ids[flipped] + rng.integers(1, len(classes), len(flipped))) % len(classes)
    labels = trial.labels.copy()
    labels[trial.labeled] = classes[label_ids]
    rankings = {"sawtk": read_row_indices(replace(trial, labels=labels).fit_model()[1] / "label_issues.csv")}
    if importlib.util.find_spec("cleanlab"):
        from cleanlab.rank import get_label_quality_scores

        features = torch.nn.functional.normalize(torch.from_numpy(trial.features[trial.labeled]))
        data = LabeledFeatures(features, torch.from_numpy(label_ids), np.arange(len(label_ids)), len(classes))
        logits = fit_probe(data, [features.shape[1]]).held_out_logits + data.labels.bincount().log()
        for method in ("self_confidence", "normalized_margin"):
            scores = get_label_quality_scores(label_ids, logits.double().softmax(1).numpy(), method=method)
            rankings[f"cleanlab's {method}"] = scores.argsort()
    for name, ranking in rankings.items():
        yield (
            f"Flipped labels in the top tenth (%), {name}",
            100 * np.isin(flipped, ranking[: round(len(label_ids) / 10)]).mean(),
        )


def measure_unknown(trial: Trial, unknown_names: np.ndarray, title: str) -> Figures:
    """Remove the labels of the classes `unknown_names`, which stay in the pool and the test set."""
    is_unknown = np.isin(trial.labels, unknown_names)
    model, _ = replace(trial, labeled=trial.labeled[~is_unknown[trial.labeled]]).fit_model()
    details = model.predict_details(trial.features[trial.test])
    yield f"AUROC of confidence, {title}", roc_auc_score(is_unknown[trial.test], -details.confidence)
    yield f"AUROC of unknown_score, {title}", roc_auc_score(is_unknown[trial.test], details.unknown_score)
    known_trial = replace(trial, test=trial.test[~is_unknown[trial.test]])
    yield f"Balanced accuracy, {title}", known_trial.score_model(model)


def measure_trial(trial: Trial, seed: int, arguments: argparse.Namespace, unrelated: np.ndarray | None) -> Figures:
    rng = np.random.default_rng(seed)
    classes = np.unique(trial.labels)
    yield from measure_model(trial, rng)
    yield from measure_flipped_labels(trial, rng)
    if len(classes) >= MANY_CLASSES:
        yield from measure_unknown(
            trial, rng.choice(classes, len(classes) // 5, replace=False), "a fifth of the classes unknown"
        )
    if arguments.subsets:
        known_names, unknown_names = (
            [name for name in classes if re.search(pattern, name, re.I)] for pattern in arguments.subsets
        )
        is_used = np.isin(trial.labels, known_names + unknown_names)
        subset = {name: (indices := getattr(trial, name))[is_used[indices]] for name in ("labeled", "pool", "test")}
        yield from measure_unknown(replace(trial, **subset), np.array(unknown_names), "unrelated classes")
    if unrelated is not None:
        test, pool = np.split(len(trial.labels) + rng.permutation(len(unrelated)), [len(unrelated) // 6])
        labels = np.concatenate([trial.labels, ["<unrelated>"] * len(unrelated)])
        trial = replace(
            trial, features=np.concatenate([trial.features, unrelated]), labels=labels, test=np.r_[trial.test, test]
        )
        yield from measure_unknown(trial, labels[-1:], "unrelated images, none in the pool")
        trial = replace(trial, pool=np.r_[trial.pool, pool[: len(trial.pool)]])
        yield from measure_unknown(trial, labels[-1:], "unrelated images in the pool")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="class directories")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--unrelated", type=Path, help="class directories of other images, to double the pool with")
    parser.add_argument("--subsets", nargs=2, metavar=("KNOWN", "UNKNOWN"), help="regular expressions for class names")
    parser.add_argument("--cache-dir", type=Path, default="work_dirs/label_loop")
    arguments = parser.parse_args()
    cache_dir = arguments.cache_dir.absolute()
    paths, labels, groups = read_source(arguments.source)
    indices, features = embed_images(paths, cache_dir)
    unrelated = embed_images(read_source(arguments.unrelated)[0], cache_dir)[1] if arguments.unrelated else None
    values_by_name: dict[str, list[float]] = {}
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as directory:
            split = split_indices(labels[indices], groups[indices], seed)
            trial = Trial(features, labels[indices], directory=Path(directory), **split)
            for name, value in measure_trial(trial, seed, arguments, unrelated):
                values_by_name.setdefault(name, []).append(value)
    print(f"| {arguments.source.name} | Mean ± standard error |\n| --- | --- |")
    for name, values in values_by_name.items():
        print(f"| {name} | {np.mean(values):.3g} ± {np.std(values) / max(len(values) - 1, 1) ** 0.5:.2g} |")


if __name__ == "__main__":
    main()
