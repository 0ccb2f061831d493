"""What every shortcut must pass: the plain path's answer, and no validation row in a fit."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import BaseEstimator

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from cvkernel.data.rows import count_rows, take_rows
from cvkernel.engine.evaluate import options_of
from cvkernel.engine.options import read_run
from cvkernel.tuning.candidates import read_candidates

KINDS = ("plain", "offset", "collinear", "constant", "tied", "outlying", "scaled")


def make(kind, seed=0, n_rows=90, width=4, size=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    y = X @ rng.normal(size=width) + rng.normal(size=n_rows)
    if kind == "offset":
        X[:, 0] += 10.0 ** (2 * size)
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + X[:, 1] * 10.0 ** (-2 * size)
    elif kind == "constant":
        X[:, 0] = 0.1 * size
        X[1:, 1] = 0  # constant only in the fold that scores row 0
    elif kind == "tied":
        X = X.round()
    elif kind == "outlying":
        X[0] *= 10.0 ** (2 * size)
        y[1] *= 10.0 ** (2 * size)
    elif kind == "scaled":
        X *= 10.0 ** (size * np.linspace(-1, 1, width))
    return X, y


data_sets = st.builds(make, st.sampled_from(KINDS), st.integers(0, 999), size=st.integers(1, 5))


def all_fits(model, grid, X, y, share_work, **options):
    """Return every candidate's fits, which a search would not keep."""
    keywords = options_of({"n_jobs": 1, "share_work": share_work} | options)
    run = read_run(adapt(model), X, y, keywords, read_candidates(grid))
    fits = list(keywords.runner(run.job, len(run.learners)).fits(run.learners, run.job.folds))
    assert [fit.error for fit in fits if fit.error] == []
    return sorted(fits, key=lambda fit: (fit.candidate, fit.fold))


def finest_output(model, X):
    names = ("predict_proba", "decision_function", "predict")
    return getattr(model, next(name for name in names if hasattr(model, name)))(X)


def shortcuts_used(model, grid, X, y, tolerance=1e-8, **options):
    """Assert that sharing changes no prediction, stored or by a fold model, and say what ran.

    A fit that took the plain path adds None, and shortcuts that composed are joined by commas.
    """
    shared, plain = (all_fits(model, grid, X, y, flag, **options) for flag in (True, False))
    some = take_rows(X, np.arange(2, 12))
    for ours, theirs in zip(shared, plain, strict=True):
        assert theirs.shortcut is None
        assert repr(ours.model.native) == repr(theirs.model.native) or "CatBoost" in repr(model)
        pairs = [[finest_output(fit.model.native, some) for fit in (ours, theirs)]]
        if theirs.valid is not None:
            pairs += zip(ours.valid.arrays.values(), theirs.valid.arrays.values(), strict=True)
        scale = np.abs(pairs[0][1]).max()
        for left, right in pairs:
            np.testing.assert_allclose(left, right, rtol=tolerance, atol=tolerance * scale)
    return {fit.shortcut for fit in shared}


def assert_same_state(left, right, tolerance, path="model"):
    """Assert that two fitted models hold the same values, in any attribute at any depth."""
    if isinstance(left, BaseEstimator) and type(left).__module__.startswith("sklearn."):
        left, right = vars(left), vars(right)
    if isinstance(left, np.ndarray) and left.dtype == object:
        left, right = left.tolist(), right.tolist()
    if isinstance(left, list | tuple):
        left, right = dict(enumerate(left)), dict(enumerate(right))
    if sparse.issparse(left):
        left, right = left.toarray(), right.toarray()
    if isinstance(left, dict):
        assert left.keys() == right.keys(), path
        for key in left.keys() - {"_stop_words_id"}:
            if "_time" not in str(key):  # which a search records
                assert_same_state(left[key], right[key], tolerance, f"{path}.{key}")
    elif isinstance(left, np.ndarray | float | np.floating) and np.asarray(left).dtype.kind == "f":
        np.testing.assert_allclose(left, right, tolerance, tolerance, err_msg=path)
    elif isinstance(left, np.ndarray | int | np.integer | str | set):
        assert str(left) == str(right) or np.array_equal(left, right), path


def assert_no_leak(model, grid, X, y, other_X=None, tolerance=1e-9, **options):
    """Assert that fold 0's models ignore its validation rows, and that fold 1's don't.

    Those rows get their targets in another order, and the features of `other_X`, which must differ
    from `X` in no other row. They are every third row, from the first. Returns what ran.
    """
    ids, y = np.arange(count_rows(X)) % 3, np.asarray(y)
    other_y = y.copy()
    other_y[ids == 0] = np.random.default_rng(0).permutation(y[ids == 0])
    options["cv"] = cvk.FoldPlan.from_ids(ids)
    before = all_fits(model, grid, X, y, True, **options)
    after = all_fits(model, grid, X if other_X is None else other_X, other_y, True, **options)
    changed = set()
    for fits in zip(before, after, strict=True):
        left, right = (finest_output(fit.model.native, X) for fit in fits)
        if np.abs(left - right).max() > tolerance * np.abs(left).max():
            changed.add(fits[0].fold)
        if fits[0].fold == 0:
            assert_same_state(*(fit.model.native for fit in fits), 1e3 * tolerance)
    assert changed == {1, 2}
    return {fit.shortcut for fit in after}
