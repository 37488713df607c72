"""A dataset of large photos or slides, with one label per file."""

import dataclasses
from pathlib import Path
from typing import Any

from sawtk.datasets.image_files import ImageFiles
from sawtk.files.images.decoded_cache import FileAccess
from sawtk.options import check_options
from sawtk.randomness import derive_seed
from sawtk.registry import DATASETS
from sawtk.slides.bag_tiling import BagTiling
from sawtk.slides.bags import BagReader
from sawtk.slides.options import TileOptions


@DATASETS.register_module()
class LargeImageFiles(ImageFiles):
    """`ImageFiles` that may be slides. Its images are thumbnails, and the backbone `PooledEnsemble` reads the tiles.

    Args:
        tiles: A `TileOptions`, as a dict, for opening the files. The backbone's `tiling` defines the model's tiles,
            with `source_mpp` and `tissue_masks` from here.
    """

    def __init__(self, tiles: dict | None = None, **options: Any) -> None:
        super().__init__(**options)
        check_options("data.tiles", TileOptions, tiles or {})
        self.tile_options = TileOptions(**tiles or {})
        self.image_size = self.image_size or self.round_size(self.tile_options.tile_size)

    def create_file_access(self, image_size: int) -> FileAccess:
        reader = BagReader(BagTiling(self.tile_options), image_size, {})
        # A slide's thumbnail depends on the options, and `ImageFiles` must not find it in the cache.
        directory = f"thumbnails-{derive_seed(repr(dataclasses.astuple(self.tile_options))):x}"
        return FileAccess(reader.open_whole, lambda path, _: reader.hash_file(path), Path(directory))
