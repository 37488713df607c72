"""The steps of `segment`.

- `run` loops over the slides, and `resume` decides which are up to date and which files may be replaced.
- `tile_model` selects the tile geometry, and `classify` classifies one slide's tiles. `evaluate` uses both.
- `labels` turns decisions into the labels of a map, `suggestions` selects tiles to annotate, and `outputs` writes both.
"""
