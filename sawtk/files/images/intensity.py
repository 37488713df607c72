"""Maps high-depth samples (every type but uint8 and bool) to 8 bits.

An intensity range is stored per model, never fitted per image, because brightness can distinguish classes.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from sawtk.errors import SawtkError

SampleKind = Literal["integer", "float"]
IntensityRanges = Mapping[str, Sequence[float]] | Literal["fixed"]
"""`[black, white]` by sample kind. `fixed` is the rule of release 0.1.0: `NOMINAL_RANGES`, and no layout checks."""

NOMINAL_RANGES = {"integer": (0.0, 65535.0), "float": (0.0, 1.0)}
# The next three values are multiples of a range's span.
MAX_PIXEL_EXCESS = 0.5  # An isolated pixel further outside the range is a hot or dead pixel.
MAX_IMAGE_EXCESS = 2.0  # An atypical image further outside the range does not widen it.
MAX_CLIPPED_EXCESS = 4.0  # An image with a quarter of its samples further outside has other units.
ATYPICAL_FRACTION = 1 / 8


def get_sample_kind(dtype: np.dtype) -> SampleKind:
    return "float" if dtype.kind == "f" else "integer"


def check_intensity_ranges(ranges: Mapping[str, Sequence[float]]) -> None:
    """Raise `SawtkError` unless `ranges` maps sample kinds to ascending pairs of finite numbers."""
    for kind, limits in ranges.items():
        is_pair = isinstance(limits, list | tuple) and len(limits) == 2
        is_numeric_pair = is_pair and all(isinstance(limit, int | float) for limit in limits)
        if kind not in NOMINAL_RANGES or not is_numeric_pair or not -math.inf < limits[0] < limits[1] < math.inf:
            raise SawtkError(
                f"data.intensity_ranges has {kind}={limits!r}. "
                "Expected integer=[black, white] or float=[black, white], with black < white."
            )


def measure_extrema(samples: np.ndarray) -> np.ndarray:
    """Return `[min, max, filtered min, filtered max]` of the finite samples of an HWC image, or four NaNs.

    The filter is a 3 x 3 median, which removes hot pixels and defective columns at any image size.
    """
    import cv2

    is_finite = np.isfinite(samples)
    finite_samples = samples if is_finite.all() else samples[is_finite]
    if not finite_samples.size:
        return np.full(4, np.nan)
    if finite_samples is not samples:
        samples = np.where(is_finite, samples, np.median(finite_samples))
    filtered_samples = cv2.medianBlur(
        np.ascontiguousarray(samples, np.uint16 if samples.dtype == np.uint16 else "f4"), 3
    )
    if min(filtered_samples.shape[:2]) > 2:
        filtered_samples = filtered_samples[1:-1, 1:-1]  # Border replication would preserve two adjacent hot pixels.
    return np.array(
        [finite_samples.min(), finite_samples.max(), filtered_samples.min(), filtered_samples.max()], np.float64
    )


def estimate_range(extrema_by_class: Sequence[np.ndarray], kind: SampleKind, has_8_bit_images: bool) -> list[float]:
    """Return `[black, white]` from the `measure_extrema` rows of each class.

    Outliers are detected within each class, so a rare bright class is inside the range.
    """
    extrema = np.concatenate(extrema_by_class)
    low = min(np.quantile(rows[:, 2], ATYPICAL_FRACTION, method="lower") for rows in extrema_by_class)
    high = max(-np.quantile(-rows[:, 3], ATYPICAL_FRACTION, method="lower") for rows in extrema_by_class)
    low, high = _widen_range(low, high, extrema[:, 2:], MAX_IMAGE_EXCESS)
    low, high = _widen_range(low, high, extrema[:, :2], MAX_PIXEL_EXCESS)
    if low == high:
        return [min(low, 0.0), max(high, NOMINAL_RANGES[kind][1])]
    # Data that fills its nominal range keeps it, and so matches 8-bit copies of the same images.
    white = 1.0 if high <= 1 and kind == "float" else 2.0 ** max(8, math.ceil(math.log2(max(high, 0) + 1))) - 1
    if low >= 0 and high - low > white / 4 and (has_8_bit_images or white in (1, 65535)):
        return [0.0, white]
    # The limits lie on a coarse grid, so that additional labels seldom invalidate the caches.
    grid_step = 2.0 ** math.floor(math.log2((high - low) / 8))
    endpoint_offset = float(grid_step > 1 and high.is_integer())  # 12-bit counts end at 4095, not 4096.
    return [
        math.floor(low / grid_step) * grid_step,
        math.ceil((high + endpoint_offset) / grid_step) * grid_step - endpoint_offset,
    ]


def _widen_range(low: float, high: float, candidates: np.ndarray, max_excess: float) -> tuple[float, float]:
    margin = max_excess * (high - low) or math.inf
    included_values = candidates[(candidates >= low - margin) & (candidates <= high + margin)]
    return float(included_values.min(initial=low)), float(included_values.max(initial=high))


def select_range(samples: np.ndarray, ranges: IntensityRanges) -> Sequence[float]:
    """Return `[black, white]` for `samples`, or raise `SawtkError` if they evidently have other units."""
    kind = get_sample_kind(samples.dtype)
    limits = None if isinstance(ranges, str) else ranges.get(kind)
    black, white = limits or NOMINAL_RANGES[kind]
    finite_samples = samples[np.isfinite(samples)] if kind == "float" else samples
    if not finite_samples.size:
        return black, white
    low, high = float(finite_samples.min()), float(finite_samples.max())
    description = f"its {samples.dtype.name} values are from {low:g} to {high:g}"
    if limits:
        margin = MAX_CLIPPED_EXCESS * (white - black)
        has_outliers = low < high and (low < black - margin or high > white + margin)
        if has_outliers and np.mean((finite_samples < black - margin) | (finite_samples > white + margin)) > 0.25:
            raise SawtkError(
                f"{description}, far outside the model's intensity range of {black:g} to {white:g}. "
                "Convert it to the units of the training images."
            )
        return limits
    has_nominal_range = low >= 0 and high <= 1 if kind == "float" else samples.dtype == np.uint16
    if has_nominal_range and kind == "integer" and ranges != "fixed" and (high < 2**12 or 0 < high - low < 2**10):
        has_nominal_range = not (samples % 257).any()  # Multiples of 257 are a converted 8-bit image.
    if not has_nominal_range:
        raise SawtkError(
            f"{description}, and the model has no intensity range for {kind} images because it was trained on none. "
            "Convert it to the training images' format, uint8, full-range uint16 or floats from 0 to 1, "
            "or train on such images."
        )
    return black, white


def quantize_samples(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map `black` to 0 and `white` to 255. Values outside are clipped, and NaN is 0."""
    offsets = samples.astype(np.result_type(samples.dtype, np.float32))
    np.fmin(np.fmax(offsets, black, out=offsets), white, out=offsets)
    offsets -= black
    scaled = np.multiply(offsets, 255 / (white - black), dtype=np.float32)
    return np.rint(scaled, out=scaled).astype(np.uint8)
