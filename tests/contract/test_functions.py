"""A plain function of the fold as a model."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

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
