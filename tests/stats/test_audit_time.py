"""The audit finds plans that train on the future, and test rows that are unlike the others."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cvkernel as cvk
from tests.optional import pl

DAYS = pd.date_range("2024-01-01", periods=100)


def found(*args, **options):
    return [(finding.kind, finding.column) for finding in cvk.audit(*args, **options)]


@pytest.mark.parametrize("dates", [DAYS, DAYS.astype(str), np.arange(100) + 0.5])
def test_a_plan_that_trains_on_the_future(dates):
    rng = np.random.default_rng(0)
    by_store = pd.DataFrame({"date": np.tile(dates, 8), "price": rng.random(800)})
    by_date, y = by_store.sort_values("date", ignore_index=True), rng.normal(size=800)
    for cv in (cvk.TimeSeriesSplit(3), list(cvk.TimeSeriesSplit(3).split(y))):
        [finding] = cvk.audit(by_store, y, cv)
        assert (finding.kind, finding.column) == ("time", "date")
        assert finding.rows.min() == 200 and "trained on their future" in finding.message
        assert not found(by_date, y, cv)
        assert not found(by_date.assign(birth_date=rng.permutation(by_date["date"])), y, cv)
    assert found(by_date, y, cvk.KFold(4)) == [("time", "date")]
    assert not found(by_store, y, cvk.make_time_folds(np.tile(DAYS, 8), 3, horizon="7D"))


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "count": rng.poisson(2, n_rows),
            "town": rng.choice(list("abcdef"), n_rows),
            "reference": [f"{seed}-{row}" for row in range(n_rows)],
            "day": rng.choice(DAYS, n_rows),
        }
    )


X, Y = table(600, 0), np.random.default_rng(1).normal(size=600)


@given(st.integers(1, 999), st.integers(1, 400))
def test_more_rows_of_the_same_kind_are_quiet(seed, n_rows):
    assert not found(X, Y, X_test=table(n_rows, seed))


@pytest.mark.parametrize(
    ("column", "change", "said"),
    [
        ("amount", lambda values: values + 1.5, "moved to other values"),
        ("amount", lambda values: values * 4, "moved to other values"),
        ("amount", lambda values: values * np.nan, "missing in 100% of the rows"),
        ("town", lambda values: values.str.upper(), "100% of the rows have a value that X lacks"),
        ("town", lambda values: values.replace(list("abcd"), "e"), "moved to other values"),
        ("day", lambda values: values + pd.Timedelta(days=100), "later than all of X"),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, lambda table: pl.from_pandas(table)])
def test_drift(column, change, said, convert):
    X_test = table(300, 5)
    X_test[column] = change(X_test[column])
    [finding] = cvk.audit(convert(X), Y, X_test=convert(X_test.iloc[:, ::-1]))
    assert (finding.kind, finding.column) == ("drift", column)
    assert said in finding.message
    forward = found(X, Y, cvk.make_time_folds(X["day"]), X_test=X_test)
    assert forward == [("drift", column)] * (column != "day")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_drift_in_a_matrix(convert):
    old, new = np.random.default_rng(0).normal(size=(2, 600, 3))
    assert found(convert(old), Y, X_test=convert(new + np.array([0, 2, 0]))) == [("drift", 1)]
    with pytest.raises(ValueError, match="X_test"):
        cvk.audit(convert(old), Y, X_test=convert(new[:, :2]))


def test_test_sequences_may_have_another_length():
    old, new = (np.random.default_rng(0).normal(size=(600, steps, 2)) for steps in (4, 7))
    assert found(old, Y, X_test=new) == []
