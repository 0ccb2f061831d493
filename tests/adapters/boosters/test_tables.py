"""Awkward columns, the models that a run hands back, and what saving keeps of them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import cvkernel as cvk
from cvkernel_adapters.boosters.tables import Columns
from tests.adapters.boosters.test_boosters import PLAN, X, Y, boosters, classifier

TIMES = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(X[:, 1] + 3 * Y, "h"))


@boosters
@pytest.mark.parametrize(
    "values",
    [(X[:, 1] + 3 * Y).round(), Y == 1, TIMES.dt.floor("h"), pd.to_timedelta(Y, "h")],
    ids=["numbers", "booleans", "dates", "durations"],
)
def test_text_in_the_scored_rows_alone_is_missing(name, values):
    train, valid = PLAN[0]

    def run(stray):
        column = pd.Series(values).astype(object)
        column[valid[0]] = stray
        return cvk.evaluate(classifier(name, 5), column.to_frame("v"), Y, cv=[(train, valid)])

    assert run("tbd").pooled["roc_auc"] > 0.8
    pd.testing.assert_frame_equal(run("tbd").oof_proba, run(None).oof_proba)


@boosters
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_column_that_a_training_fold_lacks(name, dtype):
    table = pd.DataFrame({"a": X[:, 1] + 3 * Y, "v": pd.Series([None] * 299 + ["x"], dtype=dtype)})
    assert cvk.evaluate(classifier(name, 5), table, Y, cv=PLAN).pooled["roc_auc"] > 0.8


@boosters
@pytest.mark.parametrize(
    ("column", "is_read_by_catboost"),
    [
        (np.array(["no", "yes"])[Y], True),
        (pd.Categorical(Y), True),
        (pd.Categorical(Y == 1), False),
        (pd.Categorical(Y / 2), False),
        (np.array([None, "yes"])[Y], False),
        (TIMES, False),
    ],
    ids=["text", "integers", "booleans", "floats", "missing", "dates"],
)
def test_fold_models_predict_the_users_own_table(name, column, is_read_by_catboost):
    table = pd.DataFrame({"v": column, "noise": X[:, 0]})
    result, valid = cvk.evaluate(classifier(name, 5), table, Y, cv=PLAN), PLAN[0][1]
    model, expected = result.models[0], result.oof_proba.iloc[valid]
    np.testing.assert_allclose(model.predict_proba(table.iloc[valid]), expected, 1e-6)
    if name == "catboost" and is_read_by_catboost:
        assert type(model) is type(classifier(name))
    else:
        own = model.model.predict_proba(model.convert(table.iloc[valid]))
        np.testing.assert_allclose(own, expected, 1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "labels"),
    [
        ("lightgbm", {"class_weight": {"no": 1, "yes": 3}}, ["no", "yes"]),
        ("xgboost", {"enable_categorical": True}, [0, 1]),
    ],
)
def test_a_search_returns_the_model_that_scikit_learn_would(name, settings, labels):
    kinds = pd.Categorical.from_codes(Y * 2 + (X[:, 0] > 0), ["d", "b", "c", "a", "unused"])
    table, y = pd.DataFrame({"a size": X[:, 1], "kind": kinds}), np.array(labels)[Y]
    ours, theirs = (
        side.GridSearchCV(classifier(name, 5, **settings), {"max_depth": [1, 2]}, cv=2).fit(
            table, y
        )
        for side in (cvk, model_selection)
    )
    assert type(ours.best_estimator_) is type(theirs.best_estimator_)
    np.testing.assert_array_equal(ours.predict_proba(table), theirs.predict_proba(table))
    np.testing.assert_array_equal(
        ours.best_estimator_.fit(table, y).predict(table), theirs.predict(table)
    )


@pytest.mark.parametrize(
    ("name", "settings", "unit"),
    [
        ("catboost", {}, "% of the change in predictions"),
        ("lightgbm", {"importance_type": "gain"}, "total gain"),
        ("xgboost", {"importance_type": "cover"}, "share of the mean cover per split"),
    ],
)
def test_saving_keeps_the_importances(name, settings, unit, tmp_path):
    result = cvk.evaluate(classifier(name, 5, **settings), X, Y, cv=PLAN)
    result.save(tmp_path)
    tables = cvk.load(tmp_path).feature_importances("model"), result.feature_importances("model")
    pd.testing.assert_frame_equal(*tables, rtol=1e-4)
    assert [table.attrs["measure"] for table in tables] == [unit, unit]


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, lambda c: pl.DataFrame(c).to_arrow()])
def test_new_rows_need_the_same_clock(wrap):
    def run(test):
        zoned, model = wrap({"t": TIMES.dt.tz_localize("Asia/Shanghai")}), classifier("lightgbm", 5)
        return cvk.evaluate(model, zoned, Y, cv=PLAN, X_test=wrap({"t": test})).test_proba

    same = TIMES.dt.tz_localize("Asia/Shanghai")
    np.testing.assert_array_equal(run(same.dt.tz_convert("UTC")), run(same))
    with pytest.raises(ValueError, match="'t' holds dates without a time zone, not dates with"):
        run(TIMES)
    with pytest.raises(ValueError, match="'t' holds durations"):
        run(TIMES - TIMES[0])


def test_a_model_to_start_from_is_noted():
    start = classifier("lightgbm", 2).fit(X, Y).booster_
    model = make_pipeline(StandardScaler(), classifier("lightgbm", 2))
    noted = cvk.evaluate(model, X, Y, cv=PLAN, fit_params={"lgbmclassifier__init_model": start})
    assert "goes on from a given model" in noted.summary()
    assert "given model" not in cvk.evaluate(model, X, Y, cv=PLAN).summary()


@pytest.mark.parametrize("model", [XGBRegressor(), CatBoostRegressor(100, learning_rate=0.3)])
def test_float32_still_tells_seconds_apart(model, tmp_path):
    seconds = np.arange(300)
    table, y = (
        pd.DataFrame({"t": pd.Timestamp("2024") + pd.to_timedelta(seconds, "s")}),
        np.sin(seconds / 15),
    )
    dated, counted = (cvk.evaluate(model, data, y, cv=PLAN) for data in (table, seconds[:, None]))
    np.testing.assert_allclose(dated.oof, counted.oof, atol=1e-6)
    dated.save(tmp_path)
    np.testing.assert_array_equal(cvk.load(tmp_path).predict(table), dated.predict(table))


DAYS = np.array(["0800-03-01", "NaT", "2020-01-01", "9999-12-31"], "datetime64[D]")
DATES = pd.Series(DAYS.astype("datetime64[s]"))


@pytest.mark.parametrize(
    "column",
    [
        DATES,
        DATES.dt.tz_localize("UTC"),
        pd.Series(DAYS.tolist(), dtype=object),
        pd.Series(pa.array(DAYS.tolist()), dtype=pd.ArrowDtype(pa.date32())),
        DATES.dt.tz_localize("UTC").astype(pd.ArrowDtype(pa.timestamp("s", "UTC"))),
        pd.Series(pd.PeriodIndex(DAYS.astype(str), freq="D")),
        DATES - np.datetime64(0, "s"),
        pd.Series([day and day - datetime.date(1970, 1, 1) for day in DAYS.tolist()], dtype=object),
    ],
    ids=lambda column: str(column.dtype),
)
def test_dates_of_any_year_are_seconds_since_1970_unless_given_an_origin(column):
    expected = np.where(np.isnat(DAYS), np.nan, DAYS.astype(int) * 86400.0)
    found = Columns(["t"], ["date"], [[]], False).apply(column.to_frame())
    np.testing.assert_array_equal(found["t"], expected)


@boosters
def test_an_open_end_date_and_a_float_index(name):
    ends = np.where(Y, np.datetime64("9999-12-31", "s"), np.datetime64("2020-01-01", "s"))
    table = pd.DataFrame({"end": ends, "code": X[:, 0] > 0}, index=X[:, 1])
    model = classifier(name, 9, **{"cat_features": ["code"]} if name == "catboost" else {})
    assert cvk.evaluate(model, table, Y, cv=PLAN).pooled["accuracy"] == 1


def test_constraints_follow_a_column_that_is_renamed():
    def run(first):
        model = XGBRegressor(n_estimators=3, interaction_constraints=[[first, "b"], ["c"]])
        table = pd.DataFrame(X[:, :3], columns=[first, "b", "c"])
        return cvk.evaluate(model, table, X[:, 0] * X[:, 2], cv=PLAN).oof

    pd.testing.assert_series_equal(run("a<1"), run("a"))
