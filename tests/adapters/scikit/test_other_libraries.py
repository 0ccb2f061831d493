"""Models that follow scikit-learn's conventions only in part. Each class stands for a library's."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(90, 3)), RNG.uniform(1, 5, 90)
COUNTS = (X[:, 0] + RNG.normal(size=90)).round().astype(int)
PLAN = cvk.make_folds(90, 3)


class WithOffset(RegressorMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None, offset=0):
        self.model_ = Ridge().fit(X, y - offset, sample_weight)
        return self

    def predict(self, X, sample_weight=None, offset=0):
        return self.model_.predict(X) + offset


def test_a_value_per_row_that_predict_takes_too_is_refused():
    piped = make_pipeline(StandardScaler(), WithOffset())
    for model, name in [
        (WithOffset(), "offset"),
        (piped, "withoffset__offset"),
        (model_selection.GridSearchCV(piped, {}), "withoffset__offset"),
    ]:
        with pytest.raises(ValueError, match=r"WithOffset\.predict takes offset too"):
            cvk.evaluate(model, X, COUNTS, fit_params={name: WEIGHTS})
    found = cvk.evaluate(WithOffset(), X, COUNTS, sample_weight=WEIGHTS)
    np.testing.assert_allclose(
        found.oof, cvk.evaluate(Ridge(), X, COUNTS, sample_weight=WEIGHTS).oof
    )


class Terms:
    def __init__(self, *terms):
        self._terms = terms

    def get_params(self, deep=True):
        return {}


class Additive(WithOffset):
    def __init__(self, terms=None):
        self.terms = terms


class Forwarding(Ridge):
    def __init__(self, power=1, **others):
        super().__init__(**others)
        self.power, self.id = power, RNG.random()


def test_a_copy_that_lost_an_argument_is_refused():
    with pytest.raises(TypeError, match=r"leaves out _terms, so a copy has \(\) for \(0, 1\)"):
        cvk.evaluate(Additive(Terms(0, 1)), X, COUNTS)
    for model in (Forwarding(alpha=99), Forwarding(alpha=99).fit(X, COUNTS)):
        with pytest.raises(TypeError, match="leaves out alpha"):
            cvk.evaluate(make_pipeline(StandardScaler(), model), X, COUNTS)
    found = cvk.evaluate(Forwarding(2).fit(X, COUNTS), X, COUNTS)
    np.testing.assert_allclose(found.oof, cvk.evaluate(Ridge(), X, COUNTS).oof)


class Search(BaseEstimator):
    """Always has `predict_proba`, and has no tags for its estimator's type."""

    def __init__(self, estimator, param_distributions=None):
        self.estimator, self.param_distributions = estimator, param_distributions

    def fit(self, X, y, **params):
        self.best_ = clone(self.estimator).fit(X, y, **params)
        return self

    def predict(self, X):
        return self.best_.predict(X)

    def predict_proba(self, X):
        return self.best_.predict_proba(X)

    def score(self, X, y):
        return self.best_.score(X, y)


class TypedSearch(Search):
    _estimator_type = "regressor"


@pytest.mark.parametrize(
    ("kind", "options"),
    [(Search, {"task": "regression"}), (Search, {"scoring": "rmse"}), (TypedSearch, {})],
)
def test_a_declared_task_overrules_a_guess(kind, options):
    for model in (kind(Ridge()), Pipeline([("skip", None), ("last", kind(Ridge()))])):
        found = cvk.evaluate(model, X, COUNTS, cv=PLAN, **options)
        np.testing.assert_allclose(found.oof, cvk.evaluate(Ridge(), X, COUNTS, cv=PLAN).oof)


@pytest.mark.parametrize(("model", "y"), [(Ridge(), COUNTS), (GaussianNB(), COUNTS > 0)])
def test_scikit_learns_names_stratify_only_what_it_would(model, y):
    np.testing.assert_allclose(
        *(side.cross_val_score(Search(model), X, y) for side in (cvk, model_selection))
    )


def test_weights_reach_a_pipeline_in_any_search():
    inner = make_pipeline(StandardScaler(), Ridge())
    found, expected = (
        cvk.evaluate(model, X, COUNTS, sample_weight=WEIGHTS)
        for model in (TypedSearch(inner), inner)
    )
    np.testing.assert_allclose(found.oof, expected.oof)


def test_a_model_that_drops_scored_rows_is_told_so():
    class Trimming(Ridge):
        def predict(self, X):
            return super().predict(X[X[:, 0] < 1])

    with pytest.raises(cvk.FitError, match=r"came back for 30 rows\. A step may drop rows"):
        cvk.evaluate(Trimming(), X, COUNTS, cv=PLAN)


@pytest.mark.filterwarnings("ignore:.*sum to one")
def test_float32_log_likelihoods_that_tie_by_rounding():
    pixels, digits = load_digits(return_X_y=True)
    pixels, model = pixels.astype(np.float32), make_pipeline(StandardScaler(), GaussianNB())
    plan = cvk.make_folds(len(digits), 5, stratify=digits)
    expected = model_selection.cross_val_predict(
        model, pixels, digits, cv=plan, method="predict_proba"
    )
    result = cvk.evaluate(model, pixels, digits, cv=plan)
    np.testing.assert_allclose(result.oof_proba, expected, atol=1e-6)
    assert result.pooled["log_loss"] == pytest.approx(log_loss(digits, expected), 1e-4)


def test_extra_rows_that_repeat_scored_ones_are_refused():
    with pytest.raises(ValueError, match="extra_rows repeat 30 rows of X"):
        cvk.evaluate(Ridge(), X, COUNTS, extra_rows=(X[:30], COUNTS[:30]))
    coarse = np.random.default_rng(0).integers(4, size=(600, 4))  # whose rows repeat by chance
    features, y = coarse[:, :3], coarse[:, 3]
    cvk.evaluate(Ridge(), features[:200], y[:200], extra_rows=(features[200:], y[200:]))
