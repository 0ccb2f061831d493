"""`info` says what made a result, in plain JSON values that hold none of its data."""

import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import cvkernel as cvk
from cvkernel.record.parameters import plain
from tests.storage.releases import AMOUNTS, LABELS, NUMBERS, ROWS

MARKER = 731.4159


def info(result):
    """Return the info, once it is seen to be strict JSON of Python's own types."""
    found = result.info
    assert repr(json.loads(json.dumps(found, allow_nan=False))) == repr(found)
    return found


def test_a_pipeline():
    columns = make_column_transformer((StandardScaler(with_std=False), ["a"]))
    model = make_pipeline(columns, LogisticRegression(C=np.float32(0.5), class_weight={"yes": 2}))
    plan = cvk.make_folds(72, 3, groups=ROWS % 9, repeats=2)
    result = cvk.evaluate(model, NUMBERS, LABELS, cv=plan, seed=np.int64(7), final="refit")
    found = info(result)
    assert found["params"].keys() == model.get_params().keys()
    assert found["params"]["logisticregression__C"] == 0.5
    assert found["params"]["logisticregression__class_weight"] == {"yes": 2}
    assert found["params"]["columntransformer__standardscaler__with_std"] is False
    assert found["params"]["columntransformer__transformers"] == [
        ["standardscaler", "StandardScaler", ["a"]]
    ]
    assert (found["task"], found["seed"], found["options"]["final"]) == ("binary", 7, "refit")
    sizes = {"folds": 6, "repeats": 2, "rows": 72, "groups": 9}
    assert found["plan"] == {"scheme": plan.scheme, "fingerprint": plan.fingerprint} | sizes
    assert datetime.now(UTC) - datetime.fromisoformat(found["date"]) < timedelta(hours=1)
    assert found["versions"]["scikit-learn"] == version("scikit-learn")
    assert "lightgbm" not in found["versions"]  # though it is loaded


def test_a_drawn_seed_repeats_the_run():
    first = cvk.evaluate(Ridge(), NUMBERS, AMOUNTS, seed=None)
    again = cvk.evaluate(Ridge(), NUMBERS, AMOUNTS, seed=info(first)["seed"])
    assert again.oof.equals(first.oof)


def test_a_booster_with_an_offset():
    booster = LGBMRegressor(n_estimators=3, early_stopping_round=2, verbose=-1)
    model = cvk.adapters.LightGBMAdapter(booster, offset="b")
    found = info(cvk.evaluate(model, NUMBERS, AMOUNTS, cv=2, fit_weight=ROWS + 1))
    assert (found["params"]["n_estimators"], found["params"]["offset"]) == (3, "b")
    assert found["options"]["early_stopping"] == {"rule": "holdout", "holdout": 0.1, "refit": True}
    assert found["options"]["weighted_fits"]
    by_default = info(cvk.evaluate(booster, NUMBERS, AMOUNTS))["options"]
    assert (by_default["early_stopping"]["rule"], by_default["weighted_fits"]) == ("partner", False)
    assert found["versions"]["lightgbm"] == version("lightgbm")


def test_a_network():
    import torch

    def layers(n_features, width):
        return torch.nn.Sequential(torch.nn.Linear(n_features, width), torch.nn.Linear(width, 1))

    optimizer = partial(torch.optim.SGD, lr=0.01)
    model = cvk.adapters.TorchAdapter(layers, epochs=1, width=3, optimizer=optimizer)
    found = info(cvk.evaluate(model, NUMBERS, AMOUNTS, cv=2))
    wanted = {"build": "layers", "epochs": 1, "width": 3, "optimizer": "SGD", "optimizer__lr": 0.01}
    assert found["params"].items() >= wanted.items()
    assert found["versions"]["torch"] == torch.__version__


def constant(fold, shift=0.0, table=None):
    _ = fold.params
    return lambda X: np.full(len(X), shift)


@dataclass
class Constant:
    shift: float
    task = "regression"

    def fit(self, fold):
        return self.shift

    def predict(self, fitted, X):
        return np.full(len(X), fitted)


def test_functions_and_adapters_are_described_as_they_were_at_the_time():
    adapter = Constant(2.5)
    by_adapter = cvk.evaluate(adapter, NUMBERS, AMOUNTS)
    adapter.shift = 9
    info(by_adapter)["params"]["shift"] = 9
    assert info(by_adapter)["params"] == {"shift": 2.5}
    found = info(cvk.evaluate(partial(constant, shift=1.5), NUMBERS, AMOUNTS))
    assert (found["model"], found["params"]) == ("constant", {"shift": 1.5, "table": None})


