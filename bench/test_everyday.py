"""The everyday runs, through our calls and through scikit-learn's names, against scikit-learn."""

from functools import cache, partial

import numpy as np
from sklearn import model_selection
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

import cvkernel as cvk
from bench.everyday import EVERYDAY, reviews, steps
from bench.harness import DEFAULT, NAMES, OURS, PARALLEL, Race, racing

FOLDS = model_selection.KFold(5, shuffle=True, random_state=0)
THREAD_SETTINGS = {"lightgbm": "n_jobs", "xgboost": "n_jobs", "catboost": "thread_count"}


def own_call(work, X, y):
    options = {"cv": FOLDS, "scoring": work.metric}
    if work.grid:
        return cvk.search(work.model, work.grid, X, y, **options).best_score
    return cvk.evaluate(work.model, X, y, **options).scores[work.metric].mean()


def by_its_names(library, n_jobs, work, X, y):
    """scikit-learn's parallel runs are fastest with boosters on one thread each."""
    model, options = clone(work.model), {"cv": FOLDS, "scoring": work.metric, "n_jobs": n_jobs}
    setting = THREAD_SETTINGS.get(type(model).__module__.partition(".")[0])
    if setting and n_jobs and library is model_selection:
        model.set_params(**{setting: 1})
    if work.grid:
        return library.GridSearchCV(model, work.grid, refit=False, **options).fit(X, y).best_score_
    return library.cross_val_score(model, X, y, **options).mean()


@cache
def warm_workers():
    """Start both sides' worker processes."""
    for library in (model_selection, cvk):
        library.cross_val_score(steps(HashingVectorizer(), SGDClassifier()), *reviews(), n_jobs=-1)


def calls(work):
    warm_workers()
    inputs = work, *work.data()
    return {
        OURS: partial(own_call, *inputs),
        NAMES: partial(by_its_names, cvk, -1, *inputs),
        DEFAULT: partial(by_its_names, model_selection, None, *inputs),
        PARALLEL: partial(by_its_names, model_selection, -1, *inputs),
    }


def race(work):
    # Iterative solvers and the boosters' threads move a score by this much within scikit-learn.
    same = partial(np.testing.assert_allclose, rtol=2e-3)
    sides, goals = (NAMES, DEFAULT, PARALLEL), {"fastest": work.goal}
    return Race(work.name, partial(calls, work), sides, goals, same, seconds=1.5)


test_everyday = racing(*map(race, EVERYDAY))
