"""The names suggested for a misspelt metric can be used as they are."""

import re

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

import cvkernel as cvk

X = np.zeros((30, 1))


@pytest.mark.parametrize(
    ("model", "classes", "name", "best"),
    [
        (DummyClassifier(), 2, "auc", "roc_auc"),
        (DummyClassifier(), 3, "auc", "roc_auc_ovr"),
        (DummyClassifier(), 2, "specifity", "specificity"),
        (DummyClassifier(), 3, "f1_mac", "f1_macro"),
        (DummyRegressor(), 3, "mapp", "mape"),
        (DummyRegressor(), 3, "poisson", "poisson_deviance"),
        (DummyRegressor(), 3, "tweedie", "tweedie_deviance@1.5"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_every_suggestion_suits_the_task(model, classes, name, best):
    y = np.arange(30) % classes + (classes > 2)
    with pytest.raises(ValueError, match="Unknown metric") as refusal:
        cvk.evaluate(model, X, y, scoring=name)
    suggested = re.findall("'(.*?)'", str(refusal.value))[1:]
    assert best in suggested
    assert list(cvk.evaluate(model, X, y, scoring=suggested).scores) == suggested
