"""Small adapters for tests of the engine."""

import os
import time
import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np


@dataclass
class MeanAdapter:
    shift: float = 0.0
    task = "regression"

    def fit(self, fold):
        return np.average(fold.y, axis=0, weights=fold.sample_weight) + self.shift

    def predict(self, fitted, X):
        return np.full((len(X), *np.shape(fitted)), fitted)


@dataclass
class Recorder:
    """Keeps each training fold, and predicts the mean or equal probabilities."""

    stops_early: bool = False
    folds: list = field(default_factory=list)

    def __deepcopy__(self, memo):
        return self

    def fit(self, fold):
        self.folds.append(fold := replace(fold))  # a copy counts as reading all of it
        return fold

    def predict(self, fold, X):
        n_rows = (
            len(next(iter(X.values())) if isinstance(X, dict) else X[0])
            if isinstance(X, dict | tuple)
            else np.shape(X)[0]
            if hasattr(X, "shape")
            else len(X)
        )
        if fold.classes is None:
            return np.full((n_rows, *fold.y.shape[1:]), fold.y.mean(axis=0))
        return np.full((n_rows, len(fold.classes)), 1 / len(fold.classes))


@dataclass
class Logged:
    """A random model that leaves a file per fit in the folder FIT_LOG, from any process.

    The environment, which no checkpoint key covers, can also make it slow or make a fit fail.
    """

    scale: float = 1.0
    task = "regression"

    def fit(self, fold):
        _ = fold.sample_weight, fold.params
        log = Path(os.environ["FIT_LOG"])
        if os.environ.get("FAIL_AFTER") and len(list(log.iterdir())) >= int(
            os.environ["FAIL_AFTER"]
        ):
            raise ArithmeticError("out of luck")
        started = time.time()
        time.sleep(float(os.environ.get("FIT_SECONDS", "0")))
        (log / uuid.uuid4().hex).write_text(f"{os.getpid()} {fold.threads} {started} {time.time()}")
        noise = np.random.default_rng(fold.seed).normal(size=fold.X.shape[1])
        return np.linalg.lstsq(fold.X, fold.y, rcond=None)[0] + self.scale * noise

    def predict(self, fitted, X):
        return X @ fitted
