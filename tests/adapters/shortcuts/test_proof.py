"""On a release that it was not tested with, a shortcut is used only if it equals a real fit."""

import functools
import importlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import model_selection
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lars, Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from xgboost import XGBRegressor

import cvkernel as cvk
from cvkernel_adapters.shortcuts.matching import matcher, proof
from tests.adapters.shortcuts.agreement import make, shortcuts_used
from tests.adapters.shortcuts.first_steps import documents

X, Y = make("plain")
CLASSES = np.digitize(Y, np.quantile(Y, [0.3, 0.6]))
TEXT = documents(n_rows=len(Y))
TABLE = pd.DataFrame({"size": X[:, 0], "town": np.resize(list("abc"), len(Y))})
COLUMNS = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["size"]), (OneHotEncoder(), ["town"])
)
ROUNDS = {"n_estimators": [3, 6]}


@pytest.fixture(autouse=True)
def nothing_is_proved_yet(monkeypatch, at_any_size):
    monkeypatch.setattr(proof, "_verdicts", {})


@pytest.fixture
def next_releases(monkeypatch):
    for package in proof.TESTED:
        monkeypatch.setattr(importlib.import_module(package), "__version__", "99.0.dev0")


def after_fit(monkeypatch, kind, change):
    fit = kind.fit

    @functools.wraps(fit)
    def changed(self, *arguments, **keywords):
        change(fit(self, *arguments, **keywords))
        return self

    monkeypatch.setattr(kind, "fit", changed)


@pytest.mark.parametrize(
    ("model", "grid", "data", "cv"),
    [
        (make_pipeline(StandardScaler(), PCA(3), Ridge()), [{}], (X, Y), 3),
        (Ridge(), [{}], (X, np.c_[Y, -Y]), cvk.LeaveOneOut()),
        (Ridge(), [{}], (np.tile(X, 30), Y), 3),
        (Lasso(0.01), [{}], (X, Y), 3),
        (PLSRegression(), [{}], (X, Y), 3),
        (LinearDiscriminantAnalysis(), [{}], (X, CLASSES), 3),
        (MultinomialNB(), [{}], (X**2, CLASSES), 3),
        (make_pipeline(StandardScaler(), LogisticRegression()), [{}], (X, CLASSES), 3),
        (PoissonRegressor(), [{}], (X, Y**2), 3),
        (SVC(), {"C": [1, 2]}, (X, CLASSES), 3),
        (KNeighborsRegressor(), {"n_neighbors": [1, 3]}, (X, Y), 3),
        (HistGradientBoostingRegressor(), {"max_iter": [3, 6]}, (X, Y), 3),
        (LGBMRegressor(verbose=-1), ROUNDS, (X, Y), 3),
        (XGBRegressor(), ROUNDS, (X, Y), 3),
        (CatBoostRegressor(n_estimators=3, learning_rate=0.3, verbose=0), ROUNDS, (X, Y), 3),
        (make_pipeline(TfidfVectorizer(), MultinomialNB()), [{}], (TEXT, CLASSES), 3),
        (make_pipeline(COLUMNS, Lars()), [{}], (TABLE, Y), 3),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_shortcuts_pass_where_nothing_has_changed(next_releases, model, grid, data, cv):
    assert None not in shortcuts_used(model, grid, *data, 1e-6, cv=cv)
    assert set(proof._verdicts.values()) == {True}


def assert_plain_scores(model, X, y):
    assert cvk.evaluate(model, X, y).shortcut is None
    np.testing.assert_allclose(
        cvk.cross_val_score(model, X, y), model_selection.cross_val_score(model, X, y)
    )


def test_a_changed_default_is_not_taken_for_the_value_that_is_implemented(monkeypatch):
    monkeypatch.setitem(Ridge.__init__.__kwdefaults__, "positive", True)
    assert_plain_scores(Ridge(), X, -Y)
    assert cvk.evaluate(Ridge(positive=False), X, Y).shortcut == "shared moments"


def test_a_setting_with_a_new_meaning_takes_the_plain_path(next_releases, monkeypatch):
    fit = Ridge.fit

    def penalise_the_mean_loss(self, X, y, sample_weight=None):
        given, self.alpha = self.alpha, self.alpha * len(X)
        fit(self, X, y, sample_weight).alpha = given
        return self

    monkeypatch.setattr(Ridge, "fit", penalise_the_mean_loss)
    assert_plain_scores(Ridge(), X, Y)


def test_each_form_of_model_is_compared(next_releases, monkeypatch):
    def change(model):
        model.coef_ = model.coef_ * (1.001 if model.class_weight else 1)

    after_fit(monkeypatch, LogisticRegression, change)
    assert cvk.evaluate(LogisticRegression(), X, CLASSES).shortcut == "fits in step"
    assert_plain_scores(LogisticRegression(class_weight="balanced"), X, CLASSES)


def test_a_first_step_with_a_new_formula_takes_the_plain_path(next_releases, monkeypatch):
    after_fit(monkeypatch, TfidfTransformer, lambda step: setattr(step, "idf_", step.idf_ - 1))
    assert_plain_scores(make_pipeline(TfidfVectorizer(), Ridge()), TEXT, Y)


def test_a_new_private_attribute_takes_the_plain_path(next_releases, monkeypatch):
    check = CountVectorizer._validate_vocabulary
    monkeypatch.setattr(
        CountVectorizer, "_validate_vocabulary", lambda self: setattr(self, "_new", check(self))
    )
    assert_plain_scores(make_pipeline(CountVectorizer(), Ridge()), TEXT, Y)


def test_a_private_method_that_is_gone_takes_the_plain_path(next_releases, monkeypatch):
    update = MultinomialNB._update_class_log_prior
    monkeypatch.setattr(
        MultinomialNB, "_update_class_log_prior", lambda self, class_prior: update(self)
    )
    assert_plain_scores(MultinomialNB(), X**2, CLASSES)


def test_private_state_of_an_unknown_name_is_not_ignored():
    model = Ridge()
    assert any(declaration.steps[-1].accepts(model) for declaration in matcher.DECLARATIONS[:1])
    model._renamed_output_config = {}
    assert not matcher.DECLARATIONS[0].steps[-1].accepts(model)


@pytest.mark.parametrize(("always", "count"), [(False, 0), (True, 1)])
def test_a_tested_release_is_compared_only_on_request_and_then_once(monkeypatch, always, count):
    monkeypatch.setattr(sklearn, "__version__", proof.TESTED["sklearn"])
    declarations = [replace(each, always_compared=always) for each in matcher.DECLARATIONS]
    monkeypatch.setattr(matcher, "DECLARATIONS", declarations)
    sizes = []
    after_fit(monkeypatch, Ridge, lambda model: sizes.append(model.n_features_in_))
    for alpha in (1.0, 2.0):
        assert cvk.evaluate(Ridge(alpha), X, Y).shortcut == "shared moments"
    assert sizes.count(proof._WIDTH) == count
