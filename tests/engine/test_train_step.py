import pytest
import torch
import toy


def test_gradient_norm_is_clipped(tmp_path):
    runner, batch = toy.build_runner_and_batch(tmp_path, {"optim_wrapper.clip_grad_norm": 0.01})
    runner.train_loop.train_step(batch)
    gradients = torch.cat([parameter.grad.flatten() for parameter in runner.model.network.parameters()])
    assert float(gradients.norm()) == pytest.approx(0.01, rel=1e-4)
