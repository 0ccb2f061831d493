"""Thresholds and the bootstrap against rapidstats, and the other analyses against plain code."""

import numpy as np
import pandas as pd
import polars as pl
import rapidstats
from scipy import stats
from sklearn import metrics

import cvkernel as cvk
from bench.harness import OURS, Race, racing


def scores(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = np.random.default_rng(1).random(n_rows) < 0.3
    return y, 1 / (1 + np.exp(1.5 - 1.3 * y - rng.normal(size=n_rows)))


def result_of(y, proba, metric):
    return cvk.from_predictions(y, proba, cvk.make_folds(len(y), stratify=y), scoring=metric)


def best_threshold(n_rows):
    """The peers find one threshold. We find it too, and five more, each without one fold."""
    y, proba = scores(n_rows)
    result = result_of(y, proba, "f1")

    def theirs():
        table = rapidstats.metrics.confusion_matrix_at_thresholds(y, proba, metrics=["fbeta"])
        return table["threshold"][table["value"].fill_nan(None).arg_max()]

    def scikit():
        precision, recall, thresholds = metrics.precision_recall_curve(y, proba)
        with np.errstate(invalid="ignore"):
            return thresholds[np.nanargmax(precision * recall / (precision + recall))]

    return {
        OURS: lambda: result.tune_threshold("f1").threshold,
        "rapidstats": theirs,
        "scikit-learn": scikit,
    }


def bootstrap(n_rows):
    y, proba = scores(n_rows)
    result, columns = result_of(y, proba, "roc_auc"), (pl.Series(y), pl.Series(proba))
    return {
        OURS: lambda: result.interval("roc_auc", method="bootstrap")[1:3],
        "rapidstats": lambda: rapidstats.Bootstrap(1000, seed=0).roc_auc(*columns)[::2],
    }


def same_ends(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=0.1 * (ours[1] - ours[0]))


def rank_blend(n_rows):
    y, first = scores(n_rows)
    second = scores(n_rows, seed=2)[1]
    results = {"a": result_of(y, first, "roc_auc"), "b": result_of(y, second, "roc_auc")}
    return {
        OURS: lambda: cvk.blend(results, method="rank").pooled["roc_auc"],
        "SciPy and scikit-learn": lambda: metrics.roc_auc_score(
            y, stats.rankdata(first) + stats.rankdata(second)
        ),
    }


def duplicates(n_rows):
    """The audit makes all its checks, and pandas only finds the duplicates."""
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.normal(size=(n_rows, 20))), rng.integers(0, 2, n_rows)
    X.iloc[-100:] = X.iloc[:100].to_numpy()
    plan = cvk.make_folds(n_rows, shuffle=False)
    return {
        OURS: lambda: cvk.audit(X, y, plan)[0].rows,
        "pandas": lambda: np.flatnonzero(X.duplicated(keep=False)),
    }


test_analysis = racing(
    Race(
        "Best F1 threshold, 1M rows",
        lambda: best_threshold(1_000_000),
        ("rapidstats", "scikit-learn"),
        {"rapidstats": 2, "scikit-learn": None},
    ),
    Race(
        "1,000 bootstrap AUCs, 100,000 rows",
        lambda: bootstrap(100_000),
        ("rapidstats",),
        {"rapidstats": 2},
        same_ends,
    ),
    Race(
        "Rank blend of two models with its AUC, 1M rows",
        lambda: rank_blend(1_000_000),
        ("SciPy and scikit-learn",),
        same=lambda ours, theirs: np.testing.assert_allclose(ours, theirs, atol=1e-5),
    ),
    Race("Audit, 1M × 20, against duplicates alone", lambda: duplicates(1_000_000), ("pandas",)),
)
