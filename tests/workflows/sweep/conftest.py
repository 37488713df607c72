import pytest
import toy


@pytest.fixture(scope="module", autouse=True)
def worker_python_path():
    """Let worker processes import `sawtk` and `toy` from this checkout."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("PYTHONPATH", toy.make_environment()["PYTHONPATH"])
        yield
