"""`cvk.RFECV` and `cvk.SequentialFeatureSelector` choose what scikit-learn's do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import feature_selection, model_selection
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from cvkernel.sklearn_api import selection
from cvkernel_adapters.shortcuts.wrappers.subsets import step_scores
from tests.adapters.shortcuts.agreement import data_sets, make
from tests.adapters.shortcuts.wrappers.fitted import assert_same_fit

NUMBERS, AMOUNTS = make("plain", n_rows=120, width=6)
X, LABELS = pd.DataFrame(NUMBERS, columns=list("abcdef")), (AMOUNTS > 0).astype(int)
ERRORS = ["r2", "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
least_squares = st.sampled_from([LinearRegression(), Ridge(3.0), Ridge(fit_intercept=False)])


def assert_same_choice(name, model, X, y, **options):
    ours, theirs = (
        getattr(library, name)(model, **options).fit(X, y) for library in (cvk, feature_selection)
    )
    assert isinstance(ours, type(theirs))
    assert ours.estimator is model
    assert_same_fit(vars(ours), vars(theirs))


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "f1", "roc_auc", "neg_log_loss"])
def test_elimination_for_classes(scoring):
    assert_same_choice("RFECV", LogisticRegression(), X, LABELS, scoring=scoring, cv=3)


@pytest.mark.parametrize("scoring", [None, *ERRORS])
def test_elimination_for_amounts(scoring):
    assert_same_choice("RFECV", Ridge(), X, AMOUNTS, scoring=scoring, step=2, cv=3)


def test_elimination_takes_groups():
    model, groups = DecisionTreeClassifier(random_state=0), np.arange(120) % 7
    ours, theirs = (
        library.RFECV(model, cv=model_selection.GroupKFold(3)).fit(X, LABELS, groups=groups)
        for library in (cvk, feature_selection)
    )
    assert_same_fit(vars(ours), vars(theirs))


def test_a_failed_fit_leaves_the_settings_alone():
    model = LogisticRegression()
    selector = cvk.RFECV(model, scoring="f1", step=-1)
    with pytest.raises(ValueError, match="'step' parameter"):
        selector.fit(X, LABELS)
    assert (selector.estimator, selector.scoring) == (model, "f1")


@settings(max_examples=25)
@given(data_sets, least_squares, st.sampled_from(ERRORS), st.sampled_from(["forward", "backward"]))
def test_least_squares_takes_the_same_steps(data, model, scoring, direction):
    options = {"scoring": scoring, "direction": direction, "cv": 3}
    assert_same_choice("SequentialFeatureSelector", model, *data, **options)


@given(data_sets, least_squares, st.sampled_from(ERRORS), st.booleans())
def test_a_steps_score_is_right_or_withheld(data, model, scoring, adds):
    (X, y), used, cv = data, np.array([True, True, False, not adds]), model_selection.KFold(2)
    found = step_scores(model, X, y, cv, scoring, used, adds=adds)
    for column, score in zip(np.flatnonzero(used != adds), found, strict=True):
        subset = X[:, used ^ (np.arange(4) == column)]
        real = model_selection.cross_val_score(model, subset, y, cv=cv, scoring=scoring).mean()
        assert np.isnan(score) or score == pytest.approx(real, 1e-8, 1e-9)


def test_least_squares_fits_only_the_winners_of_its_first_steps(monkeypatch):
    widths = []
    monkeypatch.setattr(selection, "_proved", set())

    def counted(model, X, *args, **options):
        widths.append(X.shape[1])
        return cvk.cross_val_score(model, X, *args, **options)

    monkeypatch.setattr(selection, "cross_val_score", counted)
    assert_same_choice("SequentialFeatureSelector", LinearRegression(), X, AMOUNTS)
    assert widths == [1, 2]


def test_a_release_that_solves_something_else_is_noticed(monkeypatch):
    monkeypatch.setattr(selection, "_proved", set())
    monkeypatch.setattr(selection, "step_scores", lambda *a, **k: -step_scores(*a, **k))
    assert_same_choice("SequentialFeatureSelector", LinearRegression(), X, AMOUNTS)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("seed", range(3))
def test_dummies_that_tie_fall_as_in_scikit_learn(direction, seed):
    numbers, y = make("plain", seed)
    dummies = pd.get_dummies(pd.DataFrame(numbers > 0, columns=list("abcd")).astype(str), dtype=int)
    options = {"direction": direction, "n_features_to_select": 3, "cv": 2}
    assert_same_choice("SequentialFeatureSelector", LinearRegression(), dummies, y, **options)


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        (LogisticRegression(), LABELS, {"cv": 3}),
        (KNeighborsRegressor(), AMOUNTS, {"direction": "backward", "cv": 2}),
        (LinearRegression(), AMOUNTS, {"tol": 0.05}),
        (Ridge(), AMOUNTS, {"scoring": "neg_median_absolute_error", "cv": 2}),
        (Ridge(), AMOUNTS, {"cv": model_selection.TimeSeriesSplit(3)}),
    ],
)
def test_other_models_and_settings(model, y, options):
    assert_same_choice("SequentialFeatureSelector", model, X, y, **options)
