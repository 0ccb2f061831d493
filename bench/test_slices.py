"""Scores of 1,000 slices with their intervals, against a pandas groupby that gives scores alone."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics

import cvkernel as cvk
from bench.harness import OURS, Race, racing

N_ROWS, N_SLICES = 1_000_000, 1000
GROUPBY = "pandas groupby with scikit-learn's metric, no intervals"
FUNCTIONS = {
    "mae": metrics.mean_absolute_error,
    "rmse": metrics.root_mean_squared_error,
    "accuracy": lambda y, p: metrics.accuracy_score(y, p > 0.5),
    "f1": lambda y, p: metrics.f1_score(y, p > 0.5),
    "log_loss": metrics.log_loss,
    "roc_auc": metrics.roc_auc_score,
}


def calls(metric):
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, N_ROWS))
    if metric in ("mae", "rmse"):
        y, predictions = signal + noise, signal
    else:
        y, predictions = (signal + noise > 0).astype(int), 1 / (1 + np.exp(-signal))
    table = pd.DataFrame({"y": y, "p": predictions, "store": rng.integers(0, N_SLICES, N_ROWS)})
    result = cvk.from_predictions(y, predictions, cvk.make_folds(N_ROWS), scoring=metric)

    def groupby():
        parts = table.groupby("store")[["y", "p"]]
        return parts.apply(lambda part: FUNCTIONS[metric](part["y"], part["p"]))

    return {OURS: partial(result.score, metric, by=table["store"]), GROUPBY: groupby}


def same(ours, theirs):
    np.testing.assert_allclose(ours["score"], theirs, rtol=1e-9)
    assert (ours["low"] < ours["high"]).all()


test_slices = racing(
    *(
        Race(
            f"{metric} by 1,000 slices, 1,000,000 rows",
            partial(calls, metric),
            (GROUPBY,),
            {},
            same,
        )
        for metric in FUNCTIONS
    )
)
