import pytest


@pytest.fixture(autouse=True)
def _no_workers_for_quick_tests(monkeypatch):
    """Each test has its own environment, and so would start worker processes of its own."""
    monkeypatch.setattr("cvkernel.engine.backends.dispatcher._PATIENCE_SECONDS", 5.0)


@pytest.fixture
def fit_log(tmp_path, monkeypatch):
    """The folder in which the `Logged` adapter leaves a file per fit."""
    folder = tmp_path / "fits"
    folder.mkdir()
    monkeypatch.setenv("FIT_LOG", str(folder))
    return folder
