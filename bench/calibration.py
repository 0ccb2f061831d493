"""Measure what `calibrate` gains on noise, and compare it with scikit-learn on new rows.

python -m bench.calibration
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn import datasets, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk

METHODS = ("sigmoid", "isotonic")
MODELS = (
    GaussianNB(),
    RidgeClassifier(),
    DecisionTreeClassifier(random_state=0),
    RandomForestClassifier(15, random_state=0),
)


def on_noise(seed: int) -> Iterator[tuple[str, float, float]]:
    """Yield the pooled log loss and AUC, where 0.693 and 0.5 are the best that can be expected."""
    X, y = np.random.default_rng(seed).normal(size=(200, 10)), np.arange(200) % 2
    result = cvk.evaluate(LogisticRegression(), X, y, seed=seed, n_jobs=1)
    said = {"none": result.oof_proba[:, 1]}
    said |= {method: result.calibrate(method).oof_proba[:, 1] for method in METHODS}
    said["isotonic on all rows"] = IsotonicRegression().fit_transform(said["none"], y)
    for name, proba in said.items():
        yield name, metrics.log_loss(y, proba), metrics.roc_auc_score(y, proba)


def on_new_rows(table: str, seed: int) -> Iterator[tuple[str, str, str, float, float]]:
    """Yield our log loss and scikit-learn's on half of a table, from the same folds of the rest."""
    X, y = getattr(datasets, f"load_{table}")(return_X_y=True)
    X, new, y, truth = train_test_split(scale(X), y, train_size=0.5, stratify=y, random_state=seed)
    for model in MODELS:
        result = cvk.evaluate(model, X, y, X_test=new, n_jobs=1)
        for method in METHODS:
            rival = CalibratedClassifierCV(model, method=method, cv=list(result.plan)).fit(X, y)
            both = result.calibrate(method).test_proba, rival.predict_proba(new)
            yield table, type(model).__name__, method, *(metrics.log_loss(truth, p) for p in both)


def main() -> None:
    rows = [row for seed in range(200) for row in on_noise(seed)]
    noise = pd.DataFrame(rows, columns=["calibration", "log loss", "AUC"])
    print(noise.groupby("calibration", sort=False).agg(["mean", "sem"]).round(4))
    tables = ("breast_cancer", "digits")
    rows = [row for table in tables for seed in range(3) for row in on_new_rows(table, seed)]
    real = pd.DataFrame(rows, columns=["table", "model", "method", "cvkernel", "scikit-learn"])
    print(real.groupby(["table", "model", "method"]).mean().unstack().round(3).to_string())


if __name__ == "__main__":
    main()
