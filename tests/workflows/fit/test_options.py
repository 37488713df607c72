import pytest

from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError
from sawtk.workflows.fit.options import parse_env_options


@pytest.mark.parametrize("overrides", [{"env_cfg.threads": 3, "model.threshold": 0.9}, {"env_cfg": {"threads": 3}}])
def test_parse_env_options_reads_dotted_and_nested_keys(overrides):
    assert parse_env_options(overrides) == EnvOptions(threads=3)


@pytest.mark.parametrize("overrides", [{"env_cfg.devise": "cpu"}, {"env_cfg.device": "gpu"}, {"env_cfg": "cpu"}])
def test_parse_env_options_rejects_an_invalid_section(overrides):
    with pytest.raises(SawtkError, match="env_cfg"):
        parse_env_options(overrides)
