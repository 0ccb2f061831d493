"""Other people's adapters: registering one, and `check_adapter` catching broken ones."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.svm import LinearSVC

import cvkernel as cvk
from cvkernel.testing import check_adapter
from tests.adapters.leaks import sees_scored_targets
from tests.scripts import run_script


class Centroids:
    task = "multiclass"

    def fit(self, fold):
        return np.array([fold.X[fold.y == label].mean(axis=0) for label in fold.classes])

    def predict(self, fitted, X):
        return softmax(-((X[:, None] - fitted) ** 2).sum(axis=2) / 20, axis=1)


class Remembers(Centroids):
    first = None

    def fit(self, fold):
        found, Remembers.first = self.first, super().fit(fold)
        return self.first if found is None else (self.first + found) / 2


class SharesOneModel(Centroids):
    centres = np.zeros((3, 4))  # on the class, where no copy of the adapter has its own

    def fit(self, fold):
        self.centres[: len(fold.classes)] = super().fit(fold)
        return self.centres[: len(fold.classes)]


class Unseeded(Centroids):
    def fit(self, fold):
        return super().fit(fold) + np.random.default_rng().normal(size=4)


class Reversed(Centroids):
    def fit(self, fold):
        return super().fit(fold)[::-1]


class AlwaysThreeColumns(Centroids):
    def fit(self, fold):
        return np.resize(super().fit(fold), (3, 4))


class OneColumn(Centroids):
    def predict(self, fitted, X):
        return super().predict(fitted, X)[:, 1]


class Scribbles(Centroids):
    def fit(self, fold):
        fold.X[:] -= 1
        return super().fit(fold) + 1


class CentresEachBatch(Centroids):
    def predict(self, fitted, X):
        return super().predict(fitted, X - X.mean(axis=0) + fitted.mean(axis=0))


@pytest.mark.parametrize(
    "adapter",
    [Centroids(), LogisticRegression(), LinearSVC(), RandomForestRegressor(3)],
    ids=lambda a: type(a).__name__,
)
def test_sound_adapters_pass(adapter):
    assert check_adapter(adapter) is None


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (Remembers, "fresh"),
        (SharesOneModel, "share state"),
        (Unseeded, "fold.seed"),
        (Reversed, "fold.classes"),
        (AlwaysThreeColumns, "shape"),
        (OneColumn, "shape"),
        (Scribbles, "fit changed its inputs"),
        (CentresEachBatch, "batch"),
    ],
)
def test_broken_adapters_fail(broken, message):
    with pytest.raises(AssertionError, match=message):
        check_adapter(broken())


@pytest.mark.filterwarnings("ignore")
def test_a_pipeline_that_encodes_targets_does_not_leak():
    rng = np.random.default_rng(0)
    assert not sees_scored_targets(
        make_pipeline(TargetEncoder(), LogisticRegression()),
        rng.integers(0, 30, (200, 1)),
        rng.integers(0, 2, 200),
    )


def test_a_model_with_only_fit_and_predict():
    class Plain:
        def fit(self, X, y):
            self.mean = np.mean(y)

        def predict(self, X):
            return np.full(len(X), self.mean)

    assert cvk.evaluate(Plain(), [[0]] * 4, [1, 3, 5.5, 6.5], cv=cvk.KFold(2)).oof.tolist() == [
        6,
        6,
        2,
        2,
    ]


def test_another_package_registers_an_adapter(tmp_path):
    (tmp_path / "toy.py").write_text("""
class Model:
    level = 7.0

class ToyAdapter:
    task = "regression"
    def __init__(self, model): self.model = model
    def fit(self, fold): return self.model.level
    def predict(self, fitted, X): return [fitted] * len(X)
""")
    (info := tmp_path / "toy-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[cvkernel.adapters]\ntoy = toy:ToyAdapter\n")
    script = (
        "import cvkernel, toy; print(cvkernel.evaluate(toy.Model(), [[0]] * 5, [1] * 5).oof[0])"
    )
    assert run_script(script, PYTHONPATH=str(tmp_path)) == "7.0\n"
