import sys

import pytest
import toy


def test_build_parser_does_not_import_torch_numpy_or_mmengine():
    code = (
        "import sys; from sawtk.cli.main import build_parser; build_parser(); "
        "print({'torch', 'numpy', 'mmengine'} & set(sys.modules))"
    )
    assert toy.run_subprocess(sys.executable, "-c", code).stdout == "set()\n"


@pytest.mark.parametrize("command", ["fit", "predict", "export", "report", "train", "test", "sweep"])
def test_command_prints_its_help(cli, command):
    status, stdout, _ = cli(command, "--help")
    assert status == 0
    assert stdout.startswith(f"usage: sawtk {command}")


def test_missing_command_is_a_usage_error(cli):
    status, _, stderr = cli()
    assert status == 2
    assert "required: COMMAND" in stderr
