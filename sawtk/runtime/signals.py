"""Converts termination signals into an interruption that all processes raise at the same point."""

import os
import select
import signal
import threading
from pathlib import Path
from typing import Any

from sawtk import collectives
from sawtk.errors import Interrupted

# Sent by a closed terminal, and by schedulers before a time limit or a preemption.
_IGNORABLE_SIGNAL_NAMES = ("SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU")


def get_stop_signals() -> list[signal.Signals]:
    """Return SIGINT, SIGTERM and the other stop signals that this process does not ignore (`nohup` ignores SIGHUP)."""
    platform_signals = [getattr(signal, name) for name in _IGNORABLE_SIGNAL_NAMES if hasattr(signal, name)]
    enabled_signals = [signum for signum in platform_signals if signal.getsignal(signum) not in (signal.SIG_IGN, None)]
    return [signal.SIGINT, signal.SIGTERM, *enabled_signals]


def redirect_disconnected_output() -> None:
    """Redirect stdout and stderr to the null device if their terminal or pipe is closed, so that writes succeed."""
    if not hasattr(select, "poll"):
        return
    poller = select.poll()
    for descriptor in (1, 2):
        poller.register(descriptor, select.POLLHUP | select.POLLERR)
    for descriptor, events in poller.poll(0):
        if events & (select.POLLHUP | select.POLLERR):
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), descriptor)


class StopRequest:
    """Within this context a stop signal is only recorded, and `raise_if_requested` raises `Interrupted`.

    On exit, after the checkpoint is saved, each recorded signal except SIGINT is delivered to the Python handler that
    was installed before, if any. That is how submitit requeues a job.
    """

    def __init__(self) -> None:
        self._received_signals: list[int] = []
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            self._previous_handlers = {
                signum: signal.signal(signum, self._record_signal) for signum in get_stop_signals()
            }
        return self

    def __exit__(self, *_: object) -> None:
        for signum, handler in self._previous_handlers.items():
            signal.signal(signum, handler)
        for signum in dict.fromkeys(self._received_signals):
            if signum != signal.SIGINT and callable(self._previous_handlers[signum]):
                signal.raise_signal(signum)

    def _record_signal(self, signum: int, _frame: object) -> None:
        self._received_signals.append(signum)
        redirect_disconnected_output()

    def raise_if_requested(self, *_: object) -> None:
        """Raise on every process if any received a signal. All processes must call it at the same points."""
        if collectives.all_reduce_any(bool(self._received_signals)):
            redirect_disconnected_output()  # The reader of a pipe may have exited after the signal.
            raise Interrupted(self._received_signals[0] if self._received_signals else signal.SIGTERM)
