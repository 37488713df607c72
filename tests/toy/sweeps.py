"""Writes sweep configs on the toy config."""

from sawtk.config.io import write_config
from toy.configs import write_config_file

_PREEMPTION_HOOK_SOURCE = """
import os
import signal

from mmengine.hooks import Hook

from sawtk.registry import HOOKS


@HOOKS.register_module(__name__)
class PreemptionHook(Hook):
    def before_train(self, runner):
        with open(f"{runner.work_dir}/starts.txt", "a") as file:
            print(runner.iter, os.getpid(), file=file)

    def after_train_iter(self, runner, **_):
        for signal_number in {2: [signal.SIGTERM], 7: [signal.SIGTERM, signal.SIGUSR2]}.get(runner.iter, []):
            signal.raise_signal(signal_number)
"""


def write_sweep_config(directory, methods, **options):
    base_path = write_config_file(directory)
    write_config(directory / "sweep.py", dict(base=base_path.name, methods=methods, **options))
    return directory / "sweep.py"


def write_preemption_hook(directory, hook_name):
    """Write a hook that signals its process after steps 2 and 7, and return the overrides that enable it.

    The hook appends the step and the process ID to `starts.txt` whenever training starts. `hook_name` names both
    its module and its registry entry, and must be unique, because both outlive a test.
    """
    (directory / f"{hook_name}.py").write_text(_PREEMPTION_HOOK_SOURCE)
    return {"custom_imports.imports": ["toy", hook_name], "custom_hooks": [dict(type=hook_name)]}
