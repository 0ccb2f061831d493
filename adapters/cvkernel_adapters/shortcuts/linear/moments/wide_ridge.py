"""Ridge on a wide table, from the Gram matrix of its rows, which serves every `alpha`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.moments import ridge
from cvkernel_adapters.shortcuts.linear.moments.least_squares import solve_if_sound
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    Solution,
    Solver,
    Statistics,
    linear_solution,
)
from cvkernel_adapters.shortcuts.matching.declaration import number


class RowGram:
    """A fold's centred and weighted `rows` and `targets`, and the products of all pairs of rows."""

    def __init__(self, fold: Statistics, fit_intercept: bool):
        assert fold.read is not None
        self.precision, means = fold.precision, fold.moments.means * fit_intercept
        self.x_means, self.y_means = np.split(means, [fold.width])
        self.rows, targets, weights = fold.read()
        self.rows -= self.x_means
        self.roots = np.ones((len(targets), 1)) if weights is None else np.sqrt(weights)[:, None]
        if weights is not None:
            self.rows *= self.roots
        self.targets = (targets - self.y_means) * self.roots
        # Centred rows add up to nothing. Filling that direction in changes no solution.
        self.null = self.roots * fit_intercept / np.linalg.norm(self.roots)
        self.gram = self.rows @ self.rows.T
        self.gram += self.gram.diagonal().mean() * self.null * self.null.T

    def solve(self, alpha: float, right: Array) -> Array | None:
        """Return a coefficient per row for each column of `right`, unless rounding would show."""
        right = right - self.null @ (self.null.T @ right)
        return solve_if_sound(self.gram + alpha * np.eye(len(self.gram)), right, self.precision)

    def solution(self, slopes: Array) -> Solution:
        """Return the model with these slopes."""
        return linear_solution(slopes, self.y_means - slopes @ self.x_means)


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    gram = RowGram(fold, models[0].fit_intercept)
    duals = [gram.solve(model.alpha, gram.targets) for model in models]
    sound = [dual for dual in duals if dual is not None]
    slopes = iter(np.split(np.hstack(sound).T @ gram.rows, len(sound)) if sound else ())
    for dual in duals:
        yield None if dual is None else gram.solution(next(slopes))


def _gains(n_rows: int, width: int, n_members: int, n_folds: int) -> bool:
    return width >= n_rows or (2 * width >= n_rows and n_members > 2)


_TAKES = replace(
    ridge.SOLVER.takes,
    classes=("sklearn.Ridge", "sklearn.RidgeClassifier"),
    vary={"alpha": number(1e-300), "tol": number()},
)
SOLVER = Solver(_TAKES, _solve, diagonal=True, gains=_gains)
