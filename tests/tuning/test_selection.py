import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

import cvkernel as cvk
from tests.tuning.made import FITS, NOISE, ROWS, Offset

X, Y = load_diabetes(return_X_y=True)
ALPHAS = {"alpha": np.geomspace(1e-3, 10, 12).tolist()}
ONE_SE = {"select": "one_se", "simpler": {"alpha": "high"}, "scoring": "r2"}


def by_hand(X, y, cv):
    """scikit-learn's search, refitted with the largest penalty that is within a standard error."""

    def rule(results):
        scores = np.array([results[f"split{fold}_test_score"] for fold in range(cv.n_splits)])
        means = scores.mean(axis=0)
        return np.flatnonzero(means >= means.max() - stats.sem(scores[:, means.argmax()]))[-1]

    return GridSearchCV(Ridge(), ALPHAS, cv=cv, refit=rule).fit(X, y)


@settings(max_examples=6, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.booleans())
def test_the_simplest_within_a_standard_error_wins(seed, keep_models):
    cv = KFold(5, shuffle=True, random_state=seed)
    found = cvk.search(
        Ridge(), ALPHAS, X, Y, cv=cv, final="refit", keep_models=keep_models, **ONE_SE
    )
    expected = by_hand(X, Y, cv)
    assert found.best_params == expected.best_params_
    assert found.table["rank"][expected.best_index_] == 1
    assert found.best_score == pytest.approx(found.best.scores["r2"].mean())
    assert found.corrected_score <= found.best_score < found.table["mean_r2"].max()
    np.testing.assert_allclose(found.predict(X), expected.predict(X))


def test_a_tuned_model_takes_the_rule():
    tuned = cvk.TunedModel(Ridge(), ALPHAS, cv=KFold(4), **ONE_SE)
    nested = cvk.evaluate(tuned, X, Y, cv=3)
    for found, (train, _) in zip(nested.models, nested.plan, strict=True):
        assert found.best_params == by_hand(X[train], Y[train], KFold(4)).best_params_


def test_a_depth_without_a_limit_is_not_the_simplest():
    from lightgbm import LGBMRegressor

    model, grid = LGBMRegressor(n_estimators=3, num_leaves=2, verbose=-1), {"max_depth": [-1, 2, 3]}
    found = cvk.search(model, grid, X, Y, select="one_se", simpler={"max_depth": "low"})
    assert found.table["mean_rmse"].nunique() == 1
    assert found.best_params == {"max_depth": 2}
    found = cvk.search(model.set_params(num_leaves=31), {"max_depth": [-1, 1, 2]}, X, Y)
    assert found.best_params == {"max_depth": -1}
    assert "edge of a range" not in str(found.summary())


def shifts(values=(0, 0.1, 0.2, 3), **options):
    options = {"scoring": "mse", "select": "one_se", "simpler": {"shift": "high"}} | options
    grid = values if isinstance(values, dict) else {"shift": list(values)}
    return cvk.search(Offset(), grid, ROWS, NOISE, n_jobs=1, **options)


def test_a_race_finishes_the_dropped_candidate_that_the_rule_would_choose():
    plain = shifts(race=True, select="best", simpler=None)
    raced, full = shifts(race=True), shifts()
    assert plain.table["status"][full.table["rank"].argmin()] == "dropped"
    assert raced.best_params == full.best_params
    assert raced.best.scores.equals(full.best.scores)
    assert raced.table["folds"].iloc[-1] == 1
    assert np.isnan(raced.corrected_score)


def test_the_rule_holds_in_a_sampled_search():
    found = shifts({"shift": stats.uniform(0, 1)}, n_trials=16)
    best = found.table.query("status == 'complete'").nsmallest(1, "mean_mse").iloc[0]
    assert best["mean_mse"] < found.best_score <= best["mean_mse"] + best["std_mse"] / 5**0.5
    assert found.best_params["shift"] > best["param_shift"]


@pytest.mark.parametrize("cv", [[(ROWS[:100], ROWS[100:])], cvk.LeaveOneOut()], ids=["one", "tiny"])
def test_the_standard_error_is_bootstrapped_where_folds_give_none(cv):
    assert shifts((0, 0.2, 3), cv=cv, scoring="rmse").best_params == {"shift": 0.2}


def test_later_names_break_ties_and_no_limit_is_high():
    grid = {"shift": [0, 0.01], "tag": [None, 3, 5]}
    for simpler, expected in [
        ({"tag": "low", "shift": "high"}, {"shift": 0.01, "tag": 3}),
        ({"tag": "high", "shift": "low"}, {"shift": 0, "tag": None}),
        ({"shift": "low", "tag": [5, None, 3]}, {"shift": 0, "tag": 5}),
    ]:
        assert shifts(grid, simpler=simpler).best_params == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"select": "simple"}, "select"),
        ({"select": "best"}, "only applies"),
        ({"simpler": None}, "which candidates are simpler"),
        ({"simpler": "shift"}, "which candidates are simpler"),
        ({"simpler": {"shfit": "low"}}, "isn't searched.*'shift'"),
        ({"simpler": {"shift": "small"}}, '"low", "high" or a list'),
        ({"simpler": {"tag": "low"}}, "no place for 'a'"),
        ({"simpler": {"tag": ["a"]}}, "no place for 'b'"),
    ],
)
def test_a_bad_rule_is_refused_before_the_first_fit(options, message):
    with pytest.raises(ValueError, match=message):
        shifts({"shift": [0, 1], "tag": ["a", "b"]}, **options)
    assert not FITS


def edges(space, **options):
    return " ".join(shifts(space, select="best", simpler=None, **options).notes)


def test_a_winner_at_the_edge_of_a_grid_is_noted():
    assert "shift=0.5 (low" in edges((0.5, 1, 2))
    assert "shift=-0.5 (high" in edges((-2, -1, -0.5))
    for values in [(-1, 0.1, 1), (0.5, 1), (0, 1, 2), (1, 2, 3)]:  # inside, too few, and limits
        assert not edges(values)
    assert not edges({"shift": [0.1], "tag": [3, 4, 5]})


def test_no_limit_counts_as_beyond_a_grids_numbers():
    def notes(depths):
        return cvk.search(DecisionTreeRegressor(), {"max_depth": depths}, X, Y, scoring="r2").notes

    assert "max_depth=2 (low" in notes([2, 20, None])[0]
    assert not notes([1, 2, None])


def test_a_winner_at_the_edge_of_a_drawn_range_is_noted():
    assert "shift=2 (low" in edges({"shift": stats.randint(2, 6)}, n_trials=12)
    assert "(high" in edges({"shift": stats.uniform(-1.5, 1)}, n_trials=40)
    assert not edges({"shift": stats.uniform(-3, 6)}, n_trials=12)
    assert not edges({"shift": stats.expon(2)}, n_trials=12)


def test_the_notes_are_in_the_summary_and_are_saved(tmp_path):
    found = shifts((0, 0.05, 0.1))
    found.save(tmp_path)
    loaded = cvk.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.table, found.table)
    assert (loaded.notes, loaded.best_score) == (found.notes, found.best_score)
    assert "simplest candidate" in loaded.summary()
    assert "edge of a range" in loaded.summary()
