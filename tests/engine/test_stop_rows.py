"""Where the rows to stop early on come from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvkernel as cvk
from tests.engine.adapters import Recorder

ROWS = np.arange(400)


def stopping(y, **options):
    """Return each fold's rows to fit on, to stop on, and to score."""
    recorder = Recorder(stops_early=True)
    plan = cvk.evaluate(recorder, ROWS[: len(y)], y, n_jobs=1, **{"final": "last"} | options).plan
    return [(fold.X, fold.stop.X, *pair) for fold, pair in zip(recorder.folds, plan, strict=True)]


@given(st.integers(0, 999), st.sampled_from([0.05, 0.1, 0.25, 0.3]), st.booleans())
def test_they_split_the_training_fold_and_leave_every_class(seed, holdout, grouped):
    rng = np.random.default_rng(seed)
    y = rng.choice(list("abcde"), 400, p=[0.7, 0.28, 0.01, 0.005, 0.005])
    groups = rng.integers(0, 80, 400) if grouped else None
    for fit, stop, train, _ in stopping(
        y, cv=3, groups=groups, early_stopping=cvk.EarlyStopping(holdout), seed=seed
    ):
        assert sorted([*fit, *stop]) == train.tolist()
        assert set(y[fit]) == set(y[train])
        if grouped:
            assert set(groups[fit]).isdisjoint(groups[stop])
        else:
            assert len(stop) == pytest.approx(holdout * len(train), abs=6)
            assert (y[stop] == "a").sum() == pytest.approx(holdout * (y[train] == "a").sum(), abs=3)


def test_a_plan_remembers_its_groups():
    groups = ROWS % 40
    for fit, stop, _, _ in stopping(ROWS + 0.5, cv=cvk.make_folds(400, groups=groups)):
        assert set(groups[fit]).isdisjoint(groups[stop])


def test_time_folds_stop_on_the_latest_rows():
    times = np.random.default_rng(0).permutation(400) // 4
    for fit, stop, train, valid in stopping(ROWS + 0.5, cv=cvk.make_time_folds(times)):
        assert times[fit].max() < times[stop].min() <= times[stop].max() < times[valid].min()
        assert len(stop) == pytest.approx(len(train) / 10, abs=4)
    for fit, stop, _, _ in stopping(ROWS + 0.5, cv=cvk.TimeSeriesSplit()):
        assert fit.max() < stop.min()


def test_a_rare_class_is_among_the_stop_rows_so_that_auc_is_defined():
    y = ROWS % 100 == 0
    assert all(y[stop].any() and y[fit].any() for fit, stop, _, _ in stopping(y, cv=2))


def test_the_scored_fold_only_when_asked_and_without_unseen_classes():
    y = np.append(ROWS[1:] % 2, 2)
    for fit, stop, train, valid in stopping(y, task="multiclass", early_stopping="scored_fold"):
        assert (fit.tolist(), stop.tolist()) == (train.tolist(), valid[y[valid] < 2].tolist())


def test_too_little_data():
    with pytest.raises(cvk.FitError, match="No rows to stop on"):
        stopping(ROWS[:8] + 0.5, cv=2, groups=ROWS[:8] % 2)


def test_the_gap_also_comes_before_the_stop_rows():
    times = np.random.default_rng(0).permutation(400)
    recorder, plan = Recorder(stops_early=True), cvk.make_time_folds(times, 3, gap=28)
    cvk.evaluate(recorder, times, ROWS + 0.5, cv=plan, n_jobs=1)
    assert [fold.stop.X.min() - fold.X.max() - 1 for fold in recorder.folds] == [28] * 4
    for fold in recorder.folds:
        assert fold.gap == 28
        inner = fold.time_folds(5)  # the first fold's are shorter than the gap
        assert [fold.times[b].min() - fold.times[a].max() - 1 for a, b in inner] == [28] * 5


def test_a_class_that_only_the_gap_holds_is_still_fitted_on():
    y = np.where(ROWS == 160, 2, ROWS % 2)
    [(fit, stop, _, _)] = stopping(y, cv=cvk.make_time_folds(ROWS, 1, gap=20), task="multiclass")
    assert (fit.tolist(), stop.min()) == ([*range(142), 160], 162)
