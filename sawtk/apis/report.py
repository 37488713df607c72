"""The entry point `sawtk.report`."""

from collections.abc import Sequence
from pathlib import Path

from sawtk.collectives import ignore_process_group
from sawtk.config.io import import_modules
from sawtk.inference.acquisition import check_label_budget
from sawtk.workflows.report import rebuild_report


@ignore_process_group()
def report(work_dir: str | Path, custom_imports: Sequence[str] = (), label_budget: int | None = None) -> Path:
    """Write `report.html` for a run that is finished, stopped or in progress, and return its path.

    If the run's checkpoint or images cannot be loaded, the page gives the error and omits the parts that need them.

    Args:
        custom_imports: Modules that register the run's custom entries.
        label_budget: The number of unlabeled images to suggest for labeling. The default is that of the `fit`, or 48.
    """
    if label_budget is not None:
        check_label_budget(label_budget)
    import_modules(custom_imports)
    return rebuild_report(Path(work_dir), label_budget)
