"""The built-in hooks, which run between steps. Hooks hold no state that a checkpoint must save."""

from sawtk.hooks.checkpoint import CheckpointHook
from sawtk.hooks.logger import LoggerHook
from sawtk.hooks.probe import ProbeHook
from sawtk.hooks.report import ReportHook
from sawtk.hooks.saw import SAWHook

__all__ = ["CheckpointHook", "LoggerHook", "ProbeHook", "ReportHook", "SAWHook"]
