import pytest
import toy

from sawtk.models import EMA, EMAOptions, Network


@pytest.mark.parametrize(
    ("options", "expected_bias", "expected_running_mean"),
    [(dict(), 0.9, 0.9), (dict(warmup=False), 0.001, 0.001), (dict(warmup=False, buffers="copy"), 0.001, 1)],
)
def test_ema_update_moves_parameters_and_buffers_by_rate(options, expected_bias, expected_running_mean):
    network = Network(toy.build_encoder(type="toy_net"), 2)
    ema = EMA(network, EMAOptions(**options)).train()
    network.encoder.backbone[1].bias.data += 1
    network.encoder.backbone[1].running_mean += 1
    ema.update(*ema.get_tensor_pairs(network))
    batch_norm = ema.network.encoder.backbone[1]
    assert batch_norm.bias[0] == pytest.approx(expected_bias, rel=1e-4)
    assert batch_norm.running_mean[0] == pytest.approx(expected_running_mean, rel=1e-4)


def test_ema_network_stays_in_eval_mode():
    ema = EMA(Network(toy.build_encoder(type="toy_net"), 2), EMAOptions()).train()
    assert not ema.network.encoder.backbone[1].training