def test_a_tuned_model_and_a_splitter_show_their_settings():
    space = {"alpha": stats.loguniform(0.1, 10)}
    tuned = cvk.TunedModel(Ridge(tol=0.5), space, n_trials=2, cv=2)
    params = info(cvk.evaluate(tuned, NUMBERS, AMOUNTS, cv=2))["params"]
    assert (params["candidates"], params["model__tol"]) == ({"alpha": "loguniform(0.1, 10)"}, 0.5)
    model = RidgeCV(np.array([1.0, 2.0]), cv=KFold(3))
    params = info(cvk.evaluate(model, NUMBERS, AMOUNTS, cv=2))["params"]
    assert (params["alphas"], params["cv"], params["cv__n_splits"]) == ([1, 2], "KFold", 3)


@pytest.mark.parametrize(
    "form", [list, np.array, pd.Series, pd.DataFrame, lambda v: dict(enumerate(v)), np.diag]
)
def test_no_rows_reach_it(form):
    X, y, rows = NUMBERS[:20], AMOUNTS[:20], form([MARKER] * 20)
    step = FunctionTransformer(lambda X, rows: X, kw_args={"rows": rows})
    for model, fit_params in [
        (make_pipeline(step, Ridge()), {}),
        (partial(constant, table=rows), {"more": rows}),
    ]:
        result = cvk.evaluate(model, X, y, cv=2, fit_params=fit_params, n_jobs=1)
        assert str(MARKER) not in json.dumps(info(result))


LEAVES = st.one_of(
    *(st.none(), st.floats(), st.integers(), st.text(), st.binary(), st.dates(), st.decimals()),
    *(st.complex_numbers(), st.floats(width=32).map(np.float32), st.builds(object)),
    st.sampled_from([np.log, len, int, np.str_("a"), np.timedelta64(1, "D"), np.array(2), pd.NA]),
)


@given(
    st.recursive(
        LEAVES,
        lambda s: st.lists(s, max_size=3) | st.dictionaries(st.integers(), s, max_size=2),
        max_leaves=8,
    )
)
def test_any_value_becomes_json(value):
    found = plain(value)
    assert repr(json.loads(json.dumps(found, allow_nan=False))) == repr(found)


def test_a_list_that_holds_itself():
    loop = []
    loop.append(loop)
    assert plain(loop) == [[[["<list, 1>"]]]]


def test_a_blend_with_a_threshold_is_saved_as_readable_json(tmp_path):
    own = cvk.evaluate(LogisticRegression(C=3), NUMBERS, LABELS)
    other = cvk.from_predictions(LABELS, own.oof_proba["yes"] ** 2, own.plan)
    result = cvk.blend({"größe": own, 2: other}).at_threshold(0.25)
    found = info(result)
    first, second = found["members"]
    assert (found["blend"], found["threshold"], found["seed"]) == ("fitted", 0.25, None)
    assert (first["name"], first["params"]["C"], first["seed"]) == ("größe", 3, 0)
    assert [first["weight"], second["weight"]] == result.weights.tolist()
    assert (second["params"], second["date"]) == ({}, info(other)["date"])
    assert "scikit-learn" in found["versions"] and info(other)["date"]

    assert (found["blend_metric"], found["threshold_metric"]) == ("accuracy", None)
    assert info(result.tune_threshold("f1"))["threshold_metric"] == "f1"

    result.save(tmp_path)
    text = (tmp_path / "result.json").read_text("utf-8")
    assert json.loads(text)["info"] == found == info(cvk.load(tmp_path))
    assert '"name": "größe",\n' in text


@pytest.mark.parametrize("number", [1, 2])
def test_old_folders_give_what_they_know(number, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"version_{number}.zip"), tmp_path)
    loaded = cvk.load(tmp_path / "refit", trust=False)
    found = info(loaded)
    assert found.keys() == info(cvk.evaluate(Ridge(), NUMBERS, AMOUNTS)).keys()
    assert (found["date"], found["seed"], found["versions"]) == (None, None, {})
    assert (found["plan"]["rows"], found["options"]) == (72, {"final": "refit"})
    loaded.save(tmp_path / "again")
    assert info(cvk.load(tmp_path / "again")) == found
    members = info(cvk.load(tmp_path / "blend"))["members"]
    assert [member["name"] for member in members] == ["linear", "trees"]


def test_a_search_s_winner_and_its_blends_say_that_their_scores_are_optimistic():
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X[:, 0] + X[:, 1] ** 2
    winner = cvk.search(Ridge(), {"alpha": [0.1, 1, 10]}, X, y).best
    untuned = cvk.evaluate(Ridge(), X, y)
    assert "optimistic" not in str(untuned.summary())
    for result in (winner, cvk.blend({"tuned": winner, "untuned": untuned})):
        assert "a search on the same folds" in str(result.summary())
