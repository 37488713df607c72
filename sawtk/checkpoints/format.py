"""Writes checkpoint files atomically, and reads them without executing code from them."""

import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sawtk.checkpoints.migrations import FORMAT_VERSION, migrate_checkpoint
from sawtk.errors import SawtkError
from sawtk.files.atomic import write_file

CHECKPOINT_FILE = "latest.pth"


def write_checkpoint(path: Path, contents: dict[str, Any]) -> None:
    # torch.save would report a full disk as a failed assertion, so it writes to memory.
    buffer = io.BytesIO()
    torch.save({"format": "sawtk", "format_version": FORMAT_VERSION, **contents}, buffer)
    write_file(path, buffer.getbuffer())


def find_checkpoint(path: str | Path) -> Path:
    """Return the path of a checkpoint, or of the one in a work directory. Raise if there is none."""
    path = Path(path) / CHECKPOINT_FILE if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise SawtkError(f"There is no checkpoint at {path}. Check the path.")
    return path


def read_checkpoint(path: str | Path) -> dict[str, Any]:
    """Read a checkpoint, or the one in a work directory, onto the CPU."""
    path = find_checkpoint(path)
    format_error = SawtkError(f"{path} is not a sawtk checkpoint. Pass the {CHECKPOINT_FILE} of a sawtk run.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (zipfile.BadZipFile, EOFError) as error:
        raise SawtkError(
            f"{path} is truncated, damaged or not a checkpoint. Copy it again, or pass another file."
        ) from error
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise format_error from error
    if not isinstance(checkpoint, dict) or checkpoint.get("format") != "sawtk":
        raise format_error
    if checkpoint["format_version"] > FORMAT_VERSION:
        raise SawtkError(
            f"{path} has format_version={checkpoint['format_version']}, expected at most {FORMAT_VERSION}: "
            "a later release wrote it. Upgrade sawtk."
        )
    return migrate_checkpoint(checkpoint)


def load_weights(model: nn.Module, state: dict[str, Tensor], origin: str) -> None:
    """Load `state` strictly. If keys or shapes differ, raise an error that names `origin` and the first mismatch."""
    expected_shapes = {key: list(tensor.shape) for key, tensor in model.state_dict().items()}
    actual_shapes = {key: list(tensor.shape) for key, tensor in state.items()}
    mismatched_keys = [
        key for key in expected_shapes | actual_shapes if expected_shapes.get(key) != actual_shapes.get(key)
    ]
    if mismatched_keys:
        key = mismatched_keys[0]
        raise SawtkError(
            f"The weights in {origin} do not fit the model: {len(mismatched_keys)} tensors differ, and {key} is "
            f"{actual_shapes.get(key, 'absent')}, expected {expected_shapes.get(key, 'absent')}. "
            "Use the backbone and classes that they were trained with."
        )
    model.load_state_dict(state)
