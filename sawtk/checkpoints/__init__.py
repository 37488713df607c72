"""The stored state of a run: its checkpoint, its record and its work directory."""
