"""Compare the fold models that a shortcut assembled with plain fits, attribute by attribute."""

import numpy as np
from sklearn.pipeline import Pipeline

from tests.adapters.shortcuts.agreement import all_fits


def assert_same_attributes(model, grid, X, y, **options):
    """Assert equal names, types, shapes and values, and return the shortcuts that ran."""
    shared, plain = (all_fits(model, grid, X, y, flag, **options) for flag in (True, False))
    tolerance = 1e-3 if np.asarray(X[:1]).dtype == np.float32 else 1e-7
    for fits in zip(shared, plain, strict=True):
        if fits[1].valid is not None:
            ours, theirs = ([a.dtype for a in fit.valid.arrays.values()] for fit in fits)
            assert ours == theirs
        models = [fit.model.native for fit in fits]
        steps = (m if isinstance(m, Pipeline) else [m] for m in models)
        for ours, theirs in zip(*steps, strict=True):
            assert vars(ours).keys() == vars(theirs).keys()
            for name, value in vars(theirs).items():
                _assert_same(name, vars(ours)[name], value, tolerance)
    return {fit.shortcut for fit in shared}


def _assert_same(name, ours, theirs, tolerance):
    assert np.shape(ours) == np.shape(theirs), name
    if isinstance(theirs, np.ndarray):
        assert ours.dtype == theirs.dtype, name
    if name == "scalings_":  # the sign of a discriminant axis is arbitrary
        ours, theirs = ours @ ours.T, theirs @ theirs.T
    if np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=name)
    elif name not in ("_label_binarizer", "tree_"):
        assert np.array_equal(ours, theirs), name
