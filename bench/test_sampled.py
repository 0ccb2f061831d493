"""The sampled calls with only the import changed, against scikit-learn at its best."""

from functools import partial

import numpy as np
from sklearn import model_selection

import cvkernel as cvk
from bench.harness import DEFAULT, OURS, PARALLEL, Race, racing
from bench.sampled import SAMPLED, SIMILAR


def answer(library, n_jobs, call, X, y):
    function = partial(getattr(library, call.function), call.model, n_jobs=n_jobs, **call.keywords)
    if call.function.endswith("CV"):
        return np.sort(function().fit(X, y).cv_results_["mean_test_score"])
    found = function(X, y)
    return [found[key] for key in sorted(found) if "test_" in key] if type(found) is dict else found


def sides(call):
    data = call.data()
    return {
        OURS: partial(answer, cvk, -1, call, *data),
        DEFAULT: partial(answer, model_selection, None, call, *data),
        PARALLEL: partial(answer, model_selection, -1, call, *data),
    }


def race(call):
    # Solvers that stop at their limit move a probability by this much within scikit-learn.
    slack = 0.1 if "unseeded" in call.name else 0.02 if "Logistic" in call.name else 1e-6
    same = partial(np.testing.assert_allclose, rtol=1e-4, atol=slack)
    peers = DEFAULT, PARALLEL
    return Race(call.name, partial(sides, call), peers, {"fastest": 0.95}, same, once=(DEFAULT,))


test_sampled = racing(*map(race, SAMPLED))
test_similar = racing(*map(race, SIMILAR))
