"""Columns of text that hold numbers: read as numbers, kept as codes, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvkernel as cvk
from cvkernel.data.number_text import parse_numbers, read_text_columns
from tests.adapters.boosters.test_boosters import PLAN, X, Y, boosters, classifier
from tests.real_data import real_file

ROWS = np.arange(300)
AMOUNTS = pd.Series(X[:, 1] + 3 * Y).round(3).mask(ROWS % 50 == 7)
CLEAN = pd.DataFrame({"amount": AMOUNTS, "noise": X[:, 0]})
DECIMALS, WHOLE = [f"{row}.25" for row in ROWS], [str(1000 + row) for row in ROWS]


def as_loaded(mark="?"):
    return CLEAN.assign(amount=[mark if np.isnan(value) else str(value) for value in AMOUNTS])


def roles(result):
    return {model.fitted.columns.roles[0] for model in result.models}


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        (DECIMALS, "numbers"),
        ([*DECIMALS, "?", " ", "N/A", "tbd", " -1.5e3 ", "7"], "numbers"),
        ([*["?"] * 900, *DECIMALS], "numbers"),
        ([*ROWS.tolist(), "?"], "numbers"),
        ([*pd.date_range("2024", periods=30), "?"], "dates"),
        (["1", "2", "3", "?"] * 50, "codes"),
        (["1.5", "2.5"] * 50, "codes"),
        ([*WHOLE, "01234"], "codes"),
        ([f"{row:03}.5" for row in ROWS], "codes"),
        ([*WHOLE, *(f"PC {row}" for row in range(30))], "codes"),
        ([*WHOLE, "?"], "unclear"),
        ([f"{row}.0" for row in ROWS], "unclear"),
        ([f"{row},25" for row in ROWS], "unclear"),
        ([*DECIMALS, "1,234.5"], "unclear"),
        ([f"${text}" for text in DECIMALS], "unclear"),
        ([*DECIMALS, "<0.2"], "unclear"),
        ([*DECIMALS, "inf"], "unclear"),
        ([*DECIMALS, *["too low"] * 60], "unclear"),
        ([f"10.0.0.{row}" for row in ROWS], None),
        ([f"2024-01-{row % 28 + 1:02}" for row in ROWS], None),
        (["red", "green", "7"] * 50, None),
        (["?", "", None], None),
        ([[1], [2], "3"], None),
    ],
)
def test_what_a_column_is_read_as(cells, verdict):
    reading = read_text_columns(pd.Series(cells)).columns.get(0)
    assert (reading and reading.verdict) == verdict


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.none(), min_size=1))
def test_numbers_come_back_from_text_to_the_last_bit(values):
    texts = pd.Series(["?" if value is None else repr(value) for value in values])
    np.testing.assert_array_equal(parse_numbers(texts), np.array(values, float))


@boosters
@pytest.mark.parametrize(
    "table",
    [
        as_loaded(" "),
        as_loaded().astype({"amount": object}),
        pl.from_pandas(as_loaded()),
        pa.Table.from_pandas(as_loaded()),
        as_loaded().to_numpy(),
    ],
    ids=["blanks", "objects", "polars", "arrow", "array"],
)
def test_stray_marks_are_missing_values(name, table):
    clean, loaded = (
        cvk.evaluate(classifier(name, 6, 3), data, Y, cv=PLAN, X_test=data[:20])
        for data in (CLEAN, table)
    )
    np.testing.assert_array_equal(loaded.oof_proba, clean.oof_proba)
    np.testing.assert_array_equal(loaded.test_proba, clean.test_proba)
    assert "is read as numbers" in loaded.summary()
    assert "is read as numbers" not in clean.summary()


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.from_pandas])
def test_new_rows_and_saved_models_are_read_alike(wrap, tmp_path):
    result = cvk.evaluate(classifier("lightgbm", 6), wrap(as_loaded()), Y, cv=PLAN)
    assert "'amount' is read as numbers, with '?' as missing" in result.summary()
    result.save(tmp_path)
    expected = cvk.evaluate(classifier("lightgbm", 6), CLEAN, Y, cv=PLAN).predict_proba(CLEAN[:9])
    for new in (as_loaded("unknown")[:9], CLEAN[:9]):
        for side in (result, cvk.load(tmp_path)):
            np.testing.assert_array_equal(side.predict_proba(wrap(new)), expected)


@pytest.mark.parametrize(
    ("cells", "role"),
    [([f"{row // 10}.5" for row in ROWS], "number"), (["00123", *WHOLE[1:]], "category")],
    ids=["few values in the first folds", "the leading zero in one fold"],
)
def test_every_fold_reads_a_column_alike(cells, role):
    folds = [(ROWS[start : start + 100], ROWS[start + 100 : start + 150]) for start in (0, 150)]
    result = cvk.evaluate(LGBMRegressor(n_estimators=2), pd.DataFrame({"v": cells}), Y, cv=folds)
    assert roles(result) == {role}


@boosters
def test_unclear_columns_are_refused_before_any_fit(name):
    table = pd.DataFrame({"zip": WHOLE, "fine": DECIMALS, "price": [f"{r},5" for r in ROWS]})
    with pytest.raises(ValueError, match=r"'zip' \(300 .*'price' .*to_numeric.*category") as caught:
        cvk.evaluate(classifier(name), table, Y)
    assert not isinstance(caught.value, cvk.FitError)
    assert "fine" not in str(caught.value)


@pytest.mark.parametrize("cells", [WHOLE, DECIMALS])
def test_declared_categories_stay_categories(cells):
    table, model = pd.DataFrame({"v": cells}), LGBMRegressor(n_estimators=2)
    for data, params in (
        (table.astype("category"), None),
        (pa.Table.from_pandas(table.astype("category")), None),
        (pl.DataFrame({"v": cells}, schema={"v": pl.Categorical}), None),
        (table, {"categorical_feature": ["v"]}),
    ):
        assert roles(cvk.evaluate(model, data, Y, cv=PLAN, fit_params=params)) == {"category"}
    result = cvk.evaluate(CatBoostRegressor(2, cat_features=["v"]), table, Y, cv=PLAN)
    assert result.models[0].get_cat_feature_indices() == [0]
    assert "read as" not in result.summary()


def test_a_step_may_settle_or_change_a_column():
    def role(change, cells):
        model = make_pipeline(FunctionTransformer(change), LGBMRegressor(n_estimators=2))
        result = cvk.evaluate(model, pd.DataFrame({"v": cells}), Y, cv=PLAN)
        return result.models[0][-1].fitted.columns.roles[0]

    assert role(lambda table: table + ".5", WHOLE) == "number"
    assert role(lambda table: "id" + table, DECIMALS) == "category"
    with pytest.raises(cvk.FitError, match="numbers or codes"):
        role(None, WHOLE)


@pytest.mark.parametrize(
    ("name", "wrap"), [("catboost", pd.DataFrame), ("lightgbm", np.array), ("xgboost", np.array)]
)
def test_text_that_the_framework_parses_gives_scikit_learns_scores(name, wrap):
    cells = np.column_stack([(10 * AMOUNTS.fillna(0)).round(), X[:, 0].round()]).astype(int)
    table, model = wrap(cells.astype(str).astype(object)), classifier(name, 5)
    np.testing.assert_allclose(
        *(
            side.cross_val_score(model, table, Y, cv=2, scoring="neg_log_loss")
            for side in (cvk, model_selection)
        ),
        1e-6,
    )


def test_the_audit_reads_the_same_numbers():
    y = AMOUNTS.fillna(0) + X[:, 2] / 100
    clean, loaded = (cvk.audit(table, y, PLAN) for table in (CLEAN, as_loaded()))
    assert [(finding.kind, finding.column) for finding in clean] == [("giveaway", "amount")]
    assert list(map(str, loaded)) == list(map(str, clean))


def test_the_churn_files_total_charges_are_numbers():
    file, model = real_file("Telco-Customer-Churn.csv"), classifier("lightgbm", 5)
    loaded, clean = (
        cvk.evaluate(model, table.iloc[:, 1:-1], table["Churn"], cv=2)
        for table in (pd.read_csv(file), pd.read_csv(file, na_values=" "))
    )
    np.testing.assert_allclose(loaded.oof_proba, clean.oof_proba)
    assert "'TotalCharges' is read as numbers" in loaded.summary()
