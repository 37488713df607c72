"""Validates and initializes the visualizer's back ends, which MMEngine initializes only on first use."""

from typing import Any

from mmengine.registry import VISBACKENDS, VISUALIZERS
from mmengine.runner import Runner
from mmengine.visualization import LocalVisBackend

from sawtk import collectives
from sawtk.errors import SawtkError, import_optional, summarize_error
from sawtk.registry import resolve_entry

_REQUIRED_PACKAGES = {
    "AimVisBackend": ("aim",),
    "ClearMLVisBackend": ("clearml",),
    "DVCLiveVisBackend": ("dvclive", "pygit2"),
    "MLflowVisBackend": ("mlflow",),
    "NeptuneVisBackend": ("neptune",),
    "TensorboardVisBackend": ("tensorboard",),
    "WandbVisBackend": ("wandb",),
}


def check_visualizer(config: dict[str, Any]) -> None:
    """Check the options of the visualizer and of its back ends, and that their packages are installed."""
    resolve_entry(VISUALIZERS, {"type": "Visualizer", **config})
    backends = config.get("vis_backends") or []
    names = set()
    for backend in backends if isinstance(backends, list) else [backends]:
        if not isinstance(backend, dict) or "type" not in backend:
            raise SawtkError(f"visualizer.vis_backends contains {backend!r}. Write each entry as dict(type=...).")
        resolve_entry(VISBACKENDS, {"save_dir": "", **{key: value for key, value in backend.items() if key != "name"}})
        if packages := _REQUIRED_PACKAGES.get(backend["type"]):
            import_optional(*packages)
        if (name := backend.get("name") or backend["type"]) in names:
            raise SawtkError(f"visualizer.vis_backends contains {name!r} twice. Remove one, or set its name.")
        names.add(name)


def initialize_backends(runner: Runner) -> None:
    """Send the config to each back end, so that a failed login or import is reported before the first step."""
    backends = runner.visualizer._vis_backends
    error_message = None
    for name, backend in list(backends.items()) if runner.rank == 0 else ():
        if type(backend) is LocalVisBackend:  # The work directory has the config already.
            continue
        try:
            backend.add_config(runner.cfg)  # MLflow's `close` also depends on this call.
            backend.add_scalars({}, step=runner.iter)
        except Exception as error:  # Each tracking library has its own exception types.
            del backends[name]  # Closing a partly initialized back end would raise again.
            error_message = (
                f"The visualizer back end {name} failed to initialize: {summarize_error(error)} "
                "Correct that, or remove it from visualizer.vis_backends."
            )
            break
    if error_message := collectives.broadcast_object(error_message):
        raise SawtkError(error_message)
