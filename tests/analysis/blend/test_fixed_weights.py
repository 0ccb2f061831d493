import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import cvkernel as cvk

X, Y = make_classification(100, 5, random_state=0)
MODELS = {"a": GaussianNB(), "b": LogisticRegression(), "c": KNeighborsClassifier()}


@pytest.fixture(scope="module")
def results():
    return {name: cvk.evaluate(model, X, Y, X_test=X[:9]) for name, model in MODELS.items()}


@pytest.mark.parametrize(
    "weights", [[3, 0, 1], {"c": 0.25, "a": 0.75, "b": 0}, pd.Series({"b": 0, "c": 1, "a": 3})]
)
def test_fixed_weights_give_the_weighted_mean(results, weights):
    blended = cvk.blend(results, weights=weights)
    for output in ("oof_proba", "test_proba"):
        a, _, c = (getattr(result, output) for result in results.values())
        np.testing.assert_allclose(getattr(blended, output), 0.75 * a + 0.25 * c)
    np.testing.assert_allclose(blended.predict_proba(X[:9]), blended.test_proba)
    assert "fixed: a 0.750" in str(blended.summary())


def test_a_rank_blend_leaves_out_a_member_without_weight(results):
    blended = cvk.blend(results, method="rank", weights=[1, 0, 1])
    pair = cvk.blend({name: results[name] for name in "ac"}, method="rank")
    np.testing.assert_allclose(blended.oof_decision, pair.oof_decision)
    np.testing.assert_allclose(blended.record.test.decision, pair.record.test.decision)
    np.testing.assert_array_equal(blended.predict(X), pair.predict(X))


@pytest.mark.parametrize(
    "weights", [[1, 1], [0, 0, 0], [1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], "abc", {"a": 1}]
)
def test_bad_weights_are_refused(results, weights):
    with pytest.raises(ValueError, match="weights must"):
        cvk.blend(results, weights=weights)


def test_a_folder_of_runs_blends_as_they_do(results, tmp_path):
    for name, result in results.items():
        result.save(tmp_path / name)
    expected, untrusted = cvk.blend(results), cvk.blend(tmp_path)
    np.testing.assert_array_equal(untrusted.test_proba, expected.test_proba)
    with pytest.raises(ValueError, match="trust=True"):
        untrusted.predict(X)
    trusted = cvk.blend(str(tmp_path), trust=True)
    np.testing.assert_array_equal(trusted.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(ValueError, match="trust"):
        cvk.blend(tmp_path, trust="no")
