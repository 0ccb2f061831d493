"""`from_predictions` takes test predictions too, so that files can be blended into a submission."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import cvkernel as cvk

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = np.where(X[:, 0] + RNG.normal(size=60) > 0, "yes", "no")
PLAN, SHARES = cvk.make_folds(60, 3), RNG.random(60)


def test_a_colleagues_files_join_a_blend(tmp_path):
    rows = pd.DataFrame(X[:3], index=[7, 8, 9])
    ours = cvk.evaluate(LogisticRegression(), pd.DataFrame(X), Y, cv=PLAN, X_test=rows)
    test = pd.Series([0, 1, 1], rows.index)
    cvk.from_predictions(Y, SHARES, PLAN, test_predictions=test).save(tmp_path / "theirs")
    blend = cvk.blend({"ours": ours, "theirs": cvk.load(tmp_path / "theirs")}, method="mean")
    np.testing.assert_allclose(blend.test_proba["yes"], (ours.test_proba["yes"] + test) / 2)
    assert blend.test_pred.index.equals(rows.index)


def test_scores_stay_scores_where_a_few_look_like_probabilities():
    result = cvk.from_predictions(Y, X[:, 0], PLAN, test_predictions=[0.2, 0.9])
    assert result.test_proba is None
    assert result.test_pred.tolist() == ["yes", "yes"]


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ([0.2, 3.5], "same kind"),
        (["yes", "no"], "same kind"),
        ([0.2, np.nan], "test_predictions has 1 missing value"),
        (np.full((2, 3), 1 / 3), "test_predictions doesn't fit y"),
        ([], "no rows"),
    ],
)
def test_other_kinds_are_refused(test, cause):
    with pytest.raises(ValueError, match=cause):
        cvk.from_predictions(Y, SHARES, PLAN, test_predictions=test)
