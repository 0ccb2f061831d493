"""Only the import changes: for every name, and in the eyes of other libraries."""

import subprocess
import sys
import warnings
from functools import partial

import cloudpickle
import numpy as np
import pytest
import sklearn
from mapie.regression import CrossConformalRegressor
from mlxtend.feature_selection import SequentialFeatureSelector
from mlxtend.regressor import StackingCVRegressor
from sklearn import metrics, model_selection
from sklearn.linear_model import Ridge

import cvkernel as cvk
from tests.rivals import IS_REFERENCE, needs_reference

X = np.random.default_rng(0).normal(size=(60, 3))
Y, LABELS, GROUPS = X[:, 0] + X[:, 1] ** 2, np.arange(60) % 2, np.arange(60) // 5
SPLITTERS = [name for name in cvk.__all__ if hasattr(vars(model_selection).get(name), "split")]


def make(side, name, **options):
    return getattr(side, name)(*[GROUPS] * (name == "PredefinedSplit"), **options)


@pytest.mark.parametrize(("ours", "theirs"), [(cvk, model_selection), (cvk.metrics, metrics)])
def test_every_other_name_is_scikit_learns(ours, theirs):
    others = set(theirs.__all__) & vars(theirs).keys() - set(ours.__all__)
    assert len(others) > 5
    assert [name for name in others if getattr(ours, name) is not getattr(theirs, name)] == []
    with pytest.raises(AttributeError, match=f"{ours.__name__}' has no attribute 'no_such'"):
        _ = ours.no_such
    assert cloudpickle.loads(cloudpickle.dumps(ours)) is ours


def test_scikit_learn_is_imported_only_when_needed_and_may_come_later():
    script = """
import sys, cvkernel as cvk
from cvkernel import folds, metrics
from cvkernel.metrics import names
made = cvk.KFold(), cvk.FoldPlan.from_ids([0, 1])
assert not hasattr(cvk, "__wrapped__") and "sklearn" not in sys.modules
from cvkernel import BaseCrossValidator
assert all(isinstance(cv, BaseCrossValidator) for cv in made)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def outcome(call):
    """Return the kind of error that a call raises, or else those of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            call()
        except (ValueError, TypeError, RuntimeError, AttributeError) as error:
            kinds = (ValueError, TypeError, RuntimeError, AttributeError)
            return {kind for kind in kinds if isinstance(error, kind)}
    return [warning.category for warning in caught][:1]


def routed(cv, **request):
    with sklearn.config_context(enable_metadata_routing=True):
        return cv.set_split_request(**request)


@pytest.mark.parametrize("name", SPLITTERS)
def test_splitters_warn_route_and_raise_alike(name):
    ours, theirs = make(cvk, name), make(model_selection, name)
    for base in (model_selection.BaseCrossValidator, model_selection.BaseShuffleSplit):
        assert isinstance(ours, base) == isinstance(theirs, base)
    calls = {
        "groups": lambda cv: list(cv.split(X, LABELS, GROUPS)),
        "groups, not iterated": lambda cv: cv.split(X, LABELS, GROUPS),
        "no groups": lambda cv: list(cv.split(X, LABELS)),
        "routing off": lambda cv: cv.set_split_request(groups=True),
        "alias": lambda cv: routed(cv, groups="site"),
        "no request": routed,
        "bad alias": lambda cv: routed(cv, groups=3),
        "other metadata": lambda cv: routed(cv, weights=True),
        "count": lambda cv: cv.get_n_splits(),
    }
    if name == "StratifiedGroupKFold" and not IS_REFERENCE:
        del calls["no groups"]  # which older releases didn't refuse
    if name != "PredefinedSplit":  # whose namesake doesn't look at the data
        groups = {"groups": GROUPS} if "Group" in name else {}
        calls |= {
            "no y": lambda cv: list(cv.split(X, **groups)),
            "y is None": lambda cv: list(cv.split(X, None, **groups)),
            "amounts": lambda cv: list(cv.split(X, Y, **groups)),
            "short y": lambda cv: list(cv.split(X, LABELS[1:], **groups)),
            "one row": lambda cv: list(cv.split(X[:1], LABELS[:1], GROUPS[:1])),
            "a number": lambda cv: list(cv.split(3, LABELS, **groups)),
        }
    if name == "TimeSeriesSplit":  # whose namesake doesn't look at y
        del calls["short y"]
    found = {
        case: [outcome(partial(call, cv)) for cv in (ours, theirs)] for case, call in calls.items()
    }
    assert {case: pair for case, pair in found.items() if pair[0] != pair[1]} == {}
    assert (
        ours.get_metadata_routing().split.requests == theirs.get_metadata_routing().split.requests
    )


@pytest.mark.parametrize(
    "options",
    [
        *({"test_size": size} for size in ("a", 1.5, 0, 99, [1])),
        *({"shuffle": "no"}, {"random_state": "a"}, {"shuffle": False, "stratify": LABELS}),
    ],
    ids=str,
)
def test_train_test_split_raises_alike(options):
    ours, theirs = (
        outcome(lambda side=side: side.train_test_split(X, **options))
        for side in (cvk, model_selection)
    )
    assert ours and ours <= theirs


def in_mapie(cv):
    regressor = CrossConformalRegressor(Ridge(), confidence_level=0.8, cv=cv)
    return regressor.fit_conformalize(X, Y).predict_interval(X)[1]


def in_stacking(cv):
    return StackingCVRegressor([Ridge(), Ridge(50)], Ridge(), cv=cv).fit(X, Y).predict(X)


def in_selection(cv):
    return SequentialFeatureSelector(Ridge(), 2, cv=cv).fit(X, Y).subsets_[2]["cv_scores"]


# The mlxtend that installs beside the oldest NumPy can't stack with any splitter.
@pytest.mark.parametrize(
    "use", [in_mapie, pytest.param(in_stacking, marks=needs_reference), in_selection]
)
def test_in_other_libraries(use):
    expected = use(model_selection.KFold(3, shuffle=True, random_state=0))
    splitter = cvk.KFold(3, shuffle=True, random_state=0)
    for cv in (splitter, splitter.plan(X)):
        np.testing.assert_allclose(use(cv), expected)
