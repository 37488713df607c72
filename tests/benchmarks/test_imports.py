"""The benchmarks import internal modules, so a refactoring can break them."""

import sys

import toy

BENCHMARKS_DIRECTORY = toy.ROOT / "benchmarks"


def test_every_benchmark_can_be_imported():
    """The imports set an environment variable and add registry entries, so they run in a subprocess."""
    module_names = sorted(path.stem for path in BENCHMARKS_DIRECTORY.glob("*.py"))
    result = toy.run_subprocess(sys.executable, "-c", f"import {', '.join(module_names)}", cwd=BENCHMARKS_DIRECTORY)
    assert result.returncode == 0, result.stderr
