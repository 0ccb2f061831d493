"""The leak test that every adapter takes."""

import numpy as np

import cvkernel as cvk


def sees_scored_targets(model, X, y, **options):
    """Tell whether fold 0's predictions change when the targets of its scored rows do."""
    y = np.asarray(y)
    plan = cvk.make_folds(len(y), 3)
    valid = plan[0][1]
    changed = y.copy()
    changed[valid] = np.random.default_rng(0).permutation(y[valid])
    runs = [cvk.evaluate(model, X, targets, cv=[plan[0]], **options) for targets in (y, changed)]
    before, after = (np.asarray(r.oof if r.oof_proba is None else r.oof_proba)[valid] for r in runs)
    return not np.array_equal(before, after)
