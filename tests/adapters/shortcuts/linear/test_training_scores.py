"""With training scores, several folds' models score the rows together, each after its own steps."""

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "steps",
    [
        (StandardScaler(), GaussianNB()),
        (StandardScaler(), LinearDiscriminantAnalysis()),
        (StandardScaler(), PCA(3), RidgeClassifier()),
        (MultinomialNB(),),
    ],
    ids=str,
)
def test_both_sides_score_as_in_scikit_learn(steps, n_classes):
    X, y = make_classification(150, 6, n_informative=4, n_classes=n_classes, random_state=0)
    X = abs(X) * np.linspace(1, 4, 150)[:, None]  # so that each fold has its own scale
    model = make_pipeline(*steps)
    scoring = "neg_log_loss" if hasattr(model, "predict_proba") else "accuracy"
    ours, theirs = (
        library.cross_validate(model, X, y, scoring=scoring, return_train_score=True)
        for library in (cvk, model_selection)
    )
    for side in ("train_score", "test_score"):
        np.testing.assert_allclose(ours[side], theirs[side], rtol=1e-7)
