from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn import model_selection
from sklearn.datasets import load_iris
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from xgboost import XGBRegressor

import cvkernel as cvk
from cvkernel.engine import batches, nesting
from cvkernel.engine.partners import PartnerFits
from cvkernel.folds.nesting import Repeat
from tests.tuning.made import FITS, NOISE, ROWS, Offset

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3))
Y = X[:, 0] + RNG.normal(size=200)


def purged(n_rows, n_folds, reach):
    rows = np.arange(n_rows)
    blocks = np.array_split(rows, n_folds)
    return [(rows[(rows < b[0] - reach) | (rows > b[-1] + reach)], b) for b in blocks]


def distance(one, other):
    return np.abs(one[:, None] - other).min()


PLANS = {
    "five": cvk.make_folds(200, 5),
    "repeated": cvk.make_folds(200, 3, repeats=2),
    "merged": cvk.make_folds(200, 8),
    "purged": cvk.FoldPlan.from_pairs(purged(200, 5, 6), 200),
}


def booster():
    return LGBMRegressor(
        n_estimators=60, learning_rate=0.3, early_stopping_round=3, subsample=0.7,
        subsample_freq=1, min_child_samples=5, verbose=-1,
    )  # fmt: skip


def test_four_centres_nest_with_a_fold_for_each_training_centre():
    centres = np.repeat(list("abcd"), [90, 60, 35, 15])
    tuned = cvk.TunedModel(LogisticRegression(), {"C": [0.01, 1]}, scoring="brier")
    result = cvk.evaluate(tuned, X, Y > 0, cv=cvk.LeaveOneGroupOut(), groups=centres)
    for (train, _), found in zip(result.plan, result.models, strict=True):
        scored = ["".join({*centres[train[valid]]}) for _, valid in found.best.plan]
        assert scored == sorted({*centres[train]})


def test_overlapping_returns_are_not_tuned_on_their_neighbours():
    sums = np.cumsum(np.random.default_rng(1).normal(size=700))
    days = np.arange(60, 680)
    past = np.column_stack([sums[days] - sums[days - lag] for lag in (20, 40, 60)] + [days / 10])
    future, grid = sums[days + 20] - sums[days], {"n_neighbors": [1, 3, 100]}

    def chosen(**inner):
        tuned = cvk.TunedModel(KNeighborsRegressor(), grid, scoring="rmse", **inner)
        result = cvk.evaluate(tuned, past, future, cv=purged(len(days), 5, 20))
        return {found.best_params["n_neighbors"] for found in result.models}

    assert chosen() == {100}
    assert 100 not in chosen(cv=cvk.KFold(5, shuffle=True, random_state=0))


@pytest.mark.parametrize(("asked", "made"), [(2, 2), (3, 3), (5, 4)])
def test_a_number_of_inner_folds_is_purged_too(asked, made):
    tuned = cvk.TunedModel(Offset(), {"shift": [0]}, cv=asked)
    result = cvk.evaluate(tuned, ROWS, NOISE, cv=PLANS["purged"])
    for (train, _), found in zip(result.plan, result.models, strict=True):
        assert [distance(train[a], train[b]) > 6 for a, b in found.best.plan] == [True] * made


@pytest.mark.parametrize("name", ["five", "repeated", "purged"])
def test_shared_fits_give_scikit_learns_search_on_the_other_folds(name):
    plan, grid = PLANS[name], {"n_neighbors": [2, 9, 30]}
    tuned = cvk.TunedModel(KNeighborsRegressor(), grid, scoring="r2")
    result, size = cvk.evaluate(tuned, X, Y, cv=plan), len(plan) // plan.n_repeats
    for fold, (train, valid) in enumerate(plan):
        first = fold - fold % size
        others = [plan[other] for other in range(first, first + size) if other != fold]
        pairs = [[np.flatnonzero(np.isin(train, side)) for side in pair] for pair in others]
        theirs = model_selection.GridSearchCV(KNeighborsRegressor(), grid, cv=pairs)
        theirs.fit(X[train], Y[train])
        ours = result.models[fold]
        np.testing.assert_allclose(ours.table["mean_r2"], theirs.cv_results_["mean_test_score"])
        np.testing.assert_allclose(ours.predict(X[valid]), theirs.predict(X[valid]))


