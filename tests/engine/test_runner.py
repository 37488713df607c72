"""The attributes of MMEngine's runner that custom hooks and visualizer back ends read."""

import toy


def test_cfg_includes_the_default_seed(tmp_path):
    assert toy.build_runner(tmp_path).cfg.randomness.seed == 0


def test_val_interval_is_that_of_the_config(tmp_path):
    assert toy.build_runner(tmp_path, {"train_cfg.val_interval": 3}).val_interval == 3
