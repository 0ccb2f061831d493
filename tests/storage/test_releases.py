"""What earlier releases saved opens whole. `releases.py` made the archives."""

import json
import pickle
import re
import shutil
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import cvkernel as cvk
from tests.storage.releases import INPUTS, observe, observe_more
from tests.storage.test_models import assert_names_nothing_private

HERE = Path(__file__).parent
ARCHIVES = sorted(HERE.glob("version_*.zip"))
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


def load(folder, **options):
    found = cvk.load(folder, **options)
    return found.best if isinstance(found, cvk.SearchResult) else found


def as_nan(values):
    """A missing text label is None on pandas 2, and NaN on pandas 3."""
    return [np.nan if v is None else v for v in values] if isinstance(values, list) else values


def assert_says(result, X, said):
    seen = observe(result, X)
    assert seen.keys() == said.keys() - ({"predict", "predict_proba"} if X is None else set())
    for name, values in seen.items():
        if name.startswith("predict") and np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(values, said[name], rtol=1e-5, atol=1e-7, err_msg=name)
        else:
            np.testing.assert_equal(as_nan(values), as_nan(said[name]), err_msg=name)


@pytest.mark.parametrize(("path", "name"), SAVED)
def test_scores_and_predictions(unpacked, path, name):
    assert_says(load(unpacked / path.stem / name), None, SAID[path]["results"][name]["said"])


@pytest.mark.parametrize(("path", "name"), SAVED)
def test_info_the_table_and_calibration_need_no_models(unpacked, path, name):
    loaded, entry = load(unpacked / path.stem / name), SAID[path]["results"][name]
    info, frame = json.loads(json.dumps(loaded.info, allow_nan=False)), loaded.to_frame()
    said = entry["said"]
    assert info | entry.get("info", {}) == info
    assert (info["plan"]["folds"], info["plan"]["rows"]) == (len(said["scores"]), len(said["oof"]))
    scored = [(fold, row) for fold, (_, valid) in enumerate(loaded.plan) for row in sorted(valid)]
    assert sorted(zip(frame["fold"], frame["row"], strict=True)) == scored
    if "prediction" in frame and loaded.plan.n_repeats == 1:
        assert frame["prediction"].tolist() == [said["oof"][row] for row in frame["row"]]
    if can_calibrate(loaded):
        assert np.isfinite(loaded.calibrate().score("log_loss")).all()


def can_calibrate(result):
    has_scores = result.oof_proba is not None or result.oof_decision is not None
    return has_scores and result.threshold is None and not result.info["calibration"]


def require_its_versions(path):
    then = SAID[path]["versions"]
    if then["python"] != "{}.{}".format(*sys.version_info):
        pytest.skip("Pickled code is tied to its Python.")
    if version("scikit-learn").split(".")[:2] != then["scikit-learn"].split(".")[:2]:
        pytest.skip("Pickled estimators are tied to their scikit-learn.")


@pytest.mark.filterwarnings("ignore:cvkernel 0.1 saved this rank blend")
@pytest.mark.parametrize(("path", "name"), SAVED)
def test_models_predict_the_same_also_when_exported_or_saved_again(unpacked, tmp_path, path, name):
    require_its_versions(path)
    entry = SAID[path]["results"][name]
    X = INPUTS.get(entry["input"])
    loaded = load(unpacked / path.stem / name, trust=True)
    if missing := re.match(r"they need (torch|keras|catboost)\b", loaded.record.no_models or ""):
        pytest.importorskip(missing[1])
    assert_says(loaded, X, entry["said"])
    more = observe_more(loaded, X) if "more" in entry else {}
    for key, values in entry.get("more", {}).items():
        np.testing.assert_allclose(more[key], values, rtol=1e-5, atol=1e-7, err_msg=key)
    if X is not None:
        shipped = loaded.calibrate() if can_calibrate(loaded) and name != "rank blend" else loaded
        served = pickle.loads(pickle.dumps(shipped.export()))
        np.testing.assert_array_equal(served.predict(X), shipped.predict(X))
    loaded.save(tmp_path)
    assert_names_nothing_private(tmp_path)
    assert_says(cvk.load(tmp_path, trust=True), X, entry["said"])


def test_a_search_keeps_its_table(unpacked):
    found = cvk.load(unpacked / "version_3" / "whole search")
    assert sorted(found.table["param_alpha"]) == [1, 9] and found.best_params == {"alpha": 1}
    assert found.best.info["search"]["candidates"] == 2 and np.isfinite(found.corrected_score)


def test_withheld_scores_stay_withheld(unpacked):
    assert cvk.load(unpacked / "version_3" / "blend without scores").score("mse").isna().all()
