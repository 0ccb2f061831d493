"""Saving and loading as a notebook does it: with classes from cells, and paths typed by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import cvkernel as cvk
from cvkernel.engine.backends.pickling import pack

X, Y = np.arange(12.0).reshape(6, 2), np.arange(6.0)
CELL = """
import enum
import numpy as np

class Unit(enum.Enum):
    ONE = 1

    def level(self):
        return LEVEL

class Level:
    task = "regression"

    def fit(self, fold):
        pass

    def predict(self, fitted, X):
        return np.full(len(X), LEVEL + Unit.ONE.level())
"""


@pytest.fixture
def cell(tmp_path):
    """A notebook's variables, after it saved one result for each of two levels."""
    variables = {"__name__": "__main__"}
    exec(CELL, variables)
    for level in (1.0, 2.0):
        variables["LEVEL"] = level
        cvk.evaluate(variables["Level"](), X, Y, cv=2, n_jobs=1).save(tmp_path / str(level))
    return variables


def test_loading_leaves_a_notebooks_classes_alone(cell, tmp_path):
    cvk.load(tmp_path / "1.0", trust=True)
    cell["LEVEL"] = 5.0
    assert cvk.evaluate(cell["Level"](), X, Y, cv=2, n_jobs=1).oof.tolist() == [10] * 6


def test_results_with_one_class_keep_their_own_variables(cell, tmp_path):
    loaded = [cvk.load(tmp_path / name, trust=True) for name in ("1.0", "2.0")]
    assert [result.predict(X)[0] for result in loaded] == [2, 4]


IN_TEXTS = {
    "query": "LEVEL = 3\ndef own(fold):\n    return lambda X: X.eval('a * @LEVEL')",
    "formula": """
import statsmodels.formula.api as smf
def tripled(values):
    return 3 * values
def own(fold):
    return smf.ols("target ~ tripled(a)", fold.X.assign(target=fold.y)).fit().predict
""",
}


@pytest.mark.parametrize("kind", IN_TEXTS)
def test_a_variable_that_only_a_string_names_is_taken_along(kind, tmp_path):
    variables, table = {"__name__": "__main__"}, pd.DataFrame({"a": Y})
    exec(IN_TEXTS[kind], variables)
    sent = pickle.loads(pack(variables["own"], []).data)[0]
    result = cvk.evaluate(sent, table, 3 * Y, task="regression", cv=2, n_jobs=1)
    np.testing.assert_allclose(result.oof, 3 * Y, atol=1e-9)
    if kind == "query":
        result.save(tmp_path)
        np.testing.assert_allclose(cvk.load(tmp_path, trust=True).predict(table), 3 * Y)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    result = cvk.evaluate(Ridge(), X, Y, cv=2, n_jobs=1, checkpoint="~/folds")
    result.save("~/run")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert sorted(path.name for path in (tmp_path / "home").iterdir()) == ["folds", "run"]
    assert cvk.load("~/run").scores.equals(result.scores)
