"""Writes `report.html`, `label.html` and `to_label.csv` at the end of a run."""

from pathlib import Path

from mmengine.hooks import Hook

from sawtk import collectives
from sawtk.engine.runner import Runner
from sawtk.inference.pool_summary import summarize_pool
from sawtk.inference.report_data import ReportData, get_label_budget, load_doubtful_items, read_comparison
from sawtk.registry import HOOKS
from sawtk.reporting.html_report import REPORT_FILE, write_report
from sawtk.reporting.slide_files import write_slide_summary


@HOOKS.register_module()
class ReportHook(Hook):
    """Writes the report after the last checkpoint is saved. It costs one pass over the unlabeled images."""

    priority = "LOWEST"

    def before_train(self, runner: Runner) -> None:
        work_dir = Path(runner.work_dir)
        # `fit`, which has a comparison, writes these files before its search.
        if runner.rank == 0 and runner.source.splits.tiles and not read_comparison(work_dir):
            write_slide_summary(work_dir, runner.source.splits, runner.logger.info)

    def after_train(self, runner: Runner) -> None:
        results_directory = Path(runner.work_dir)  # `fit` redirects it to a staging directory.
        comparison = collectives.broadcast_object(read_comparison(results_directory))
        runner.pool_summary = runner.pool_summary or summarize_pool(
            runner.model.build_classifier(), runner.calibration, runner.source, get_label_budget(comparison)
        )
        if runner.rank == 0:
            work_dir = Path(runner.config.work_dir).absolute()
            doubtful_items = load_doubtful_items(comparison, runner.source.splits)
            report_data = ReportData(
                work_dir.name,
                runner.build_run_record(),
                comparison,
                runner.pool_summary,
                doubtful_items,
                runner.calibration,
                tiles=runner.source.splits.tiles,
            )
            write_report(work_dir, report_data, results_directory)
            runner.logger.info(f"Report: {work_dir / REPORT_FILE}")
