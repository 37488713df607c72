"""Decides from their pixels whether two images are near-duplicates."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from sawtk.datasets.dataset import RowStore

IMAGE_SIZE = 96
BLOCK_SIZE = 12
THUMBNAIL_SIZE = 32
KEYPOINT_COUNT = 120
MIN_KEYPOINT_MATCHES = 4
MAX_SCALE = 2.2
MIN_OVERLAP_BLOCKS = 12
BASELINE_SAMPLE_COUNT = 128
BASELINE_PERCENTILE = 75
CACHE_SIZE = 1024
# These are interpolated over the baseline, which is about 0.05 for photos, 0.5 for centered objects on black, and 0.8
# for a fixed layout. Photos may differ in a third of their blocks, as when an object moves between frames.
MIN_CORRELATION_BY_BASELINE = ((0.5, 0.75, 1.0), (0.3, 0.98, 1.0))
BLOCK_QUANTILE_BY_BASELINE = ((0.1, 0.3), (0.35, 0.15))
MAX_THUMBNAIL_DISTANCE_BY_BASELINE = ((0.5, 0.75), (0.1, 0.005))
STRICT_BASELINE = 0.85  # The baseline of a dataset with one fixed layout.


@dataclass(frozen=True)
class _ImageFeatures:
    """A grayscale image with its SIFT keypoints, and the correlation of its layout with other images'."""

    pixels: np.ndarray
    thumbnail: np.ndarray
    detail: np.ndarray
    points: np.ndarray
    descriptors: np.ndarray
    baseline: float


class PixelMatcher:
    """Aligns two images, and requires their fine detail to correlate throughout the overlap.

    The required correlation rises with the baseline, the correlation among unrelated images. So a layout or
    background that much of the dataset shares is no evidence of a duplicate.

    Args:
        images: uint8 RGB, `[n, H, W, 3]`.
        baseline_rows: At least two rows, from which the images that define the baseline are sampled.
    """

    def __init__(self, images: RowStore, baseline_rows: np.ndarray) -> None:
        self._images = images
        self._sample_rows = np.random.default_rng(0).permutation(baseline_rows)[:BASELINE_SAMPLE_COUNT]
        self._thumbnails = np.stack([_make_thumbnail(self._read_pixels(row)) for row in self._sample_rows])
        baselines = list(map(self._measure_baseline, self._sample_rows, self._thumbnails))
        self._dataset_baseline = float(np.percentile(baselines, BASELINE_PERCENTILE))
        self._load_features = functools.lru_cache(CACHE_SIZE)(self._extract_features)

    def is_match(self, first_row: int, second_row: int, strict: bool = False) -> bool:
        """Return whether two rows are near-duplicates. `strict` disables alignment and sets a minimum baseline."""
        first = self._load_features(first_row)
        second = self._load_features(second_row)
        baseline = max(first.baseline, second.baseline, self._dataset_baseline, STRICT_BASELINE if strict else 0)
        # Compression can replace all the detail of a smooth image, but it leaves the thumbnail almost unchanged.
        max_distance = np.interp(baseline, *MAX_THUMBNAIL_DISTANCE_BY_BASELINE) * (1 - baseline)
        if max(1 - first.thumbnail @ second.thumbnail, 0) < max_distance:
            return True
        threshold = float(np.interp(baseline, *MIN_CORRELATION_BY_BASELINE))
        quantile = float(np.interp(baseline, *BLOCK_QUANTILE_BY_BASELINE))
        if _correlate_blocks(first.detail, second.detail, np.ones_like(first.detail), quantile) > threshold:
            return True
        return not strict and _correlate_aligned(first, second, quantile) > threshold

    def _read_pixels(self, row: int) -> np.ndarray:
        pixels = cv2.cvtColor(self._images[np.array([row])][0].astype(np.float32), cv2.COLOR_RGB2GRAY)
        interpolation = cv2.INTER_AREA if len(pixels) > IMAGE_SIZE else cv2.INTER_CUBIC
        return cv2.resize(pixels, (IMAGE_SIZE, IMAGE_SIZE), interpolation=interpolation)

    def _measure_baseline(self, row: int, thumbnail: np.ndarray) -> float:
        correlations = (self._thumbnails @ thumbnail)[self._sample_rows != row]
        return float(np.percentile(correlations, BASELINE_PERCENTILE, method="lower"))

    def _extract_features(self, row: int) -> _ImageFeatures:
        pixels = self._read_pixels(row)
        stretched_pixels = cv2.normalize(pixels, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        detector = cv2.SIFT.create(KEYPOINT_COUNT, contrastThreshold=0.01)
        keypoints, descriptors = detector.detectAndCompute(stretched_pixels, None)
        points = np.array([keypoint.pt for keypoint in keypoints], np.float32)
        thumbnail = _make_thumbnail(pixels)
        baseline = self._measure_baseline(row, thumbnail)
        return _ImageFeatures(pixels, thumbnail, _extract_detail(pixels), points, descriptors, baseline)


def _make_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return the image's layout as a unit vector, high-pass filtered to remove the illumination."""
    thumbnail = cv2.resize(pixels, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
    vector = (thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), 3)).ravel()
    return vector / max(float(np.linalg.norm(vector)), 0.1)