@pytest.mark.parametrize(
    ("keywords", "n_inner"), [({}, 10), ({"blend": True}, 20), ({"cv": 5}, 25)]
)
def test_a_grid_on_five_folds_needs_ten_fits_for_each_candidate(keywords, n_inner):
    cvk.evaluate(cvk.TunedModel(Offset(), {"shift": [0, 1]}, **keywords), ROWS, NOISE, n_jobs=1)
    assert sum(len(fold.y) < 160 for _, fold in FITS) == 2 * n_inner


def test_shared_fits_have_the_weights_and_the_extra_rows():
    options = {"sample_weight": ROWS % 3 + 1.0, "fit_weight": ROWS % 2 + 1.0, "scoring": "mse"}
    options["extra_rows"] = X[:30] + 1, Y[:30] - 3
    grid = {"alpha": [1, 300]}
    nested = cvk.evaluate(cvk.TunedModel(Ridge(), grid, scoring="mse"), X, Y, **options)
    train, inner = nested.plan[2][0], nested.models[2]
    options |= {name: options[name][train] for name in ("sample_weight", "fit_weight")}
    alone = cvk.search(Ridge(), grid, X[train], Y[train], cv=inner.best.plan, **options)
    np.testing.assert_allclose(inner.table["mean_mse"], alone.table["mean_mse"])


def test_a_class_that_one_fold_holds_and_a_candidate_that_fails():
    labels = np.where(Y > 0, "b", "c")
    labels[PLANS["five"][0][1][:2]] = "a"
    tuned = cvk.TunedModel(KNeighborsClassifier(), {"n_neighbors": [5, 500]}, scoring="accuracy")
    with pytest.warns(UserWarning, match="1 candidates failed"):
        result = cvk.evaluate(tuned, X, labels, cv=PLANS["five"], scoring="accuracy", n_jobs=1)
    for (train, _), found in zip(result.plan, result.models, strict=True):
        theirs = model_selection.cross_val_score(
            KNeighborsClassifier(), X[train], labels[train], cv=found.best.plan
        )
        assert found.best_score == pytest.approx(theirs.mean())


def test_many_folds_are_merged_into_five_even_ones():
    flowers, kinds = (part[::5] for part in load_iris(return_X_y=True))
    tuned = cvk.TunedModel(KNeighborsClassifier(), {"n_neighbors": [3]})
    result = cvk.evaluate(tuned, flowers, kinds, cv=cvk.LeaveOneOut())
    inner = result.models[0].best.plan
    assert len(inner) == 5
    assert all(np.bincount(kinds[1:][valid]).min() >= 1 for _, valid in inner)


def leaks(model, plan, fold=1):
    """Tell whether a fold's own targets change its choices or its predictions."""
    valid, changed = plan[fold][1], Y.copy()
    changed[valid] = 5 - 3 * Y[valid]

    def outcome(y):
        found = cvk.evaluate(model, X, y, cv=plan, n_jobs=1).models[fold]
        return np.concatenate([found.table["mean_rmse"], found.predict(X[valid])])

    return not np.array_equal(outcome(Y), outcome(changed))


@pytest.mark.parametrize("name", PLANS)
def test_a_folds_targets_change_none_of_its_choices(name):
    assert not leaks(cvk.TunedModel(Ridge(), {"alpha": [1, 99]}, scoring="rmse"), PLANS[name])


@pytest.mark.parametrize("name", ["five", "purged"])
def test_nor_the_rounds_of_its_inner_fits(name):
    tuned = cvk.TunedModel(booster(), {"num_leaves": [3, 6]}, scoring="rmse")
    assert not leaks(tuned, PLANS[name])


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=40, early_stopping_round=3, verbose=-1),
        XGBRegressor(n_estimators=40, early_stopping_rounds=3, max_depth=2),
        CatBoostRegressor(
            40, depth=2, early_stopping_rounds=3, verbose=0, allow_writing_files=False
        ),
    ],
    ids=["lightgbm", "xgboost", "catboost"],
)
def test_three_inner_fits_take_from_one_stopped_fit_what_each_would_find(model, monkeypatch):
    def scores():
        tuned = cvk.TunedModel(model, {"learning_rate": [0.5]}, scoring="rmse")
        return [found.best_score for found in cvk.evaluate(tuned, X, Y, n_jobs=1).models]

    together = scores()
    monkeypatch.setattr(batches, "PartnerFits", lambda folds: PartnerFits())
    assert together == scores()


