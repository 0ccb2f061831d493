"""CV+ intervals and sets from fitted models, against MAPIE on the same folds."""

from functools import partial

import numpy as np
from mapie.classification import CrossConformalClassifier
from mapie.regression import CrossConformalRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold

import cvkernel as cvk
from bench.harness import FIGURES, OURS, Race, allocated, racing

PEER = "MAPIE"
FOLDS = KFold(5, shuffle=True, random_state=0)
PEER_CELLS = 10**7
"""MAPIE holds several arrays of training rows × new rows, 8 GB each here, so it gets batches."""


def table(n_rows, n_new):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + n_new, 20))
    return X[:n_rows], X[:n_rows, :5].sum(axis=1) + rng.normal(size=n_rows), X[n_rows:]


def in_batches(predict, n_rows, new):
    batches = np.array_split(new, max(n_rows * len(new) // PEER_CELLS, 1))
    return np.concatenate([predict(batch)[1][:, :, 0] for batch in batches])


def intervals(n_rows, n_new):
    X, y, new = table(n_rows, n_new)
    theirs = CrossConformalRegressor(Ridge(), cv=FOLDS).fit_conformalize(X, y)
    # Its mean of the fold models would be another such array, which the bounds don't need.
    predict = partial(theirs.predict_interval, aggregate_point_predictions=None)
    return {
        OURS: partial(cvk.evaluate(Ridge(), X, y, cv=FOLDS).predict_interval, new),
        PEER: partial(in_batches, predict, n_rows, new),
    }


def sets(n_rows, n_new):
    X, y, new = table(n_rows, n_new)
    model, y = LogisticRegression(), np.digitize(y, [-1, 1])
    theirs = CrossConformalClassifier(model, cv=FOLDS).fit_conformalize(X, y)
    return {
        OURS: partial(cvk.evaluate(model, X, y, cv=FOLDS).predict_set, new),
        PEER: partial(in_batches, partial(theirs.predict_set, agg_scores="crossval"), n_rows, new),
    }


def same(ours, theirs):
    np.testing.assert_allclose(ours.to_numpy(float), theirs.astype(float), rtol=1e-8, atol=1e-9)


def race(name, calls, n_rows, n_new, goal=None):
    work = f"{name}, {n_rows:,} training and {n_new:,} new rows"
    goals = {} if goal is None else {PEER: goal}
    return Race(work, partial(calls, n_rows, n_new), (PEER,), goals, same, 0 if goal else 0.5)


test_prediction_intervals = racing(
    race("predict_interval, ridge", intervals, 1000, 100),
    race("predict_interval, ridge", intervals, 100_000, 10_000, 5),
    race("predict_set, 3 classes", sets, 1000, 100),
    race("predict_set, 3 classes", sets, 100_000, 10_000, 5),
)


def test_memory():
    peak = allocated(intervals(100_000, 10_000)[OURS])[1]
    work = "`predict_interval`, 100,000 training and 10,000 new rows"
    FIGURES.append((work, f"{peak / 1e6:.1f} MB", "nothing per pair of rows", peak < 2e7))
