"""A plain function of the fold as a model."""

import copy
from functools import cache, partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline

import cvkernel as cvk
from tests.adapters.networks.made import linear_data

X, AMOUNTS, FLAGS, NAMES = linear_data(90)


def ridge(fold, alpha=1.0):
    model = Ridge(alpha).fit(fold.X, fold.y, fold.sample_weight)
    return lambda X: model.predict(X)


def test_it_equals_the_model_that_it_fits_and_is_saved(tmp_path):
    options = {"sample_weight": 1 + FLAGS, "cv": 3}
    result = cvk.evaluate(partial(ridge, alpha=9), X, AMOUNTS, **options)
    np.testing.assert_allclose(result.oof, cvk.evaluate(Ridge(9), X, AMOUNTS, **options).oof)
    result.save(tmp_path)
    np.testing.assert_array_equal(cvk.load(tmp_path, trust=True).predict(X), result.predict(X))
    found = cvk.evaluate(lambda f: LogisticRegression().fit(f.X, f.y).predict_proba, X, NAMES)
    expected = cvk.evaluate(LogisticRegression(), X, NAMES, share_work=False)
    np.testing.assert_allclose(found.oof_proba, expected.oof_proba)


def test_its_keywords_are_searched():
    assert cvk.search(ridge, {"alpha": [900, 0.1]}, X, AMOUNTS).best_params == {"alpha": 0.1}
    with pytest.raises(ValueError, match="no argument 'alfa'"):
        cvk.search(ridge, {"alfa": [1]}, X, AMOUNTS)


def test_global_generators_are_seeded_for_each_fold():
    def constant(fold):
        value = np.random.rand()
        return lambda X: np.full(len(X), value)

    first, second = (cvk.evaluate(constant, X, AMOUNTS).oof for _ in range(2))
    assert first.tolist() == second.tolist() and len(set(first)) == 5


@pytest.mark.parametrize(
    "function",
    [
        lambda: None,
        lambda X, y: None,
        lambda n_features: None,
        lambda fold: Ridge(),
        lambda fold: 1,
    ],
)
def test_any_other_function_is_refused(function):
    with pytest.raises((TypeError, cvk.FitError), match="returns a function from X"):
        cvk.evaluate(function, X, AMOUNTS)


def test_an_estimator_from_outside_may_be_used_but_not_fitted():
    shared = Ridge().fit(X, FLAGS)

    def fit(fold):
        return shared.fit(fold.X, fold.y).predict

    def with_default(fold, model=shared):
        return model.fit(fold.X, fold.y).predict

    def given(model, fold):
        return model.fit(fold.X, fold.y).predict

    class Trainer:
        def __init__(self):
            self.model = Ridge()

        def run(self, fold):
            return self.model.fit(fold.X, fold.y).predict

    bound = partial(with_default, model=Ridge()), partial(given, Ridge()), Trainer().run
    fixed = cvk.evaluate(lambda fold: shared.predict, X, AMOUNTS)
    np.testing.assert_allclose(fixed.oof, shared.predict(X))
    for function in (fit, lambda fold: fit(fold), with_default, *bound):
        with pytest.raises(cvk.FitError, match="which is made outside it"):
            cvk.evaluate(function, X, AMOUNTS)


class Averager:
    """Learns in place, under a name with no underscore."""

    def __init__(self):
        self.total = np.zeros(1)

    def partial_fit(self, X, y):
        self.total += y.sum()
        return self

    def predict(self, X):
        return np.zeros(len(X))


CONFIG = ModuleType("config")


@pytest.mark.parametrize("make", [SGDRegressor, Averager])
def test_a_shared_model_is_caught_wherever_it_is_held(make):
    nested, box, cached = {"a": [make()]}, SimpleNamespace(model=make()), cache(lambda: make())
    CONFIG.model, pipeline = make(), make_pipeline(make())

    class Holder:
        model = make()

    for find in (
        lambda: nested["a"][0],
        lambda: box.model,
        lambda: Holder.model,
        lambda: next(CONFIG.model for _ in "x"),
        lambda: pipeline[-1],
        cached,
    ):
        with pytest.raises(cvk.FitError, match="which is made outside it"):
            cvk.evaluate(lambda f, find=find: find().partial_fit(f.X, f.y).predict, X, AMOUNTS)


def test_new_models_may_be_kept_outside():
    kept = []

    def fit(fold):
        kept.append(Ridge().fit(fold.X, fold.y))
        return kept[-1].predict

    expected = cvk.evaluate(Ridge(), X, AMOUNTS).oof
    np.testing.assert_allclose(cvk.evaluate(fit, X, AMOUNTS, n_jobs=1).oof, expected)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"sample_weight": 1 + FLAGS}, "sample_weight"),
        ({"fit_weight": 1 + FLAGS}, "sample_weight"),
        ({"fit_params": {"offset": AMOUNTS}}, "params"),
    ],
)
def test_what_a_fit_never_reads_is_not_dropped(options, name):
    def fit(fold):
        return Ridge().fit(fold.X, fold.y).predict

    with pytest.raises(cvk.FitError, match=f"never read fold.{name}"):
        cvk.evaluate(fit, X, AMOUNTS, **options)
    cvk.evaluate(lambda fold: (getattr(fold, name), fit(fold))[1], X, AMOUNTS, **options)


def test_a_fold_that_a_model_keeps_is_copied_as_a_plain_one():
    def fit(fold):
        twin = copy.copy(fold)
        assert type(twin) is cvk.TrainingFold and twin.sample_weight is fold.sample_weight
        return ridge(twin)

    found, expected = (cvk.evaluate(f, X, AMOUNTS, fit_weight=1 + FLAGS) for f in (fit, ridge))
    np.testing.assert_array_equal(found.oof, expected.oof)


def logistic(fold, change):
    model = LogisticRegression().fit(fold.X, fold.y)
    return lambda X: change(model.predict_proba(X))


@pytest.mark.parametrize("column", [np.s_[:, 1], np.s_[:, 1:]])
def test_one_column_is_the_probability_of_the_greater_class(column):
    single = partial(logistic, change=lambda proba: proba[column])
    expected = cvk.evaluate(partial(logistic, change=np.asarray), X, FLAGS).oof_proba
    np.testing.assert_allclose(cvk.evaluate(single, X, FLAGS).oof_proba, expected)
    with pytest.raises(cvk.FitError, match="could be of pos_label"):
        cvk.evaluate(single, X, FLAGS, pos_label=0)
    with pytest.raises(cvk.FitError, match="are labels"):
        cvk.evaluate(partial(logistic, change=lambda proba: proba.argmax(1)), X, FLAGS)


def test_probabilities_may_be_rounded_but_not_wrong():
    labels, metrics = np.arange(90) % 9, ["log_loss", "roc_auc_ovr"]
    rounded = cvk.evaluate(
        partial(logistic, change=lambda p: p.round(2)), X, labels, scoring=metrics
    )
    assert np.abs(np.sum(np.asarray(rounded.oof_proba), axis=1) - 1).max() > 0.015
    for change in (lambda p: p * 0.97, np.ones_like, lambda p: np.zeros_like(p, np.float32)):
        with pytest.raises(cvk.FitError, match="miss a sum of 1"):
            cvk.evaluate(partial(logistic, change=change), X, labels, scoring=metrics)
