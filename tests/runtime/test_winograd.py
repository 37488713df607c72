import pytest
import torch

from sawtk.runtime import winograd


@pytest.mark.parametrize("image_size", [4, 7, 8, 14])
def test_output_and_gradients_match_the_direct_convolution(image_size, monkeypatch):
    monkeypatch.setattr(winograd, "CHUNK_PIXELS", 1)
    images = torch.randn(19, 5, image_size, image_size, requires_grad=True)
    weight = torch.randn(6, 5, 3, 3, requires_grad=True)
    output_grad = torch.randn(19, 6, image_size, image_size)
    actual, expected = (
        (output, *torch.autograd.grad(output, (images, weight), output_grad))
        for output in (winograd.convolve_3x3(images, weight), torch.conv2d(images, weight, padding=1))
    )
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=3e-3)
