import os

import pytest


@pytest.fixture(autouse=True)
def _auto_stays_here(monkeypatch):
    """Many tests watch fits from this process, and none may depend on how long one took."""
    monkeypatch.setattr("cvkernel.engine.backends.placement._SEND_SECONDS", 1e6)
    monkeypatch.setattr("cvkernel.engine.backends.placement._UNTIMED_BYTES", (1e12, 1e12))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """pytest names each test in the environment, and another environment needs other workers."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)


@pytest.fixture
def fit_log(tmp_path, monkeypatch):
    """The folder in which the `Logged` adapter leaves a file per fit."""
    folder = tmp_path / "fits"
    folder.mkdir()
    monkeypatch.setenv("FIT_LOG", str(folder))
    return folder
