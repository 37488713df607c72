import torch
from torch import nn

from sawtk.engine.muon import Muon, orthogonalize_matrix


def test_orthogonalize_matrix_moves_the_singular_values_close_to_one():
    singular_values = torch.linalg.svdvals(orthogonalize_matrix(torch.randn(40, 8) * torch.logspace(0, 1.3, 8)))
    assert 0.6 < singular_values.min() <= singular_values.max() < 1.3


def test_linear_weight_update_equals_adamw():
    muon_weight = nn.Parameter(torch.ones(2, 3))
    adamw_weight = nn.Parameter(torch.ones(2, 3))
    muon = Muon(0.1, 0.8, 0.5, params=[muon_weight])
    adamw = torch.optim.AdamW([adamw_weight], 0.1, (0.8, 0.99), weight_decay=0.5)
    for gradient in torch.randn(3, 2, 3):
        muon_weight.grad = gradient
        adamw_weight.grad = gradient.clone()
        muon.step()
        adamw.step()
    torch.testing.assert_close(muon_weight, adamw_weight)


def test_convolution_update_is_the_orthogonalized_gradient_plus_weight_decay():
    weight = nn.Parameter(torch.ones(4, 2, 3, 3))
    weight.grad = torch.randn_like(weight)
    Muon(torch.tensor(0.1), weight_decay=0.5, params=[weight]).step()
    expected = 0.95 - 0.1 * 0.2 * 18**0.5 * orthogonalize_matrix(weight.grad.flatten(1))
    torch.testing.assert_close(weight.flatten(1), expected, atol=1e-4, rtol=0)
