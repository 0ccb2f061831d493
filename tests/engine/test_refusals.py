"""Bad input is refused before the first fit, and a bad fit names its adapter and fold."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cvkernel as cvk
from tests.engine.adapters import MeanAdapter, Recorder

X = pd.DataFrame({"a": np.arange(12.0), "b": list("xyz") * 4}, index=[f"P-{i}" for i in range(12)])
Y = pd.Series([0, 1] * 6, X.index)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": Y[1:]}, "X has 12 rows but y has 11"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"X": {"a": X, "b": X[1:]}}, r"X\['b'\] has 11"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": iter(X)}, "must be an array"),
        ({"y": None}, "y is None"),
        ({"y": Y.where(X["a"] < 9)}, r"3 missing values, first at row 9 \(index 'P-9'\)"),
        ({"y": X["b"].where(X["a"] != 2)}, "1 missing value, at row 2"),
        ({"y": X["a"].replace(3, np.inf), "task": "regression"}, "infinite"),
        ({"y": X["b"], "task": "regression"}, "real numbers"),
        ({"y": X["a"] / 7, "task": "multiclass"}, "continuous"),
        ({"y": Y * 0}, "one class"),
        ({"y": X["b"], "task": "binary"}, "3 classes"),
        ({"y": Y[::-1]}, "different order"),
        ({"sample_weight": X["a"][::-1]}, "sample_weight have the same index"),
        ({"sample_weight": X["a"] - 1}, "1 negative value"),
        ({"sample_weight": Y * 0}, "zero for every row"),
        ({"X_test": X[["a"]].assign(c=1)}, "lacks 'b' and also has 'c'"),
        (
            {"X_test": X.assign(a="95/298", b=1)},
            "'a' holds text, not numbers, such as .* at row 0 .*; 'b' holds numbers, not text",
        ),
        ({"X_test": X.to_numpy()}, "Pass a table"),
        ({"X": np.zeros((12, 3)), "X_test": np.zeros((2, 4))}, r"shape \(4,\), not \(3,\)"),
        ({"scoring": "roc_acu"}, "Did you mean 'roc_auc'"),
        ({"scoring": "auc"}, "Did you mean 'roc_auc'"),
        ({"scoring": "mae", "task": "binary"}, "is for regression"),
        ({"scoring": "f1", "y": X["b"]}, "f1_macro"),
        ({"scoring": ["f1", "f1"]}, "share a name"),
        ({"scoring": metrics.f1_score}, "cvk.Metric"),
        (
            {"scoring": cvk.Metric(lambda y, p: 0, "label", True), "sample_weight": X["a"]},
            "takes no sample_weight",
        ),
        (
            {"scoring": cvk.Metric(lambda y, p: (y - p).abs().mean(), "label", False)},
            "fails on NumPy arrays",
        ),
        ({"scoring": "quadratic_kappa", "y": X["b"]}, "cat.codes"),
        ({"cv": 13}, "more folds than rows"),
        ({"cv": [(range(8), range(7, 12))]}, "overlap"),
        ({"cv": cvk.make_folds(11)}, "the plan has 11"),
        ({"cv": cvk.make_folds(12), "groups": X["b"]}, "splits the group 'x'"),
        ({"cv": [([0, 1], [2, 3])], "groups": X["b"]}, "splits the group 'x'"),
        ({"cv": "five"}, "cv must be"),
        ({"final": "best"}, "final must be"),
        ({"early_stopping": True}, "early_stopping must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"seed": -1}, "seed must be"),
        ({"executor": "dask"}, "executor must be"),
        ({"fit_params": {"sample_weight": Y}}, "not in fit_params"),
    ],
)
def test_before_the_first_fit(changes, message):
    recorder = Recorder()
    with pytest.raises((ValueError, TypeError), match=message):
        cvk.evaluate(recorder, **{"X": X, "y": Y, "n_jobs": 1} | changes)
    assert recorder.folds == []


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SVC(), {"scoring": "log_loss"}, "needs probabilities"),
        (Ridge(), {"scoring": "accuracy"}, "this task is regression"),
        (Ridge(), {"task": "binary"}, "a model for regression"),
        (
            make_pipeline(StandardScaler(), KNeighborsClassifier()),
            {"sample_weight": Y},
            "takes no sample_weight",
        ),
        (StandardScaler(), {}, "no predict"),
        (Ridge, {}, "Pass an instance"),
        (lambda: None, {}, "takes the training fold"),
    ],
)
def test_a_model_that_does_not_suit(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cvk.evaluate(model, X[["a"]], Y, **options)


def test_jobs_past_the_limits():
    n_rows = 3_000_000
    rows = np.zeros((n_rows, 1), np.int8)
    with pytest.raises(MemoryError, match=r"need [\d,.]+ GB"):
        cvk.evaluate(Recorder(), rows, np.arange(n_rows) % 90_000, task="multiclass")
    with pytest.raises(ValueError, match="limit is 100,000"):
        cvk.evaluate(Recorder(), rows, np.arange(n_rows), task="multiclass")
    with pytest.raises(ValueError, match="3,000,000 fits"):
        cvk.evaluate(MeanAdapter(), rows, rows[:, 0], cv=cvk.LeaveOneOut())


@pytest.mark.parametrize("n_jobs", [1, "auto"])
def test_a_failed_fit_raises_with_its_fold_and_cause(n_jobs):
    with pytest.raises(
        cvk.FitError, match=r"LogisticRegression.* fold 1: ValueError: .*one class"
    ) as caught:
        cvk.evaluate(
            LogisticRegression(),
            X[["a"]],
            [0] * 5 + [1] * 2 + [0] * 5,
            cv=cvk.KFold(3),
            n_jobs=n_jobs,
        )
    assert caught.value.fold == 1
    assert isinstance(caught.value.__cause__, ValueError)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda n: np.full((n, 3), 0.5), r"shape \(3, 3\), but \(3, 2\)"),
        (lambda n: np.full((n + 1, 2), 0.5), "shape"),
        (lambda n: np.full((n, 2), np.nan), "NaN"),
        (lambda n: np.tile([-1, 2], (n, 1)), "outside 0..1"),
        (lambda n: np.full((n, 2), 0.9), "sum of 1"),
    ],
)
def test_wrong_output_names_the_adapter_and_the_fold(output, message):
    class Careless(Recorder):
        def predict(self, fitted, X):
            return output(len(X))

    with pytest.raises(cvk.FitError, match=f"Careless failed in fold 0: .*{message}"):
        cvk.evaluate(Careless(), X, Y, cv=4, n_jobs=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda column: cvk.make_folds(12, 2, groups=column),
        lambda column: cvk.make_time_folds(column, 2),
        cvk.FoldPlan.from_ids,
    ],
    ids=["groups", "times", "ids"],
)
def test_a_plan_for_another_order_of_the_rows(make):
    column, y = X["a"] // 4, X["a"] / 2
    for call in (
        lambda plan: cvk.evaluate(MeanAdapter(), X, y.to_numpy(), cv=plan),
        lambda plan: cvk.evaluate(MeanAdapter(), X.to_numpy(), y, cv=plan),
        lambda plan: cvk.from_predictions(y, y, plan, scoring="mae"),
        lambda plan: cvk.audit(X, y, plan),
    ):
        with pytest.raises(ValueError, match="plan was made from a column"):
            call(make(column[::-1]))
        call(make(column))
        call(make(column[::-1].to_numpy()))
