"""Adapters, which train a small part of a backbone and keep the rest constant."""

from sawtk.adapters.base import Adapter
from sawtk.adapters.last_stages import LastStages
from sawtk.adapters.lora import LoRA

__all__ = ["Adapter", "LastStages", "LoRA"]
