import copy
import pickle

import pytest
import torch
from torch import nn

from sawtk.runtime import frozen_winograd


def build_convolutions(bias=True):
    direct = nn.Conv2d(64, 72, 3, padding=1, bias=bias)
    frozen = copy.deepcopy(direct)
    frozen_winograd.use_frozen_winograd(frozen)
    if type(frozen) is nn.Conv2d:
        pytest.skip("The CPU or the PyTorch build lacks the kernels.")
    return direct, frozen


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize(("batch_size", "size"), [(17, 4), (5, 7), (19, 14), (1, 70)])
@torch.no_grad()
def test_output_matches_the_direct_convolution(batch_size, size, bias):
    direct, frozen = build_convolutions(bias)
    images = torch.randn(batch_size, 64, size, size)
    torch.testing.assert_close(frozen(images), direct(images), rtol=0, atol=1e-4)
    assert frozen._packed_parameters is not None


@pytest.mark.parametrize("shape", [(1, 64, 7, 7), (4, 64, 16, 12), (32, 64, 2, 2)])
@torch.no_grad()
def test_unsupported_shape_uses_the_direct_convolution(shape):
    direct, frozen = build_convolutions()
    images = torch.randn(shape)
    assert frozen(images).equal(direct(images))


def test_gradients_use_the_direct_convolution():
    images = torch.randn(1, 64, 16, 16, requires_grad=True)
    expected, actual = (torch.autograd.grad(module(images).sum(), images)[0] for module in build_convolutions())
    assert actual.equal(expected)


@torch.no_grad()
def test_module_can_be_pickled_after_a_call():
    _, frozen = build_convolutions()
    images = torch.randn(1, 64, 16, 16)
    expected = frozen(images)
    assert pickle.loads(pickle.dumps(frozen))(images).equal(expected)


@torch.no_grad()
def test_batches_of_changing_size_equal_the_direct_convolution():
    convolution = nn.Conv2d(64, 64, 3, padding=1)
    inputs = torch.randn(9, 64, 8, 8, generator=torch.Generator().manual_seed(0))
    expected = convolution(inputs)
    frozen_winograd.use_frozen_winograd(convolution)
    for count in (5, 9, 4, 9):
        torch.testing.assert_close(convolution(inputs[:count]), expected[:count], atol=1e-4, rtol=0)
