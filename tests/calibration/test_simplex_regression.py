import pytest
import torch

from sawtk.calibration.simplex_regression import CONCENTRATIONS, regress_on_simplex


@pytest.mark.parametrize(("fraction", "deviation"), [(0.5, 0.02), (0.2, 0.05), (0.1, 0.02)])
def test_posterior_matches_numerical_integration_for_two_classes(fraction, deviation):
    matrix = torch.tensor([[0.75, 0.25], [0.25, 0.75]]).double()
    observation = torch.tensor([fraction, 1 - fraction], dtype=torch.float64) @ matrix
    covariance = deviation**2 * torch.tensor([[1, -1], [-1, 1]]).double()
    values = torch.linspace(1e-4, 1 - 1e-4, 5000).double()
    concentrations = torch.tensor(CONCENTRATIONS).double()[:, None]
    log_prior = (
        torch.distributions.Beta(concentrations, concentrations).log_prob(values) - concentrations.log() ** 2 / 2
    )
    posterior = (log_prior.logsumexp(0) - (0.5 * (values - fraction) / deviation) ** 2 / 2).softmax(0)
    expected = [float(posterior @ values), float(values[(posterior.cumsum(0) < 0.95).sum()])]
    marginals = regress_on_simplex(matrix, observation, covariance)
    actual = [float(marginals.compute_moments()[0][0]), float(marginals.compute_quantiles(0.95)[0])]
    assert actual == pytest.approx(expected, abs=deviation / 2)
