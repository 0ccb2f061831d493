"""A library is what a distribution installed, whatever its folder is called."""

import importlib
import os
import sys
import sysconfig

import pytest

from cvkernel.engine.user_code import is_installed
from tests.scripts import run_script


@pytest.mark.parametrize(
    ("folder", "record", "expected"),
    [
        ("deps", "thing/__init__.py,,\nthing-1.dist-info/RECORD,,", True),
        ("deps", "other/__init__.py,,", False),
        ("editable", "_thing.pth,,\nthing-1.dist-info/RECORD,,", False),
        ("site-packages", None, False),
    ],
)
def test_a_module_is_a_librarys_if_a_distribution_lists_it(
    folder, record, expected, tmp_path, monkeypatch
):
    root = tmp_path / folder
    (root / "thing").mkdir(parents=True)
    (root / "thing/__init__.py").touch()
    if record is not None:
        (root / "thing-1.dist-info").mkdir()
        (root / "thing-1.dist-info/RECORD").write_text(record)
    monkeypatch.syspath_prepend(root)
    importlib.import_module("thing")
    try:
        assert is_installed("thing") is expected
    finally:
        del sys.modules["thing"]


@pytest.mark.parametrize("name", ["sys", "json.decoder", "unicodedata", "_sqlite3", "sklearn.tree"])
def test_python_and_its_libraries_are_installed(name):
    importlib.import_module(name)
    assert is_installed(name)


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
@pytest.mark.slow
def test_libraries_in_a_folder_of_any_name_can_be_run_saved_and_checkpointed(tmp_path):
    (tmp_path / "deps").symlink_to(sysconfig.get_path("purelib"))
    script = f"""
import os, sys
os.chdir({str(tmp_path)!r})
purelib = {sysconfig.get_path("purelib")!r}
sys.path[:] = [entry.replace(purelib, os.path.abspath("deps")) for entry in sys.path]
import cvkernel as cvk, sklearn.datasets, sklearn.naive_bayes
X, y = sklearn.datasets.load_iris(return_X_y=True)
cvk.evaluate(sklearn.naive_bayes.GaussianNB(), X, y, checkpoint="folds").save("saved")
print("deps" in sklearn.__file__, cvk.load("saved", trust=True).predict(X[::50]))
"""
    assert run_script(script) == "True [0 1 2]\n"
