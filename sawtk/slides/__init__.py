"""Whole-slide images and large photos, read as tiles. No module here imports PyTorch.

    options = resolve_options(paths, TileOptions())
    with open_slide(path, options) as slide:
        grid = create_grid(slide)
        indices = select_tissue_tiles(slide, grid, detect_tissue(slide))
        for tile in iter_tiles(slide, grid.get_boxes(indices)):
            ...  # An RGB array, or the SawtkError of a corrupt tile.

A box is `(x, y, width, height)` in level-0 pixels of the whole image, as in OpenSlide. mpp is microns per pixel.
"""
