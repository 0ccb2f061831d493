"""Shortcuts take only what they are sure of, and never fail in silence."""

import functools
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lars
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import assert_no_leak, make, shortcuts_used

X, Y = make("plain")


def assert_same_scores(model, grid, **options):
    ours, theirs = (
        library.GridSearchCV(model, grid, cv=3, **options).fit(X, Y).cv_results_["mean_test_score"]
        for library in (cvk, model_selection)
    )
    assert len(set(theirs)) == 3
    np.testing.assert_allclose(ours, theirs)


def power(exponent):
    settings = {"exponent": exponent, "log": sys.stderr}
    return lambda X: X ** settings["exponent"]


def leading(X, count):
    return X[:, :count]


def named_partial(count):
    return functools.update_wrapper(functools.partial(leading, count=count), leading)


@pytest.mark.parametrize("function", [power, named_partial])
def test_steps_that_look_alike_are_not_shared(function):
    model = make_pipeline(FunctionTransformer(), Lars())
    grid = {"functiontransformer__func": [function(1), function(2), function(3)]}
    assert_same_scores(model, grid)


class Picker(BaseEstimator):
    def fit(self, X, y):
        self.column_ = int(y[0])
        return self

    def transform(self, X):
        return X[:, [self.column_]]


def test_frozen_steps_with_the_same_parameters_are_not_shared():
    frozen = [FrozenEstimator(Picker().fit(X, [column])) for column in range(3)]
    assert_same_scores(Pipeline([("pick", None), ("model", Lars())]), {"pick": frozen})


def cube_in_place(X):
    X **= 3
    return X


@pytest.mark.parametrize("scoring", [None, lambda model, X, y: model.predict(X).std()])
def test_a_step_that_writes_in_place_leaves_the_smaller_pca_prefixes_alone(scoring):
    model = make_pipeline(PCA(), FunctionTransformer(cube_in_place), Lars())
    assert_same_scores(model, {"pca__n_components": [1, 2, 3]}, scoring=scoring)


def rank(X):
    return X.argsort(axis=0).argsort(axis=0) / len(X)


def from_tenth_row(X):
    return X - X[9]


@pytest.mark.parametrize("function", [rank, from_tenth_row])
def test_a_step_that_looks_across_rows_is_shared(function):
    model = make_pipeline(FunctionTransformer(function), Lars())
    grid = {"lars__n_nonzero_coefs": [1, 2, 3]}
    assert shortcuts_used(model, grid, X, Y, cv=3) == {"shared steps"}
    assert_same_scores(model, grid)


def test_shortcuts_compose_and_do_not_leak():
    model = make_pipeline(FunctionTransformer(np.tanh), KNeighborsRegressor())
    grid = {"kneighborsregressor__n_neighbors": [1, 3]}
    assert assert_no_leak(model, grid, X, Y) == {"shared steps, one neighbour query"}


class OwnNeighbours(KNeighborsRegressor):
    pass


@pytest.mark.parametrize("model", [OwnNeighbours(), KNeighborsRegressor(weights=np.exp)])
def test_a_subclass_or_an_unknown_setting_takes_the_plain_path(model):
    assert shortcuts_used(model, {"n_neighbors": [1, 3]}, X, Y, cv=2) == {None}


def tied_data(kind, rng):
    noise = rng.normal(size=(200, 20))
    return {
        "flags": (noise > 0) * 1.0,
        "tenths": noise.round() * 0.1,
        "counts": scipy.sparse.csr_matrix(rng.poisson(0.15, noise.shape) * 1.0),
        "twins": noise[rng.integers(0, 25, 200)],
    }[kind]


@pytest.mark.parametrize("kind", ["flags", "tenths", "counts", "twins"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"metric": "cosine"}, {"metric": "manhattan"}, {"weights": "distance"}],
    ids=str,
)
def test_neighbours_break_ties_as_the_model_does(kind, settings):
    rng = np.random.default_rng(0)
    data, grid = (tied_data(kind, rng), rng.integers(0, 2, 200)), {"n_neighbors": [1, 2, 5]}
    for model in (KNeighborsClassifier(**settings), KNeighborsRegressor(**settings)):
        assert shortcuts_used(model, grid, *data, cv=2) == {"one neighbour query"}


@dataclass
class Mean:
    """Has a shortcut, which can be told to go wrong."""

    fault: str | None = None
    task = "regression"

    def fit(self, fold):
        if self.fault == "model":
            raise ArithmeticError("no fit")
        return fold.y.mean()

    def predict(self, fitted, X):
        return np.full(len(X), fitted)

    def shortcuts(self, adapters, folds):
        return [cvk.Shortcut("means", tuple(range(len(adapters))), self.run)]

    def run(self, adapters, folds):
        for fold in folds.numbers:
            mean = Y.mean() if self.fault == "leaks" else self.fit(folds.training(fold))
            if self.fault == "raises":
                raise KeyError("slip")
            valid = self.predict(mean + (self.fault == "disagrees"), folds.scored_inputs(fold))
            for member in range(len(adapters)):
                yield cvk.Answer(member, fold, mean, {"values": valid})


@pytest.mark.parametrize(("fault", "cause"), [("raises", "slip"), ("disagrees", "something else")])
def test_a_shortcut_that_fails_warns_and_takes_the_plain_path(fault, cause):
    with pytest.warns(RuntimeWarning, match=f"'means' failed.*{cause}"):
        result = cvk.evaluate(Mean(fault), X, Y, n_jobs=1)
    assert result.shortcut is None
    np.testing.assert_array_equal(result.oof, cvk.evaluate(Mean(), X, Y, share_work=False).oof)
    with pytest.raises(RuntimeWarning):  # as every test is set up to
        cvk.evaluate(Mean(fault), X, Y, n_jobs=1)


def test_a_models_own_fault_is_not_blamed_on_the_shortcut():
    with pytest.raises(cvk.FitError, match="no fit"):
        cvk.evaluate(Mean("model"), X, Y, n_jobs=1)


@pytest.mark.parametrize("fault", ["raises", "disagrees", "leaks"])
def test_check_adapter_covers_shortcuts(fault):
    cvk.testing.check_adapter(Mean())
    with pytest.raises(AssertionError, match="'means'"):
        cvk.testing.check_adapter(Mean(fault), X, Y)


class AnswersOneFold(Mean):
    thread_safe = True

    def fit(self, fold):
        return fold.threads

    def shortcuts(self, adapters, folds):
        return [cvk.Shortcut("one", (0,), lambda *_: [cvk.Answer(0, 0, -1)], joins_folds=True)]


def test_fits_that_a_shortcut_leaves_get_the_threads_of_the_plain_path():
    shared, plain = (
        cvk.evaluate(AnswersOneFold(), X, Y, n_jobs=2, share_work=s) for s in (True, False)
    )
    assert shared.models == [-1, *plain.models[1:]]
