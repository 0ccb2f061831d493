"""What earlier releases saved opens whole. `releases.py` made the archives."""

import json
import shutil
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import cvkernel as cvk
from tests.storage.releases import INPUTS, observe
from tests.storage.test_models import assert_names_nothing_private

ARCHIVES = sorted(Path(__file__).parent.glob("version_*.zip"))
SAID = {path: json.loads(zipfile.Path(path, "said.json").read_text()) for path in ARCHIVES}
SAVED = [
    pytest.param(path, name, id=f"{path.stem}-{name}")
    for path in ARCHIVES
    for name in SAID[path]["results"]
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("releases")
    for path in ARCHIVES:
        shutil.unpack_archive(path, root / path.stem)
    return root


def assert_says(result, X, said):
    seen = observe(result, X)
    assert seen.keys() == said.keys() - ({"predict", "predict_proba"} if X is None else set())
    for name, values in seen.items():
        if name.startswith("predict") and np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(values, said[name], rtol=1e-5, atol=1e-7, err_msg=name)
        else:
            np.testing.assert_equal(values, said[name], err_msg=name)


@pytest.mark.parametrize(("path", "name"), SAVED)
def test_scores_and_predictions(unpacked, path, name):
    assert_says(cvk.load(unpacked / path.stem / name), None, SAID[path]["results"][name]["said"])


@pytest.mark.parametrize(("path", "name"), SAVED)
def test_models_predict_the_same_also_when_saved_again(unpacked, tmp_path, path, name):
    entry, then = SAID[path]["results"][name], SAID[path]["versions"]
    if then["python"] != "{}.{}".format(*sys.version_info):
        pytest.skip("Pickled code is tied to its Python.")
    if version("scikit-learn").split(".")[:2] != then["scikit-learn"].split(".")[:2]:
        pytest.skip("Pickled estimators are tied to their scikit-learn.")
    X = INPUTS.get(entry["input"])
    loaded = cvk.load(unpacked / path.stem / name, trust=True)
    assert_says(loaded, X, entry["said"])
    loaded.save(tmp_path)
    assert_names_nothing_private(tmp_path)
    assert_says(cvk.load(tmp_path, trust=True), X, entry["said"])
