"""Compare a pipeline's first step with the plain path's: its state, and what it hands on."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import Pipeline

from cvkernel.data.rows import count_rows
from tests.adapters.shortcuts.agreement import all_fits

WORDS = [
    *["the", "The", "a", "of", "good", "bad", "don't", "x_1", "42", "café", "cafe", "İs", "é"],
    *["日本語", "\U0001f600", "\ud800", "a—b", "well-known", "\n", "\t ", "\xa0", "\x1c", "!"],
    *["internationalisation", "internationalise", "international", "inte"],
    *[f"w{number}" for number in range(60)],
]


def documents(seed=0, n_rows=60, words=WORDS):
    rng = np.random.default_rng(seed)
    odds = rng.permutation(1 / np.arange(1, len(words) + 1))
    sizes = rng.integers(0, 25, n_rows)
    return [" ".join(rng.choice(words, size, p=odds / odds.sum()).tolist()) for size in sizes]


def ran(names):
    return {name and name.split(", ")[0] for name in names}


class Recorder(RegressorMixin, BaseEstimator):
    """A last step that keeps its training rows, and the first rows that it predicts."""

    def fit(self, X, y):
        self.inputs_ = [X]
        return self

    def predict(self, X):
        self.inputs_[1:] = self.inputs_[1:] or [X]
        return np.zeros(X.shape[0])


def assert_same(ours, theirs, where="step"):
    """Compare bit for bit, with the order of sparse rows and of an array's memory."""
    assert type(ours) is type(theirs), where
    if sparse.issparse(theirs):
        assert ours.shape == theirs.shape, where
        for name in ("indptr", "indices", "data"):
            assert_same(getattr(ours, name), getattr(theirs, name), f"{where}.{name}")
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), where
        assert ours.ndim < 2 or ours.flags.c_contiguous == theirs.flags.c_contiguous, where
        if theirs.dtype.hasobject:
            assert repr(ours.tolist()) == repr(theirs.tolist()), where
        else:
            np.testing.assert_array_equal(ours, theirs, where)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), where
        for name in theirs.keys() - {"_stop_words_id"}:
            if name == "vocabulary_":
                assert list(ours[name].items()) == list(theirs[name].items())
            else:
                assert_same(ours[name], theirs[name], f"{where}.{name}")
    elif isinstance(theirs, list | tuple):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{place}]")
    elif type(theirs).__module__.startswith("sklearn."):
        assert_same(vars(ours), vars(theirs), where)
    else:
        assert repr(ours) == repr(theirs), where


def first_step_shortcuts(step, X, grid=None, **options):
    """Assert that sharing changes nothing about the step, warnings included, and say what ran."""
    model = Pipeline([("step", step), ("last", Recorder())])
    grid = {f"step__{name}": values for name, values in grid.items()} if grid else [{}]
    y, runs, said = np.linspace(0, 1, count_rows(X)), [], []
    for share_work in (True, False):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            runs.append(all_fits(model, grid, X, y, share_work, **{"cv": 3} | options))
        said.append({str(warning.message) for warning in caught})
    assert said[0] == said[1]
    for ours, theirs in zip(*runs, strict=True):
        assert_same(ours.model.native[0], theirs.model.native[0])
        assert_same(ours.model.native[1].inputs_, theirs.model.native[1].inputs_, "output")
    return {fit.shortcut for fit in runs[0]}
