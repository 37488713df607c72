"""The public entry points: `train`, `test`, `fit`, `load`, `export`, `report` and `sweep`."""
