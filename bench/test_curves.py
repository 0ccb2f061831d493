"""Learning curves, validation curves and permutation tests for ridge, against scikit-learn."""

from functools import partial

import numpy as np
from sklearn import model_selection
from sklearn.linear_model import Ridge

import cvkernel as cvk
from bench.harness import DEFAULT, OURS, PARALLEL, Race, racing


def calls(name, shape, **options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    inputs = Ridge(), X, X @ rng.normal(size=shape[1]) + 5 * rng.normal(size=shape[0])
    return {
        side: partial(getattr(library, name), *inputs, n_jobs=n_jobs, **options)
        for side, library, n_jobs in (
            (OURS, cvk, -1),
            (DEFAULT, model_selection, None),
            (PARALLEL, model_selection, -1),
        )
    }


def same(ours, theirs):
    for own, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-8, atol=1e-11)


def race(name, shape, goal=None, note="", **options):
    work = f"{name}, ridge, {shape[0]:,} × {shape[1]}{note}"
    goals = {} if goal is None else {"fastest": goal}
    return Race(work, partial(calls, name, shape, **options), (DEFAULT, PARALLEL), goals, same)


test_curves = racing(
    race("permutation_test_score", (1000, 20), 20),
    race("permutation_test_score", (10_000, 50), 20),
    race("learning_curve", (10_000, 50), 5),
    race("learning_curve", (200_000, 50), 5),
    race("learning_curve", (200_000, 50), 5, ", shuffled", shuffle=True, random_state=0),
    race("validation_curve", (50_000, 50), param_name="alpha", param_range=np.logspace(-2, 4, 7)),
)
