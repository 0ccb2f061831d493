"""HistGradientBoosting on raw tables equals itself on tables that were converted by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvkernel as cvk

RNG = np.random.default_rng(0)
DAYS, SIZES, KINDS = RNG.integers(700, size=400), RNG.random(400), RNG.choice([*"abc", None], 400)
Y = DAYS / 300 + SIZES + (KINDS == "b") + RNG.normal(size=400) / 9
SIZES[::50] = np.nan
CLEAN = pd.DataFrame({"day": DAYS, "size": SIZES, "kind": pd.Categorical(KINDS)})
RAW = pd.DataFrame(
    {
        "day": (np.datetime64("2023-01-01") + DAYS).astype(str),
        "size": ["?" if np.isnan(size) else str(size) for size in SIZES],
        "kind": KINDS,
    }
)
PLAN, MODEL = cvk.make_folds(400, 3), HistGradientBoostingRegressor(max_iter=9, random_state=0)


@pytest.mark.parametrize(
    "table", [RAW, pl.from_pandas(RAW), pa.Table.from_pandas(RAW), RAW.to_numpy()], ids=type
)
def test_any_container(table):
    result = cvk.evaluate(MODEL, table, Y, cv=PLAN)
    np.testing.assert_allclose(result.oof, cross_val_predict(MODEL, CLEAN, Y, cv=PLAN))
    assert "is read as dates" in result.summary()
    model, valid = result.models[0], PLAN[0][1]
    np.testing.assert_allclose(model.predict(table)[valid], np.asarray(result.oof)[valid])
    np.testing.assert_allclose(model.model.predict(model.convert(table)), model.predict(table))
    assert model.n_iter_ == 9


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(FunctionTransformer(), MODEL),
        make_pipeline(FunctionTransformer(), MODEL, verbose=True),
        TransformedTargetRegressor(MODEL, func=np.arcsinh, inverse_func=np.sinh),
        VotingRegressor([("one", MODEL)]),
        GridSearchCV(MODEL, {"max_depth": [1, 3]}, cv=2),
    ],
)
def test_inside_other_estimators(model, tmp_path):
    result = cvk.evaluate(model, RAW, Y, cv=PLAN)
    expected = cross_val_predict(model, CLEAN, Y, cv=PLAN)
    np.testing.assert_allclose(result.oof, expected)
    np.testing.assert_allclose(cvk.cross_val_predict(model, RAW, Y, cv=PLAN), expected)
    result.save(tmp_path)
    np.testing.assert_array_equal(cvk.load(tmp_path, trust=True).predict(RAW), result.predict(RAW))


def test_early_stopping_and_a_grid_over_the_rounds():
    model = HistGradientBoostingRegressor(learning_rate=0.8, early_stopping=True, random_state=0)
    raw, clean = (cvk.evaluate(model, table, Y, cv=PLAN) for table in (RAW, CLEAN))
    assert raw.best_iterations == clean.best_iterations
    np.testing.assert_allclose(raw.oof, clean.oof)
    raw, clean = (
        cvk.GridSearchCV(MODEL, {"max_iter": [2, 9]}, cv=PLAN).fit(table, Y).cv_results_
        for table in (RAW, CLEAN)
    )
    np.testing.assert_allclose(raw["mean_test_score"], clean["mean_test_score"])


def test_a_table_that_it_takes_itself_is_left_alone():
    declared = HistGradientBoostingRegressor(max_iter=2, categorical_features=["kind"])
    for model, table in [(MODEL, CLEAN), (declared, CLEAN.assign(kind=KINDS))]:
        assert type(cvk.evaluate(model, table, Y, cv=PLAN).models[0]) is type(model)


def test_the_commonest_categories_get_the_bins():
    names = np.where(np.isin(KINDS, ["a", "b"]), KINDS, [f"0{row}x" for row in range(400)])
    model = HistGradientBoostingRegressor(max_iter=9, max_bins=2, categorical_features=[0])
    found = cvk.evaluate(model, pd.DataFrame({"kind": names}), Y, cv=PLAN)
    common = pd.DataFrame({"kind": CLEAN["kind"].cat.remove_categories("c")})
    np.testing.assert_allclose(found.oof, cross_val_predict(model, common, Y, cv=PLAN))