def _extract_detail(pixels: np.ndarray) -> np.ndarray:
    """Return the mixed derivative d²/dxdy, which is zero on horizontal and vertical lines such as borders."""
    return cv2.Sobel(cv2.GaussianBlur(pixels, (0, 0), 1.2), cv2.CV_32F, 1, 1)


def _estimate_transform(first: _ImageFeatures, second: _ImageFeatures) -> np.ndarray | None:
    """Return the affine map `[2, 3]` from `first` to `second`, or None if their keypoints support none."""
    if min(len(first.points), len(second.points)) < MIN_KEYPOINT_MATCHES:
        return None
    neighbors = cv2.BFMatcher().knnMatch(first.descriptors, second.descriptors, 2)
    matches = [
        nearest_match
        for nearest_match, second_nearest_match in neighbors
        if nearest_match.distance < 0.8 * second_nearest_match.distance
    ]
    if len(matches) < MIN_KEYPOINT_MATCHES:
        return None
    source_points = first.points[[match.queryIdx for match in matches]]
    target_points = second.points[[match.trainIdx for match in matches]]
    transform, _ = cv2.estimateAffine2D(source_points, target_points, ransacReprojThreshold=1.5, maxIters=200)
    if transform is None or not np.isfinite(transform).all():
        return None
    max_scale, min_scale = np.linalg.svd(transform[:, :2], compute_uv=False)
    return transform if max_scale < MAX_SCALE and min_scale > 1 / MAX_SCALE else None


def _correlate_aligned(first: _ImageFeatures, second: _ImageFeatures, quantile: float) -> float:
    if (transform := _estimate_transform(first, second)) is None:
        return 0.0
    shape = first.pixels.shape
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    aligned_pixels = cv2.warpAffine(second.pixels, transform, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    overlap = cv2.warpAffine(np.ones_like(aligned_pixels), transform, shape, flags=flags)
    mask = cv2.erode(overlap, np.ones((7, 7), np.uint8), borderValue=(0,))  # The filters' support crosses the border.
    return _correlate_blocks(first.detail, _extract_detail(aligned_pixels), mask, quantile)


def _correlate_blocks(first: np.ndarray, second: np.ndarray, mask: np.ndarray, quantile: float) -> float:
    """Return the lower of the overall correlation and the `quantile` of the blocks' correlations, within `mask`.

    Blocks that are flat in either image, such as clipped highlights, do not count in the quantile.
    """
    products = np.dstack([mask, mask * first * first, mask * second * second, mask * first * second])
    blocks = cv2.resize(products, (IMAGE_SIZE // BLOCK_SIZE,) * 2, interpolation=cv2.INTER_AREA).reshape(-1, 4)
    blocks = blocks[blocks[:, 0] > 0.5, 1:].astype(float)
    if len(blocks) < MIN_OVERLAP_BLOCKS:
        return 0.0
    means = blocks.mean(0)
    textured_blocks = blocks[(blocks[:, :2] > 1e-3 * means[:2] + 1e-6).all(1)]
    if not len(textured_blocks):
        return 0.0
    correlations = np.sort(textured_blocks[:, 2] / np.sqrt(textured_blocks[:, 0] * textured_blocks[:, 1]))
    return min(correlations[int(quantile * len(correlations))], means[2] / np.sqrt(means[0] * means[1]))
