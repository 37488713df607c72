import os
import shlex

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(capfd):
    """Return a function that runs the command line in this process, and returns `(exit_status, stdout, stderr)`."""
    from sawtk.cli.main import main

    def run_cli(*arguments):
        capfd.readouterr()
        try:
            main(shlex.split(arguments[0]) if len(arguments) == 1 else list(map(str, arguments)))
            exit_status = 0
        except SystemExit as system_exit:
            exit_status = system_exit.code
        return exit_status, *capfd.readouterr()

    return run_cli


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    """The work directory of a finished toy run."""
    import toy

    import sawtk

    work_dir = tmp_path_factory.mktemp("finished_run")
    sawtk.train(toy.make_config(), work_dir)
    return work_dir


@pytest.fixture(scope="module")
def data_root(tmp_path_factory):
    """A directory with small files in the format of each benchmark dataset."""
    import benchmark_files

    root = tmp_path_factory.mktemp("data")
    benchmark_files.write_cifar(root, 10)
    benchmark_files.write_cifar(root, 100)
    benchmark_files.write_stl(root)
    benchmark_files.write_fashion(root)
    return root
