"""`ablate`, against loops over the columns and the seeds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeRegressor

import cvkernel as cvk
from tests.engine.adapters import Recorder

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 4)), columns=["old", "weak", "real", "noise"])
Y = X["old"] + 0.3 * X["weak"] + X["real"] + RNG.normal(size=300)
FOLDS = KFold(5)


def losses(model, columns, cv=FOLDS):
    return (cross_val_predict(model, X[columns], Y, cv=cv) - Y).to_numpy() ** 2


def test_fixed_folds_without_randomness_give_the_paired_t_interval():
    table = cvk.ablate(
        LinearRegression(), X, Y, add=["noise"], drop="each", cv=FOLDS, scoring="mse"
    )
    base = ["old", "weak", "real"]
    least = stats.sem(losses(LinearRegression(), base)) * np.sqrt(3 / len(X))
    for name, row in table.iterrows():
        columns = [c for c in X if (c in base) != (c == name)]
        gaps = losses(LinearRegression(), columns) - losses(LinearRegression(), base)
        error = np.hypot(stats.sem(gaps), least)
        assert row["difference"] == pytest.approx(gaps.mean())
        assert row["high"] - row["difference"] == pytest.approx(1.97 * error, rel=0.15)
    assert table["verdict"][["noise", "real"]].tolist() == ["unclear", "loss"]
    assert table["change"][["noise", "real"]].tolist() == ["add", "drop"]
    assert table["difference"].is_monotonic_increasing
    assert set(table["fits"]) == {10} and table.attrs["fits"] == 50
    assert table.attrs["baseline"] == pytest.approx(losses(LinearRegression(), base).mean())


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(0, 1000), st.integers(2, 5))
def test_each_seed_pairs_new_folds_with_the_next_random_state(seed, state, max_seeds):
    model = ExtraTreeRegressor(max_depth=4, random_state=state)
    options = {"scoring": "mse", "cv": 3, "seed": seed, "max_seeds": max_seeds}
    [row] = cvk.ablate(model, X, Y, drop={"two": ["weak", "noise"]}, **options).itertuples()
    gaps = []
    for step in range(row.fits // 3):
        tree = ExtraTreeRegressor(max_depth=4, random_state=state + step)
        folds = list(cvk.make_folds(300, 3, seed=seed + step))
        gaps.append(losses(tree, ["old", "real"], folds) - losses(tree, list(X), folds))
    assert 2 <= len(gaps) <= max_seeds and row.difference == pytest.approx(np.mean(gaps))


def test_a_real_column_is_a_gain_by_auc_and_noise_takes_fewer_fits():
    table = cvk.ablate(LogisticRegression(), X, Y > 0, add=["noise", "real"], scoring="roc_auc")
    assert table["verdict"].to_dict() == {"real": "gain", "noise": "unclear"}
    assert table.index[0] == "real" and table["fits"]["noise"] < table["fits"]["real"]


def test_dropping_a_column_that_this_sample_gives_no_weight_is_no_sure_gain():
    residuals = Y - LinearRegression().fit(X, Y).predict(X)
    new = np.random.default_rng(1).normal(size=300)
    new -= residuals * (new @ residuals) / (residuals @ residuals)
    table = cvk.ablate(LinearRegression(), X.assign(new=new), Y, drop=["new"], scoring="mse")
    assert table["difference"].item() < 0 and table["verdict"].item() == "unclear"


def test_a_gain_that_any_column_would_give_is_none():
    def likes_width(fold):
        shift = 5.0 / fold.X.shape[1]
        return lambda X: np.full(len(X), shift)

    [row] = cvk.ablate(likes_width, X, Y, add=["noise"], cv=FOLDS).itertuples()
    assert row.high < 0 and row.verdict == "unclear"


def test_nor_is_noise_that_lets_a_forest_try_more_columns_at_each_split():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(1000, 4))
    forest = RandomForestRegressor(20, max_features="sqrt", max_depth=3)
    [row] = cvk.ablate(forest, data, data[:, 0], add=[3], cv=3, max_seeds=6).itertuples()
    assert row.high < 0 and row.verdict == "unclear"


def test_luck_of_whole_fits_is_no_gain():
    def lucky(fold):
        shift = np.random.default_rng([fold.seed, *map(ord, fold.X.columns[-1])]).normal(3, 1)
        return lambda X: np.full(len(X), shift)

    wide = X.assign(**{f"new {number}": 0.0 for number in range(8)})
    table = cvk.ablate(lucky, wide, Y, add=wide.columns[4:], cv=FOLDS, n_jobs=1)
    assert set(table["verdict"]) == {"unclear"}
    runs = {c: cvk.evaluate(lucky, wide[[c]], Y, cv=FOLDS) for c in wide.columns[3:]}
    by_rows = cvk.leaderboard(runs, baseline="noise", method="bootstrap")
    assert (by_rows["p_adjusted"] < 0.05).any()


def width(table):
    return (table["high"] - table["low"]).item()


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_copies_within_a_group_add_no_certainty():
    rows, options = np.arange(300).repeat(9), {"drop": ["real"], "scoring": "mse", "cv": FOLDS}
    once = cvk.ablate(LinearRegression(), X, Y, **options)
    copies = LinearRegression(), X.iloc[rows], Y.iloc[rows]
    assert width(cvk.ablate(*copies, groups=rows, **options)) == pytest.approx(
        width(once), rel=0.01
    )
    assert width(cvk.ablate(*copies, **options)) < width(once) / 2


@pytest.mark.parametrize("kind", ["time", "space", "pairs"])
def test_copies_between_neighbours_add_no_certainty(kind):
    def run(copies):
        moments = np.arange(300).repeat(copies)
        if kind == "time":
            cv = cvk.make_time_folds(moments, 3)
        elif kind == "space":
            cv = cvk.make_spatial_folds(np.column_stack([moments, 0 * moments]), 3, block=10)
        else:
            away = [(abs(moments - start - 29.5), start) for start in range(0, 300, 60)]
            cv = [(np.flatnonzero(gap > 35), np.flatnonzero(gap < 30)) for gap, _ in away]
        data = X.to_numpy()[moments], Y.to_numpy()[moments]
        return cvk.ablate(LinearRegression(), *data, drop=[2], cv=cv)

    assert width(run(9)) == pytest.approx(width(run(1)), rel=0.01)


@pytest.mark.parametrize("kind", ["array", "sparse", "polars", "arrow"])
def test_other_containers_give_the_same_table(kind):
    if kind in ("array", "sparse"):
        data, new = (np.array if kind == "array" else sparse.coo_array)(X.to_numpy()), [2, 3]
    else:
        import polars as pl

        data, new = pl.DataFrame(X.to_dict("list")), ["real", "noise"]
        data = data.to_arrow() if kind == "arrow" else data
    found = cvk.ablate(Ridge(tol=1e-9), data, Y, add={"new": new}, cv=FOLDS)
    expected = cvk.ablate(Ridge(tol=1e-9), X, Y, add={"new": ["real", "noise"]}, cv=FOLDS)
    pd.testing.assert_frame_equal(found, expected)


def test_extra_rows_lose_the_same_columns():
    def run(data, name):
        extra = data[200:], Y[200:].to_numpy()
        return cvk.ablate(Ridge(), data[:200], Y[:200], drop={"a": name}, extra_rows=extra)

    pd.testing.assert_frame_equal(run(X.to_numpy(), 1), run(X, "weak"))


def test_a_tuned_model_and_a_checkpoint(tmp_path):
    tuned = cvk.TunedModel(Ridge(), {"alpha": [1, 1e6]})
    options = {"drop": ["real"], "cv": FOLDS}
    found = cvk.ablate(tuned, X, Y, checkpoint=tmp_path, **options)
    pd.testing.assert_frame_equal(found, cvk.ablate(Ridge(), X, Y, **options))
    saved = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.fit")}
    pd.testing.assert_frame_equal(found, cvk.ablate(tuned, X, Y, checkpoint=tmp_path, **options))
    assert saved and saved == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.fit")}


def test_an_idea_that_fails_leaves_the_others():
    model = make_pipeline(make_column_transformer(("passthrough", ["old", "real"])), Ridge())
    with pytest.warns(UserWarning, match="idea 'old' has no result"):
        table = cvk.ablate(model, X, Y, drop=["old", "noise"])
    assert table["verdict"].to_dict() == {"noise": "unclear", "old": "failed"}
    assert table.loc["noise", ["difference", "p_value"]].tolist() == [0, 1]
    with pytest.raises(cvk.FitError, match="failed in fold"):
        cvk.ablate(model, X, Y, add=["old"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"add": {"idea": ["rael"]}}, "'rael', which is not a column of X. Did you mean 'real'"),
        ({"add": {"idea": X["real"]}}, "not a column of X"),
        ({"drop": "eahc"}, "drop has 'eahc'"),
        ({"add": {"idea": []}}, "'idea' has no columns"),
        ({"add": []}, "no ideas"),
        ({"add": list(X)}, "none for the baseline"),
        ({"drop": {"all": list(X)}}, "leaves no columns"),
        ({"add": {"a": ["real"]}, "drop": ["real"]}, "both add and drop"),
        ({"add": {"old": ["real"]}, "drop": "each"}, "named 'old'"),
        ({"max_seeds": 1}, "max_seeds"),
        ({"level": 95}, "level"),
        ({"X_test": X}, "takes no X_test"),
        ({"scoring": lambda model, X, y: 0}, "Pass a Metric"),
        ({"early_stopping": "scored_fold"}, "favour noise"),
        ({"X": X.to_numpy().tolist()}, "a table or a 2-D array"),
        ({"X": np.zeros((300, 2001))}, "limit is 2,000"),
        ({"y": Y > 0, "scoring": "roc_auc", "cv": cvk.LeaveOneOut()}, "stratified folds"),
        ({"y": np.arange(300) == 0, "cv": FOLDS}, "two rows of each class"),
    ],
)
def test_refusals_come_before_any_fit(options, cause):
    recorder = Recorder(stops_early=True)
    with pytest.raises((TypeError, ValueError), match=cause):
        cvk.ablate(recorder, **{"X": X, "y": Y} | options)
    assert not recorder.folds
