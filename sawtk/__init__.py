"""Image classification with few labels, rare classes and an unlabeled pool of unknown class distribution."""

import importlib
from typing import TYPE_CHECKING, Any

from sawtk.errors import SawtkError

if TYPE_CHECKING:
    from sawtk.apis.calibrate import calibrate
    from sawtk.apis.evaluate import evaluate
    from sawtk.apis.export import export
    from sawtk.apis.fit import fit
    from sawtk.apis.predict import load
    from sawtk.apis.report import report
    from sawtk.apis.segment import segment
    from sawtk.apis.sweep import sweep
    from sawtk.apis.test import test
    from sawtk.apis.train import train
    from sawtk.inference.predictor import Predictor

__version__ = "0.1.0"
__all__ = [
    "Predictor",
    "SawtkError",
    "calibrate",
    "evaluate",
    "export",
    "fit",
    "load",
    "report",
    "segment",
    "sweep",
    "test",
    "train",
]

_MODULE_BY_NAME = {
    "Predictor": "inference.predictor",
    "load": "apis.predict",
    **{
        name: f"apis.{name}"
        for name in ("calibrate", "evaluate", "export", "fit", "report", "segment", "sweep", "test", "train")
    },
}


def __getattr__(name: str) -> Any:
    """Import a public name on first access, so that `import sawtk` does not import PyTorch."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'sawtk' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sawtk.{_MODULE_BY_NAME[name]}"), name)
