import pytest
from toy.thermal import make_thermal_config, train_thermal_run

import sawtk
from sawtk.errors import SawtkError


def test_write_csv_does_not_replace_its_output_after_a_run_trained_on_it(tmp_path):
    predictor = sawtk.load(train_thermal_run(tmp_path))
    csv_path = tmp_path / "predictions.csv"
    for _ in range(2):  # An unmodified output is replaceable until it is used for training.
        predictor.write_csv([tmp_path / "new"], csv_path)
    sawtk.train(make_thermal_config(str(csv_path)), tmp_path / "retrained", overrides={"train_cfg.iters_per_epoch": 1})
    with pytest.raises(SawtkError, match="used for training"):
        predictor.write_csv([tmp_path / "labeled"], csv_path)


def test_predict_rejects_an_argument_that_is_not_an_image(finished_run):
    with pytest.raises(SawtkError, match="images is None, expected a path"):
        sawtk.load(finished_run).predict(None)