def test_shared_fits_travel_to_workers_and_executors():
    tuned = cvk.TunedModel(KNeighborsRegressor(), {"n_neighbors": [2, 30]})
    expected = cvk.evaluate(tuned, X, Y, n_jobs=1).oof
    with ThreadPoolExecutor(2) as pool:
        for where in ({"n_jobs": 2}, {"executor": pool}):
            np.testing.assert_array_equal(cvk.evaluate(tuned, X, Y, **where).oof, expected)


def test_the_leak_test_can_fail(monkeypatch):
    honest, plan = nesting.inner_splits, PLANS["five"]

    def plain_folds(job):
        return {key: (np.setdiff1d(ROWS, b), b) for key, (_, b) in honest(job).items()}

    monkeypatch.setattr(nesting, "inner_splits", plain_folds)
    assert leaks(cvk.TunedModel(Ridge(), {"alpha": [1, 99]}, scoring="rmse"), plan)


def test_inner_fits_resume_from_a_checkpoint(tmp_path):
    tuned = cvk.TunedModel(Offset(), {"shift": [0, 1]})
    first = cvk.evaluate(tuned, ROWS, NOISE, checkpoint=tmp_path, n_jobs=1)
    FITS.clear()
    again = cvk.evaluate(tuned, ROWS, NOISE, checkpoint=tmp_path, n_jobs=1)
    assert not any(len(fold.y) < 160 for _, fold in FITS)
    np.testing.assert_array_equal(first.oof, again.oof)


STOPPED = []


class Stopper:
    """Checks that no row that it stops on is near one that it fits."""

    stops_early, task = True, "regression"

    def fit(self, fold):
        if fold.stop is not None:
            assert distance(fold.X, fold.stop.X) > 6
            STOPPED.append(len(fold.y))
        return fold.y.mean()

    def predict(self, fitted, X):
        return np.full(len(X), fitted)


class PartnerStopper(Stopper):
    def refit(self, fold, stopped):
        return self.fit(fold)

    def fit_each_stop(self, fold):
        return [self.fit(fold)] * len(fold.stop.sizes)


@pytest.mark.parametrize(
    ("model", "n_folds", "n_stopped"),
    [
        (Stopper(), 3, 4),
        (Stopper(), 25, 26),
        (PartnerStopper(), 6, 3),
        (cvk.TunedModel(Stopper(), {"task": ["regression"]}), 5, 10 + 5 + 6),
        (cvk.TunedModel(PartnerStopper(), {"task": ["regression"]}), 5, 4 + 5 * 2 + 2 * 3),
    ],
)
def test_stop_rows_are_purged_as_the_plan_is(model, n_folds, n_stopped):
    STOPPED.clear()
    cvk.evaluate(model, ROWS, NOISE, cv=purged(200, n_folds, 6), final="refit", n_jobs=1)
    assert len(STOPPED) == n_stopped


@pytest.mark.parametrize("wrapper", [LassoCV(), StackingRegressor([("ridge", Ridge())])])
def test_wrappers_get_the_purged_folds_except_under_scikit_learns_names(wrapper):
    plan = PLANS["purged"]
    result = cvk.evaluate(wrapper, X, Y, cv=plan)
    for (train, _), fitted in zip(plan, result.models, strict=True):
        assert [distance(train[a], train[b]) > 6 for a, b in fitted.cv] == [True] * 4
    np.testing.assert_allclose(
        cvk.cross_val_score(wrapper, X, Y, cv=plan),
        model_selection.cross_val_score(wrapper, X, Y, cv=plan),
    )
    assert cvk.evaluate(wrapper, X, Y).models[0].cv is None


def test_a_plan_that_leaves_no_inner_rows_is_refused():
    pairs = [(np.roll(ROWS, -50 * fold)[50:100], ROWS[50 * fold :][:50]) for fold in range(4)]
    with pytest.raises((ValueError, cvk.FitError), match="none for an inner fit"):
        cvk.evaluate(cvk.TunedModel(Offset(), {"shift": [0]}), ROWS, NOISE, cv=pairs)


@given(st.integers(3, 30), st.integers(0, 5), st.integers(2, 6), st.integers(0, 2))
def test_inner_folds_score_each_row_once_and_keep_the_buffer(n_folds, reach, most, fold):
    plan = cvk.FoldPlan.from_pairs(purged(90, n_folds, reach), 90)
    rows = plan[fold][0]
    pairs = list(Repeat(plan.layout, range(n_folds)).within(rows, most))
    assert 2 <= len(pairs) <= most
    assert sorted(np.concatenate([valid for _, valid in pairs])) == list(range(len(rows)))
    assert all(distance(rows[train], rows[valid]) > reach for train, valid in pairs)
