"""Data for the tests of the network adapters."""

import numpy as np
from hypothesis import strategies as st

import cvkernel as cvk

STACKED = "stacked networks"
TASKS = st.sampled_from(["binary", "multiclass", "multilabel", "regression"])
QUIRKS = st.sampled_from(["offset", "collinear", "constant", "tied", "outlying"])


def linear_data(n_rows):
    """Return four features, with amounts, 0/1 flags and three names that follow from them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4))
    amounts = X @ [1.0, -0.5, 0.0, 0.3] + rng.normal(scale=0.1, size=n_rows)
    names = np.array(["pear", "apple", "quince"])[np.digitize(amounts, [-0.5, 0.5])]
    return X, amounts, (amounts > 0).astype(int), names


def outputs(result):
    return np.asarray(result.oof if result.oof_proba is None else result.oof_proba)


def both_ways(adapter, X, y, **options):
    """Return a stacked run and an ordinary one, after checking that they predict the same."""
    stacked, ordinary = (
        cvk.evaluate(adapter, X, y, share_work=share, n_jobs=1, **options)
        for share in (True, False)
    )
    assert (stacked.shortcut, ordinary.shortcut) == (STACKED, None)
    expected = outputs(ordinary)
    tolerance = 1e-5 * max(np.abs(expected).max(), 1)
    np.testing.assert_allclose(outputs(stacked), expected, atol=tolerance, rtol=0)
    return stacked, ordinary


def awkward_run(seed, task, quirk, weighted):
    """Return `evaluate`'s arguments: three features, unequal folds, and a class with one row."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(45, 3))
    y = {
        "binary": X[:, 0] > 0,
        "multiclass": np.r_[3, np.digitize(X[1:, 0], [-0.4, 0.4])],
        "multilabel": X[:, :2] > 0,
        "regression": X[:, 0] * (1000 if seed % 2 else 1),
    }[task]
    quirks = {"offset": X[:, 2] + 3, "collinear": X[:, 1], "constant": 1, "tied": X[:, 2].round()}
    X[:, 2] = quirks.get(quirk, X[:, 2])
    X[0] *= 4 if quirk == "outlying" else 1
    return {
        "X": X,
        "y": y,
        "task": task,
        "cv": cvk.FoldPlan.from_ids(rng.permutation(np.repeat([0, 1, 2], [6, 14, 25]))),
        "sample_weight": rng.uniform(0.2, 2, 45) * (np.arange(45) > 1) if weighted else None,
        "scoring": "mae" if task == "regression" else "accuracy",
        "seed": seed,
    }
