"""Lower confidence bounds on a success rate, for weighted images in groups."""

import math
from typing import NamedTuple

import numpy as np

CONFIDENCE_LEVEL = 0.9
"""The probability with which a promised target holds on new images."""
ALPHA = 1 - CONFIDENCE_LEVEL
_MAX_SAMPLE_FACTOR = 1000


class Outcomes(NamedTuple):
    """The total weights of successes and errors, and their variances: the sums of each group's squared total.

    Attributes:
        unobserved_error: The weight of one further group of errors, which the bound allows for.
    """

    successes: float
    success_variance: float
    errors: float
    error_variance: float
    unobserved_error: float

    @property
    def rate(self) -> float:
        return self.successes / (self.successes + self.errors) if self.successes else 0.0


def count_outcomes(
    is_success: np.ndarray, group_indices: np.ndarray, weights: np.ndarray | float = 1.0, error_weight: float = 1.0
) -> Outcomes:
    """Sum the outcomes `[N]` of images with `weights`. `error_weight` is the typical weight of a possible error."""
    successes = np.bincount(group_indices, weights * is_success)
    errors = np.bincount(group_indices, weights * ~is_success)
    group_sizes = np.bincount(group_indices)
    mean_group_size = group_sizes @ group_sizes / max(len(group_indices), 1)
    totals = successes.sum(), successes @ successes, errors.sum(), errors @ errors, error_weight * mean_group_size
    return Outcomes(*map(float, totals))


def compute_lower_bound(outcomes: Outcomes, alpha: float = ALPHA) -> float:
    """Return a rate that the true one exceeds with probability `1 - alpha`.

    Each total is modeled as a gamma variable with its mean and variance, after adding `unobserved_error` to the errors.
    For independent images of equal weight, the result is exactly the Clopper-Pearson bound.
    """
    if not outcomes.successes:
        return 0.0
    errors = outcomes.errors + outcomes.unobserved_error
    success_scale = outcomes.success_variance / outcomes.successes
    error_scale = (outcomes.error_variance + outcomes.unobserved_error**2) / errors
    quantile = _compute_beta_quantile(alpha, outcomes.successes / success_scale, errors / error_scale)
    return success_scale * quantile / (success_scale * quantile + error_scale * (1 - quantile))


def estimate_required_count(outcomes: Outcomes, image_count: int, target: float, alpha: float = ALPHA) -> int | None:
    """Return how many images bound the rate by `target`, if they have the rate of the present `image_count`.

    Return None if the rate is too close to `target` for any practical number.
    """

    def is_sufficient(count: int) -> bool:
        totals = [total * count / image_count for total in outcomes[:4]]
        return compute_lower_bound(Outcomes._make([*totals, outcomes.unobserved_error]), alpha) >= target

    lower, upper = image_count, _MAX_SAMPLE_FACTOR * max(image_count, math.ceil(1 / (1 - target)))
    if not is_sufficient(upper):
        return None
    while upper - lower > 1:
        middle = (lower + upper) // 2
        lower, upper = (lower, middle) if is_sufficient(middle) else (middle, upper)
    return upper


def _compute_beta_quantile(probability: float, a: float, b: float) -> float:
    lower, upper = 0.0, 1.0
    for _ in range(30):
        middle = (lower + upper) / 2
        lower, upper = (middle, upper) if _compute_beta_cdf(middle, a, b) < probability else (lower, middle)
    return lower


def _compute_beta_cdf(x: float, a: float, b: float) -> float:
    """Return the regularized incomplete beta function, from its continued fraction by Lentz's method."""
    is_reflected = x > (a + 1) / (a + b + 2)  # The fraction converges quickly only below this value.
    if is_reflected:
        x, a, b = 1 - x, b, a
    fraction, numerator_ratio, denominator_ratio = 1.0, 1.0, 0.0
    for index in range(1, 10_000):
        m = index // 2
        term = (-(a + m) * (a + b + m) if index % 2 else m * (b - m)) * x / ((a + index - 1) * (a + index))
        denominator_ratio = 1 / (1 + term * denominator_ratio or 1e-300)
        numerator_ratio = 1 + term / numerator_ratio or 1e-300
        fraction *= numerator_ratio * denominator_ratio
        if abs(numerator_ratio * denominator_ratio - 1) < 1e-12:
            break
    log_factor = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) + a * math.log(x) + b * math.log1p(-x)
    value = math.exp(log_factor) / (a * fraction)
    return 1 - value if is_reflected else value
