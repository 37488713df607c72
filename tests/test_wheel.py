import shutil
import sys
import zipfile

import pytest
import toy


def list_package_files(root):
    paths = (root / "sawtk").rglob("*.*")
    return {path.relative_to(root).as_posix() for path in paths if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """The extracted contents of a wheel that is built from a copy of the checkout."""
    directory = tmp_path_factory.mktemp("wheel")
    ignore = shutil.ignore_patterns(".*", "data", "work_dirs", "tests", "build", "*.egg-info", "__pycache__")
    checkout = shutil.copytree(toy.ROOT, directory / "checkout", ignore=ignore)
    process = toy.run_subprocess(
        sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", directory, cwd=checkout
    )
    assert process.returncode == 0, process.stderr
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


def test_wheel_contains_every_package_file(site_directory):
    assert list_package_files(site_directory.parent / "checkout") - list_package_files(site_directory) == set()


def test_wheel_trains_a_child_of_a_shipped_config_outside_the_checkout(site_directory, tmp_path):
    (tmp_path / "child.py").write_text(
        "_base_ = '{{$SAWTK_CONFIGS:configs}}/demo.py'\ntrain_cfg = dict(max_epochs=1)\n"
    )
    arguments = ["-m", "sawtk", "train", "child.py", "--cfg-options", "train_cfg.iters_per_epoch=2"]
    process = toy.run_subprocess(sys.executable, *arguments, cwd=tmp_path, PYTHONPATH=str(site_directory))
    assert f"value of {site_directory}/sawtk/configs" in process.stdout
    assert "Recall in the last evaluation" in process.stdout
    assert (tmp_path / "work_dirs/child/report.html").exists()
