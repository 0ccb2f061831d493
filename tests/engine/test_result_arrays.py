"""A result shares no array with its caller, its model or its metrics."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, SGDRegressor

import cvkernel as cvk
from tests.engine.test_user_data import BLOCKS, X, Y, content, overwrite, table


def facts(result):
    parts = [result.oof, result.oof_proba, result.test_pred, result.scores, result.score("brier")]
    plan, stored = result.plan, result.stored.arrays
    arrays = [result.classes, plan.fold_ids, plan.times, plan.index, *stored.values()]
    return repr([*parts, *map(content, arrays), result.summary(), plan.describe()])


@pytest.mark.parametrize("folds", ["ids", "times", "groups", "pairs"])
@pytest.mark.parametrize("source", ["evaluate", "from_predictions"])
def test_a_result_is_cut_off_from_the_callers_arrays(source, folds):
    labels, order, weights = np.arange(100, 124), np.arange(24) // 6, Y.copy()
    y, proba = (np.arange(24) % 2).astype(np.uint8), np.linspace(0.1, 0.9, 24)
    index = pd.Index(labels, copy=False)
    column = pd.Series(order, index, copy=False)
    pairs = [(np.arange(12), np.arange(12, 18)), (np.arange(18), np.arange(18, 24))]
    plan = {
        "ids": lambda: cvk.FoldPlan.from_ids(column),
        "times": lambda: cvk.make_time_folds(column, 2),
        "groups": lambda: cvk.make_folds(24, 2, groups=column),
        "pairs": lambda: pairs,
    }[folds]()
    target, data = pd.Series(y, index, copy=False), table(index=index)
    options = {"sample_weight": weights, "groups": column, "scoring": "accuracy"}
    if source == "evaluate":
        result = cvk.evaluate(LogisticRegression(), data, target, cv=plan, X_test=data, **options)
    else:
        result = cvk.from_predictions(target, proba, plan, **options)
    before = facts(result)

    for array in (labels, order, y, proba, *pairs[0]):
        array[...] = 0
    weights[::2] *= 100
    data.index.name = target.index.name = column.index.name = "renamed"
    assert facts(result) == before

    handed_out = [result.oof, result.oof_proba, result.oof_mask, result.oof_by_repeat]
    handed_out += [result.scores, result.score("accuracy"), result.pooled]
    for part in handed_out:
        overwrite(part)
        part.index.name = "renamed"
    for array in (result.classes, result.plan.fold_ids, *result.stored.arrays.values()):
        with suppress(ValueError):
            array[...] = 0
    overwrite(list(result.plan))
    assert facts(result) == before


def test_a_model_that_reuses_its_output_array_keeps_each_folds_predictions():
    buffer = np.empty(8)

    class Reuser:
        task = "regression"

        def fit(self, fold):
            return None

        def predict(self, fitted, X):
            return np.multiply(X[:, 0], 1, out=buffer)

    result = cvk.evaluate(Reuser(), X, Y, cv=BLOCKS, n_jobs=1)
    np.testing.assert_array_equal(result.oof, X[:, 0])


def test_a_metric_that_works_in_place_leaves_the_result_alone():
    def bias(truth, predicted):
        with suppress(ValueError):
            predicted -= truth
        with suppress(ValueError):
            truth *= 0
        return 0.0

    result = cvk.from_predictions(
        Y, Y + 1, BLOCKS, scoring=cvk.Metric(bias, kind="value", greater_is_better=False)
    )
    np.testing.assert_array_equal(result.oof, Y + 1)
    np.testing.assert_allclose(result.score("mae"), 1)


def test_each_fit_gets_its_own_copy_of_a_fit_parameter():
    start, data = np.zeros(3), (X - 50) / 10
    model = SGDRegressor(max_iter=3, tol=None, random_state=0)
    result = cvk.evaluate(model, data, Y, cv=BLOCKS, fit_params={"coef_init": start}, n_jobs=1)
    assert not start.any()
    for train, valid in BLOCKS:
        expected = model.fit(data[train], Y[train], coef_init=np.zeros(3)).predict(data[valid])
        np.testing.assert_allclose(result.oof[valid], expected)
