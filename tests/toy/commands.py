"""Runs commands that must fail, through the `cli` fixture."""

from toy.configs import write_config_file


def get_command_error(cli, *arguments):
    """Assert that the command exits with status 1 and prints one error line, and return that line."""
    status, _, stderr = cli(*arguments)
    assert status == 1
    assert stderr.count("\n") == 1
    assert stderr.startswith("error: ")
    return stderr


def get_train_error(cli, directory, *arguments, overrides=None, work_dir=None):
    """Return the error of `sawtk train` on the toy config. `work_dir` defaults to `directory / "run"`."""
    config_path = write_config_file(directory, overrides)
    return get_command_error(cli, "train", config_path, "--work-dir", work_dir or directory / "run", *arguments)
