"""Loads files as uint8 images or features with one class list, and provides their splits and training batches."""

from sawtk.datasets import benchmarks, feature_files, image_files, large_image_files, slide_tiles
from sawtk.datasets.dataset import Dataset, Split, Splits
from sawtk.datasets.source import ImageSource, Source

__all__ = ["Dataset", "ImageSource", "Source", "Split", "Splits"]
