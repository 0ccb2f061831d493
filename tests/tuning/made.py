"""Small models whose best hyperparameters are known."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

ROWS = np.arange(200)
NOISE = np.random.default_rng(0).normal(size=200)
FITS = []


@dataclass
class Offset:
    """Predicts the training mean plus `shift`, so 0 is best. `FITS` notes each fit."""

    shift: float = 0.0
    tag: Any = None
    fails_above: float = np.inf
    interrupts_at: int = -1
    thread_safe = True
    task = "regression"

    def fit(self, fold):
        FITS.append((self.shift, copy.copy(fold)))  # which counts as reading all of it
        if self.shift > self.fails_above:
            raise ArithmeticError("too far")
        if len(FITS) == self.interrupts_at:
            raise KeyboardInterrupt
        return np.mean(fold.y) + self.shift

    def predict(self, fitted, X):
        return np.full(len(X), fitted)


@dataclass
class Wanderer:
    """Gives each row a probability that varies smoothly with `a` and `b`, whatever its label."""

    seed: int
    a: float = 0.0
    b: float = 0.0
    thread_safe = True

    def fit(self, fold):
        waves = np.random.default_rng(self.seed).normal(size=(3, len(ROWS)))
        return 0.5 + 0.49 * np.sin(waves[0] * self.a + waves[1] * self.b + 9 * waves[2])

    def predict(self, fitted, X):
        return np.column_stack([1 - fitted[X], fitted[X]])
