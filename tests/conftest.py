import pytest


@pytest.fixture
def fit_log(tmp_path, monkeypatch):
    """The folder in which the `Logged` adapter leaves a file per fit."""
    from joblib.externals.loky import get_reusable_executor

    folder = tmp_path / "fits"
    folder.mkdir()
    monkeypatch.setenv("FIT_LOG", str(folder))
    get_reusable_executor().shutdown()  # idle workers would have an earlier test's environment
    return folder
