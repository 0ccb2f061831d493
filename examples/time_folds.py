"""Forecasting: shuffled folds flatter a model, and the latest model predicts the future best.

    python examples/time_folds.py [hour.csv]

The path is the hourly bike sharing data (Fanaee-T and Gama, UCI). Without it, the data is
generated.
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor

import cvkernel as cvk


def load(path=None):
    """Return the features, the counts and the times."""
    if path is None:
        times = pd.Series(pd.date_range("2011-01-01", periods=4000, freq="h"))
        X = pd.DataFrame({"hr": times.dt.hour, "week": times.index // 168})
        return (
            X,
            np.random.default_rng(0).poisson((20 + 5 * X["week"]) * (1.2 - np.cos(X["hr"] / 4))),
            times,
        )
    table = pd.read_csv(path)
    times = pd.to_datetime(table["dteday"], format="%m/%d/%y") + pd.to_timedelta(table["hr"], "h")
    return (
        table.drop(columns=["instant", "dteday", "casual", "registered", "cnt"]),
        table["cnt"],
        times,
    )


def main(path=None):
    X, y, times = load(path)
    model = LGBMRegressor()
    in_order = cvk.evaluate(model, X, y, cv=cvk.make_time_folds(times), scoring="mae")
    shuffled = cvk.evaluate(model, X, y, scoring="mae")
    print(in_order.summary(), shuffled.summary(), sep="\n\n")

    past, later = slice(len(y) * 9 // 10), slice(len(y) * 9 // 10, None)
    errors = {}
    for final in ("refit", "last", "average"):
        plan = cvk.make_time_folds(times[past])
        result = cvk.evaluate(model, X[past], y[past], cv=plan, X_test=X[later], final=final)
        errors[final] = cvk.metrics.mean_absolute_error(y[later], result.test_pred)
        print(f"MAE on later rows with final={final!r}: {errors[final]:.1f}")
    return in_order, shuffled, errors


if __name__ == "__main__":
    main(*sys.argv[1:])
