"""What a model's solver is given, and what it returns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.moments import Moments
from cvkernel_adapters.shortcuts.matching.declaration import Takes


class Precision(NamedTuple):
    """How far scikit-learn's own arithmetic can be followed, in one type of float.

    Up to the worst `condition` of a system, both solutions keep ten digits in float64 and three in
    float32. Beyond the worst `offset`, which is a column's mean over its spread times the root of
    the rows, scikit-learn's means get noisy.
    """

    eps: float
    condition: float
    offset: float


DOUBLE, SINGLE = Precision(2.0**-52, 1e6, 2e7), Precision(2.0**-23, 1e4, 1e4)
_WIDTH_PER_FIT = 30


class Projection(NamedTuple):
    """What a step does to a row: shift it, divide it, and turn it onto any `axes`."""

    shift: Array
    scales: Array
    axes: Array | None = None

    def fold_into(self, slopes: Array, intercepts: Array) -> tuple[Array, Array]:
        """Turn a linear map of the projected rows, and of any targets, into one of the rows."""
        width = len(self.shift if self.axes is None else self.axes)
        own = (
            slopes[:, :width] if self.axes is None else slopes[:, :width] @ self.axes
        ) / self.scales
        return np.hstack([own, slopes[:, width:]]), intercepts - own @ self.shift

    def carry(self, moments: Moments) -> Moments:
        """Return the moments of the projected rows. Any targets stay as they are."""
        width = len(self.shift)
        means = (moments.means[..., :width] - self.shift) / self.scales
        targets = moments.means[..., width:]
        scales = np.append(self.scales, np.ones(targets.shape[-1]))
        products = moments.products / scales / (scales if moments.is_diagonal else scales[:, None])
        if self.axes is not None:
            means = means @ self.axes.T
            for _ in range(2):  # the rows, and then the columns
                turned = [self.axes @ products[..., :width, :], products[..., width:, :]]
                products = np.concatenate(turned, axis=-2).swapaxes(-1, -2)
        return Moments(moments.mass, np.concatenate([means, targets], axis=-1), products)


@dataclass(frozen=True, eq=False)
class Statistics:
    """A training fold, as one step sees it.

    The `moments` are of `width` features followed by the targets, or else of each class's features.
    They are weighted, and `unweighted` has those of all classes as a transformer sees them. `apply`
    takes slopes and intercepts, and scores the training rows beside their targets. It is None if
    nobody will look at the fitted model. `read` copies out those rows, their targets and weights.
    """

    moments: Moments
    unweighted: Moments
    width: int
    precision: Precision
    apply: Callable[[Array, Array], Array] | None = None
    read: Callable[[], tuple[Array, Array, Array | None]] | None = None

    @property
    def n_rows(self) -> int:
        """The number of training rows."""
        return int(self.unweighted.mass)

    def after(self, step: Projection) -> "Statistics":
        """Return what the next step sees."""
        moments = step.carry(self.moments)
        return replace(
            self,
            moments=moments,
            unweighted=moments if self.unweighted is self.moments else step.carry(self.unweighted),
            width=self.width if step.axes is None else len(step.axes),
            apply=self.apply and partial(_apply_after, step, self.apply),
            read=self.read and partial(_read_after, step, self.read),
        )

    def is_tame(self) -> bool:
        """Tell whether the values are finite, and scikit-learn would centre them accurately."""
        if not ((self.moments.mass > 0).all() and np.isfinite(self.moments.products).all()):
            return False
        sizes = np.abs(self.unweighted.means[: self.width])
        spreads = np.sqrt(self.unweighted.variances[: self.width])
        # A constant is centred to zero, and not to noise, if its sum is exact.
        is_exact = (sizes == sizes.round()) & (sizes * self.n_rows * self.precision.eps < 1)
        is_clear = sizes * np.sqrt(self.n_rows) <= spreads * self.precision.offset
        return bool(np.where(spreads == 0, is_exact, is_clear).all())


def _apply_after(
    step: Projection, apply: Callable[[Array, Array], Array], slopes: Array, intercepts: Array
) -> Array:
    return apply(*step.fold_into(slopes, intercepts))


def _read_after(step: Projection, read: Callable[[], Any]) -> tuple[Array, Array, Array | None]:
    X, targets, weights = read()
    X -= step.shift
    X *= 1 / step.scales
    return X if step.axes is None else X @ step.axes.T, targets, weights


class Solution(NamedTuple):
    """The attributes that a fit would have `learnt`, and what the model then does to a row.

    A step has a `projection`, and a linear model has `slopes`, a row per output, and `intercepts`.
    """

    learnt: dict[str, Any]
    projection: Any = None
    slopes: Any = None
    intercepts: Any = None


Score = Callable[[Array, Array], Array]
"""From a block of rows and their numbers, make a row of scores per output."""
Chain = Sequence[Solution]
"""A solution for each step of a candidate."""


def linear_solution(slopes: Array, intercepts: Array, **learnt: Any) -> Solution:
    """Return the solution of a linear model."""
    return Solution({"coef_": slopes, "intercept_": intercepts} | learnt, None, slopes, intercepts)


def linear_scores(chains: Sequence[Chain]) -> Score:
    """Score rows for all candidates in one product, with their steps folded into the slopes."""
    all_slopes, all_intercepts = [], []
    for *steps, last in chains:
        slopes, intercepts = last.slopes, last.intercepts
        for step in reversed(steps):
            slopes, intercepts = step.projection.fold_into(slopes, intercepts)
        all_slopes.append(slopes)
        all_intercepts.append(intercepts)
    matrix, column = np.concatenate(all_slopes), np.concatenate(all_intercepts)[:, None]
    return lambda X, rows: apply_slopes(matrix, column, X)


def apply_slopes(slopes: Array, intercepts: Array, X: Array) -> Array:
    """Return a row of scores for each row of slopes. The `intercepts` are a column."""
    scores: Array = slopes @ X.T
    scores += intercepts
    return scores


def is_tall(n_rows: int, width: int, n_members: int, n_folds: int) -> bool:
    """Tell whether the products of the columns are small beside the table."""
    return 2 * width < n_rows


def is_narrow(n_rows: int, width: int, n_members: int, n_folds: int) -> bool:
    """Tell whether those also repay their cost, for a model whose own fit doesn't form them."""
    return 2 * width < n_rows and width <= _WIDTH_PER_FIT * n_members * n_folds


@dataclass(frozen=True, eq=False)
class Solver:
    """Solves the models that it `takes`, several at once. None leaves one to the plain path.

    It may want the moments `by_class`, and only their `diagonal`. It `gains` on some shapes
    of job. No setting that may vary decides which attributes a fitted model has.
    """

    takes: Takes
    solve: Callable[[Sequence[Any], Statistics], Iterable[Solution | None]]
    scores: Callable[[Sequence[Chain]], Score] = linear_scores
    by_class: bool = False
    diagonal: bool = False
    takes_weights: bool = True
    gains: Callable[[int, int, int, int], bool] = is_tall
