"""Rebuilds the report of a run that is finished, stopped or in progress."""

import reprlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from sawtk.calibration.state import Calibration
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.packing import apply_preprocessing, unpack_classifier
from sawtk.checkpoints.record import read_record
from sawtk.config.schema import EnvOptions, RunConfig
from sawtk.datasets import Source
from sawtk.engine.sources import build_batch_source, load_image_source
from sawtk.errors import SawtkError
from sawtk.inference.pool_summary import summarize_pool
from sawtk.inference.report_data import ReportData, get_label_budget, load_doubtful_items, read_comparison
from sawtk.models import Classifier
from sawtk.reporting.html_report import write_report
from sawtk.runtime.device import select_device_config
from sawtk.runtime.preparation import prepare_model


def rebuild_report(work_dir: Path, label_budget: int | None) -> Path:
    """Write the report and the images to label from the files in `work_dir`, and return the report's path."""
    report_data = ReportData(work_dir.absolute().name, read_record(work_dir), read_comparison(work_dir))
    try:
        checkpoint = read_checkpoint(work_dir)
        report_data = replace(report_data, calibration=Calibration.from_checkpoint(checkpoint))
        classifier, source = _load_classifier_and_source(work_dir, checkpoint)
        label_budget = label_budget or get_label_budget(report_data.comparison)
        pool_summary = summarize_pool(classifier, report_data.calibration, source, label_budget)
        doubtful_items = load_doubtful_items(report_data.comparison, source.splits)
        report_data = replace(
            report_data, pool_summary=pool_summary, doubtful_items=doubtful_items, tiles=source.splits.tiles
        )
    except SawtkError as error:
        report_data = replace(report_data, load_error=error)
    return write_report(work_dir, report_data, work_dir)


def _load_classifier_and_source(work_dir: Path, checkpoint: dict[str, Any]) -> tuple[Classifier, Source]:
    stored_config = RunConfig.from_dict(checkpoint["config"] | {"work_dir": work_dir})
    config = apply_preprocessing(stored_config, checkpoint)
    device_config = select_device_config(EnvOptions(precision=config.env_cfg.precision))
    classifier = unpack_classifier(checkpoint)
    images = load_image_source(config, device_config)
    if (classes := list(images.splits.classes)) != checkpoint["classes"]:
        raise SawtkError(
            f"The data has the classes {reprlib.repr(classes)}, but the checkpoint has "
            f"{reprlib.repr(checkpoint['classes'])}. Restore the run's data."
        )
    source = build_batch_source(config, device_config, images, classifier.encoder)
    return prepare_model(classifier, device_config), source
