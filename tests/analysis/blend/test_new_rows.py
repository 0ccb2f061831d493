"""What a blend predicts: the same test rows in all members, and only by members that count."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import cvkernel as cvk

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.normal(size=(150, 2)), columns=["a", "b"])
Y = FRAME["a"].to_numpy()[:100]
ROWS, MOVED = np.arange(100, 150), np.r_[101, 100, 102:150]
CONTAINERS = {
    "pandas": lambda frame: frame.reset_index(drop=True),
    "renamed": lambda frame: frame.reset_index(drop=True).add_prefix("my ").iloc[:, ::-1],
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "array": lambda frame: frame.to_numpy(np.float32),
    "list": lambda frame: frame.to_numpy().tolist(),
    "dict": lambda frame: {"first": frame["a"].to_numpy()},
}


class Mean:
    task = "regression"

    def fit(self, fold):
        return fold.y.mean()

    def predict(self, fitted, X):
        return np.full(len(X["first"]) if isinstance(X, dict) else np.shape(X)[0], fitted)


def run(convert, rows, frame=FRAME):
    return cvk.evaluate(Mean(), convert(frame[:100]), Y, X_test=convert(frame.iloc[rows]))


def check(first, convert, frame=FRAME):
    assert len(cvk.blend({"a": first, "b": run(convert, ROWS, frame)}).test_pred) == 50
    for rows in (MOVED, ROWS - 50):
        with pytest.raises(ValueError, match="is the same in their X, but not in their X_test"):
            cvk.blend({"a": first, "b": run(convert, rows, frame)})


@pytest.mark.parametrize("container", CONTAINERS)
def test_other_test_rows_are_refused_in_any_container(container, tmp_path):
    run(pl.from_pandas, ROWS).save(tmp_path)
    check(cvk.load(tmp_path), CONTAINERS[container])


def test_text_and_sparse_rows_are_checked_too():
    words = pd.DataFrame({"word": [f"w{row % 37}" if row % 9 else None for row in range(150)]})
    check(
        run(pl.from_pandas, ROWS, words),
        lambda f: f.reset_index(drop=True).astype("category"),
        words,
    )
    check(run(lambda f: f["word"].tolist(), ROWS, words), pl.from_pandas, words)
    check(run(sparse.csr_array, ROWS), sparse.csc_matrix)


def test_one_member_may_fill_gaps_that_only_the_test_rows_have():
    gappy = FRAME.assign(a=FRAME["a"].mask(FRAME.index == 120))
    check(run(pl.from_pandas, ROWS, gappy), pl.from_pandas, gappy.fillna(0))


def test_a_column_may_mean_something_else_in_each_member():
    runs = {"plain": run(pl.from_pandas, ROWS), "squared": run(pl.from_pandas, ROWS, FRAME**2)}
    assert len(cvk.blend(runs).test_pred) == 50


@pytest.mark.parametrize("keeps", [True, False])
def test_a_member_without_weight_is_not_asked(keeps):
    good = cvk.evaluate(Ridge(1e-9), FRAME[["a"]][:100], Y, X_test=FRAME[["a"]])
    model = DummyRegressor(strategy="constant", constant=9)
    junk = cvk.evaluate(model, FRAME[["b"]][:100], Y, keep_models=keeps)
    blend = cvk.blend({"junk": junk, "good": good}, "mae")
    assert blend.weights.to_dict() == {"junk": 0, "good": 1}
    for said in (
        blend.test_pred,
        blend.predict(FRAME[["a"]]),
        blend.export().predict(FRAME[["a"]]),
    ):
        np.testing.assert_allclose(said, good.test_pred)
