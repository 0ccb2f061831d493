"""A user's adapter gets a copy, a seed and the targets of its own for each fit."""

import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk

X = np.random.default_rng(0).normal(size=(60, 2))
Y = X[:, 0] + 0.5


class HoldsItsModel:
    task = "regression"

    def __init__(self):
        self.model = {"rows": 0}

    def fit(self, fold):
        self.model["rows"] += len(fold.y)

    def predict(self, fitted, X):
        return np.full(len(X), self.model["rows"])


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: make_pipeline(StandardScaler(), a)])
def test_what_an_adapter_holds_stays_in_its_fold(wrap):
    adapter = HoldsItsModel()
    result = cvk.evaluate(wrap(adapter), X, Y, cv=3, n_jobs=1)
    assert set(result.oof) == set(result.predict(X)) == {40}
    assert adapter.model == {"rows": 0}


def test_an_adapter_that_cannot_be_copied_is_refused():
    adapter = HoldsItsModel()
    adapter.lock = threading.Lock()
    with pytest.raises(TypeError, match=r"can't be copied.*__deepcopy__"):
        cvk.evaluate(adapter, X, Y)


class Draws:
    task, number = "regression", 0

    def __init__(self, draw):
        self.draw = draw

    def fit(self, fold):
        return self.draw(fold)

    def predict(self, fitted, X):
        return np.full(len(X), fitted)


def from_torch(fold):
    import torch

    return torch.rand(1).item()


@pytest.mark.parametrize("draw", [lambda fold: fold.seed, lambda _: np.random.rand(), from_torch])
def test_each_fold_and_repeat_has_its_own_seed(draw):
    draw(cvk.TrainingFold(X, Y))  # which loads torch
    plan = cvk.make_folds(60, 3, repeats=2)
    first, again, other = (
        cvk.evaluate(Draws(draw), X, Y, cv=plan, seed=seed, n_jobs=1).models for seed in (0, 0, 1)
    )
    assert first == again
    assert len({*first, *other}) == 12


def test_candidates_share_the_seeds():
    found = cvk.search(Draws(lambda fold: fold.seed), {"number": [1, 2]}, X, Y, n_jobs=1)
    assert found.table["mean_mae"].nunique() == 1


class KeepsY(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.y_ = y
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize(
    "y", [pd.Series(Y, range(100, 160), name="t"), pd.DataFrame({"t": Y}), Y[:, None], list(Y)]
)
def test_estimators_and_scorers_get_y_as_it_was_given(y):
    def scorer(model, X, part):
        return float(type(part) is type(y) and np.ndim(part) == np.ndim(y))

    result = cvk.evaluate(KeepsY(), X, y, cv=3, scoring=scorer, n_jobs=1)
    assert result.scores["scorer"].tolist() == [1, 1, 1]
    got, train = result.models[0].y_, result.plan[0][0]
    assert (type(got), np.shape(got)[1:]) == (type(y), np.shape(y)[1:])
    if hasattr(y, "iloc"):
        assert got.equals(y.iloc[train])


@pytest.mark.parametrize("wrap", [pd.Series, pd.DataFrame, np.array])
@pytest.mark.parametrize("labels", [Y > 0, (Y > 0) * 3])
def test_classes_that_are_numbers_held_as_objects(wrap, labels):
    held, plain = (
        cvk.evaluate(DecisionTreeClassifier(), X, y) for y in (wrap(labels.astype(object)), labels)
    )
    assert np.ravel(held.oof).tolist() == plain.oof.tolist()


def test_a_model_for_several_outputs_takes_a_single_column():
    y, tree = np.digitize(Y, [0, 1]), DecisionTreeClassifier(max_depth=1, random_state=0)
    wrapped = cvk.evaluate(MultiOutputClassifier(tree), X, y[:, None])
    np.testing.assert_array_equal(wrapped.oof_proba, cvk.evaluate(tree, X, y).oof_proba)
