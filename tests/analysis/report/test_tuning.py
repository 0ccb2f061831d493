"""The methods paragraph says how the hyperparameters were chosen."""

import pytest
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from cvkernel.analysis.report.methods import methods

X, Y = make_regression(60, 3, random_state=0)
GRID, METRIC = {"alpha": [0.01, 1000]}, "neg_mean_absolute_error"
NESTED = "were tuned within each training fold (nested cross-validation)"


def paragraph(result):
    return methods(result.record, result.info)


@pytest.mark.parametrize("search", [cvk.TunedModel, GridSearchCV, cvk.GridSearchCV])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_nested_search_is_described(search, in_pipeline, tmp_path):
    model = search(Ridge(), GRID, scoring=METRIC, cv=3)
    cvk.evaluate(make_pipeline(StandardScaler(), model) if in_pipeline else model, X, Y).save(
        tmp_path
    )
    result = cvk.load(tmp_path)
    expected = (
        f"{NESTED}, from 2 candidates, by {METRIC} on 3 inner folds. The folds chose alpha = 0.01."
    )
    assert expected in paragraph(result)
    assert {v for name, v in result.info["params"].items() if name.endswith("__alpha")} == {
        "<tuned>"
    }


def test_other_tuning_is_stated_as_far_as_it_is_known():
    plain, tuned = cvk.evaluate(Ridge(), X, Y), cvk.evaluate(RidgeCV(), X, Y)
    assert "tuned" not in paragraph(plain) and f"{NESTED}." in paragraph(tuned)
    assert f"of mine {NESTED}" in paragraph(cvk.blend({"plain": plain, "mine": tuned}))
    assert NESTED in paragraph(cvk.evaluate(cvk.TunedModel(Ridge(), GRID), X, Y, keep_models=False))
    best = cvk.search(Ridge(), GRID, X, Y).best
    assert "(alpha = 0.01) were selected by mae from 2 candidates" in paragraph(best)
