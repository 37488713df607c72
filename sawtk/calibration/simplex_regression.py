"""Bayesian linear regression whose coefficients are positive and sum to 1, by expectation propagation."""

from typing import NamedTuple

import torch
from torch import Tensor

CONCENTRATIONS = (0.0625, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
"""The prior is a mixture of symmetric Dirichlet distributions, from sparse to nearly uniform coefficients."""
MAX_EVIDENCE_COUNT = 30
"""The evidence for a concentration counts as at most this many coefficients, since the covariance is approximate."""
ITERATION_COUNT = 10
STEP_SIZE = 0.7
"""The damping of the parallel site updates."""
BIN_COUNT = 100
_RADIUS = 5.0
"""A marginal's bins end where its Gaussian factor has fallen as much as at this many standard deviations."""
_VARIANCE_FLOOR = 1e-11
"""Observations sum to 1, so their covariance is singular. The floor also makes the coefficients sum to 1."""
_MIN_SITE_PRECISION = 0.02
"""Relative to K squared. A concentration below 1 is not log-concave, and could give a site a negative precision."""


class Marginals(NamedTuple):
    """Histograms of K coefficients: ascending bin `edges` `[K, B + 1]`, and the bins' `probabilities` `[K, B]`."""

    edges: Tensor
    probabilities: Tensor

    def compute_moments(self) -> tuple[Tensor, Tensor]:
        """Return the means and the variances, both `[K]`."""
        centers = _compute_centers(self.edges)
        means = (centers * self.probabilities).sum(1)
        return means, ((centers - means[:, None]).square() * self.probabilities).sum(1)

    def compute_quantiles(self, level: float) -> Tensor:
        """Return the value `[K]` that each coefficient is below with probability `level`."""
        covered_fractions = 1 + (level - self.probabilities.cumsum(1)) / self.probabilities
        return self.edges[:, 0] + (covered_fractions.clamp(0, 1) * self.edges.diff()).sum(1)


def regress_on_simplex(matrix: Tensor, observation: Tensor, covariance: Tensor) -> Marginals:
    """Return the posterior of x `[K]`, given that `observation` is Gaussian with mean `x @ matrix` and `covariance`.

    All arguments are float64. `observation` `[K]` and each row of `matrix` `[K, K]` sum to 1. The prior's factor for
    each x[k] is approximated by a Gaussian site (Minka, 2001), so an iteration costs one matrix inversion.
    """
    size = len(matrix)
    factor = torch.linalg.cholesky(covariance + _VARIANCE_FLOOR * torch.eye(size))
    whitened = torch.linalg.solve_triangular(factor, torch.column_stack([matrix.T, observation]), upper=False)
    data_precision = whitened[:, :-1].T @ whitened[:, :-1]
    data_shift = whitened[:, :-1].T @ whitened[:, -1]
    # A shift is a precision times a mean. The sites start with a mean and a standard deviation of 1 / K.
    site_precision = torch.full_like(observation, size**2)
    site_shift = site_precision / size
    for _ in range(ITERATION_COUNT):
        factor = torch.linalg.cholesky(data_precision + site_precision.diag())
        means = torch.cholesky_solve((data_shift + site_shift)[:, None], factor)[:, 0]
        precision = 1 / torch.cholesky_inverse(factor).diagonal()
        cavity_precision = (precision - site_precision).clamp(min=_MIN_SITE_PRECISION)
        cavity_shift = precision * means - site_shift
        marginals = _apply_prior(cavity_shift / cavity_precision, 1 / cavity_precision)
        means, variances = marginals.compute_moments()
        new_precision = (1 / variances - cavity_precision).clamp(min=_MIN_SITE_PRECISION * size**2)
        site_shift = site_shift.lerp(means * (cavity_precision + new_precision) - cavity_shift, STEP_SIZE)
        site_precision = site_precision.lerp(new_precision, STEP_SIZE)
    return marginals


def _apply_prior(means: Tensor, variances: Tensor) -> Marginals:
    """Multiply K Gaussians by the prior, weighting each concentration by its evidence and a log-normal hyperprior.

    Dirichlet(a) is the distribution of K independent Gamma(a, rate a * K) variables, given that their sum is 1.
    """
    radii = ((means - means.clamp(0, 1)).square() + _RADIUS**2 * variances).sqrt()
    starts, ends = (means - radii).clamp(min=0), (means + radii).clamp(max=1)
    edges = starts[:, None].lerp(ends[:, None], torch.linspace(0, 1, BIN_COUNT + 1).double().square())
    centers = _compute_centers(edges)
    shapes = torch.tensor(CONCENTRATIONS).double()[:, None, None]
    rates = shapes * len(means)
    # `[concentrations, K, B]`. x^(a - 1) is integrated exactly over each bin, since it can be unbounded at 0.
    log_masses = edges.pow(shapes).diff().log() - rates * centers + shapes * rates.log() - (shapes + 1).lgamma()
    log_masses -= (centers - means[:, None]).square() / (2 * variances[:, None])
    log_sum_density = rates * rates.log() - rates.lgamma() - rates
    log_weights = log_masses.logsumexp(2, keepdim=True).sum(1, keepdim=True) - log_sum_density
    weights = (min(MAX_EVIDENCE_COUNT / len(means), 1) * log_weights - shapes.log().square() / 2).softmax(0)
    return Marginals(edges, (weights * log_masses.softmax(2)).sum(0))


def _compute_centers(edges: Tensor) -> Tensor:
    return (edges[:, 1:] + edges[:, :-1]) / 2
