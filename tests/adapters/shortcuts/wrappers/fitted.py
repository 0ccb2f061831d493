"""Compare a fitted wrapper with scikit-learn's own, down to each attribute of each member."""

import numpy as np
import scipy.sparse

from tests.adapters.shortcuts.trees.same_trees import IS_EARLIER

UNEQUAL = ("_checked_cv_orig", "_callback_fit_ctx", "_label_binarizer", "scorer_", "_base_loss")
UNEQUAL += ("_sample_weight",) * IS_EARLIER  # which its forests neither set nor read


def assert_same_fit(ours, theirs, path="model"):
    if hasattr(theirs, "__dict__") and not isinstance(theirs, dict | np.ndarray | type):
        if not scipy.sparse.issparse(theirs):
            assert type(ours) is type(theirs), path
            assert_same_fit(_state(ours), _state(theirs), path)
            return
        ours, theirs = ours.toarray(), theirs.toarray()
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), path
        for name, value in theirs.items():
            if "_time" not in str(name):
                assert_same_fit(ours[name], value, f"{path}.{name}")
    elif isinstance(theirs, list | tuple) or getattr(theirs, "dtype", None) == np.dtype(object):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same_fit(*pair, f"{path}[{place}]")
    elif hasattr(theirs, "node_count"):
        assert_same_fit(*([t.feature, t.threshold, t.value] for t in (ours, theirs)), path)
    elif np.asarray(theirs).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, 1e-6, 1e-7, err_msg=path)
    elif np.asarray(theirs).dtype != object or theirs is None:
        np.testing.assert_array_equal(ours, theirs, path)


def _state(model):
    return {name: value for name, value in vars(model).items() if name not in UNEQUAL}
