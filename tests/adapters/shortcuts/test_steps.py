"""Any step may come before a model that has a shortcut, also if nothing else is shared."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from sklearn import model_selection
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lars, LogisticRegression, Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC

import cvkernel as cvk
from tests.adapters.shortcuts.agreement import all_fits, assert_no_leak, make, shortcuts_used
from tests.adapters.shortcuts.first_steps import documents

pytestmark = pytest.mark.usefixtures("at_any_size")
X, AMOUNTS = make("plain", n_rows=120)
GRADES = np.array(["low", "mid", "high"])[np.digitize(AMOUNTS, np.quantile(AMOUNTS, [0.2, 0.5]))]
TABLE = pd.DataFrame({"size": X[:, 0], "town": np.resize(list("abcde"), len(X))})


class Noisy(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X + np.random.normal(size=X.shape)


class Squares(Noisy):
    def transform(self, X):
        return np.hstack([X, X**2])


@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(), MinMaxScaler()],
        [RobustScaler(), SelectKBest(k=3)],
        [StandardScaler(), PCA(3)],
        [KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform")],
        [Squares()],
        [SMOTE(k_neighbors=2), StandardScaler()],
        [RandomUnderSampler()],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("last", "name"), [(LogisticRegression(), "fits in step"), (SVC(), "shared kernel matrix")]
)
def test_a_lone_model_gets_its_shortcut_after_any_step(steps, last, name):
    model = sampling_pipeline(*steps, last)
    assert shortcuts_used(model, [{}], X, GRADES, 1e-6, cv=3, final="refit") == {name}


def test_no_validation_row_reaches_a_step_or_its_model():
    other = np.where(np.arange(len(X))[:, None] % 3, X, X * 2 + 1)
    model = make_pipeline(MinMaxScaler(), SelectKBest(k=2), LogisticRegression())
    assert assert_no_leak(model, [{}], X, GRADES, other) == {"fits in step"}


def test_a_step_alone_is_not_called_shared_work():
    for last in (Lars(), Ridge()):  # one has no shortcut, and the other's declines so few rows
        assert shortcuts_used(make_pipeline(SimpleImputer(), last), [{}], X, AMOUNTS) == {None}


def after_seed(library, model, grid):
    np.random.seed(3)
    found = library.GridSearchCV(model, grid, cv=3, scoring="neg_log_loss").fit(X, GRADES)
    return found.cv_results_["mean_test_score"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("steps", "grid"),
    [
        ([Noisy(), LogisticRegression()], {}),
        ([SMOTE(k_neighbors=2), SVC(probability=True)], {"svc__C": [1, 2], "svc__degree": [2, 3]}),
        ([GaussianRandomProjection(3), LogisticRegression()], {"logisticregression__C": [1, 2]}),
        ([MinMaxScaler(), SGDClassifier("log_loss")], {"sgdclassifier__alpha": [0.1, 0.2]}),
        ([MinMaxScaler(), ExtraTreesClassifier(3)], {"extratreesclassifier__max_depth": [1, 2]}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_serial_search_draws_from_the_global_generator_as_scikit_learn_does(steps, grid):
    model = sampling_pipeline(*steps)
    ours, theirs = (after_seed(library, model, grid) for library in (cvk, model_selection))
    np.testing.assert_allclose(ours, theirs, 1e-6)


@pytest.mark.parametrize(
    ("step", "data"),
    [
        ("passthrough", X),
        (MinMaxScaler(), X),
        (RandomUnderSampler(), X),
        (TfidfVectorizer(), documents(n_rows=len(X))),
        (make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough"), TABLE),
        (make_column_transformer((TargetEncoder(), ["town"]), (MinMaxScaler(), ["size"])), TABLE),
    ],
    ids=lambda value: type(value).__name__,
)
def test_training_rows_are_scored_as_the_fitted_pipeline_predicts_them(step, data):
    model, grid = sampling_pipeline(step, SVC()), {"svc__C": [0.5, 5]}
    options = {"cv": 3, "scoring": ["roc_auc", "accuracy"], "train_score": True}
    shared, plain = (
        all_fits(model, grid, data, GRADES == "high", flag, **options) for flag in (True, False)
    )
    for ours, theirs in zip(shared, plain, strict=True):
        assert ours.shortcut is not None and len(theirs.train_scores) == 2
        assert ours.train_scores == pytest.approx(theirs.train_scores)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
@pytest.mark.parametrize(
    "y",
    [GRADES, GRADES.astype(object), pd.Series(GRADES, dtype="category"), list(AMOUNTS > 0)],
    ids=["text", "objects", "categories", "list"],
)
def test_out_of_fold_outputs_have_scikit_learns_form(method, y):
    model = make_pipeline(MinMaxScaler(), LogisticRegression())
    ours, theirs = (
        library.cross_val_predict(model, X, y, method=method) for library in (cvk, model_selection)
    )
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    (np.testing.assert_equal if method == "predict" else np.testing.assert_allclose)(ours, theirs)
