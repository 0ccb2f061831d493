"""Fit imputers and scalers on arrays, which are cut from a table's columns without pandas."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

from cvkernel.data import containers
from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.linear.glm_models import scaling_of
from cvkernel_adapters.shortcuts.matching.declaration import class_name
from cvkernel_adapters.shortcuts.matching.first_step import Split, Transformed

_FLOATS = (np.float64, np.float32)


@dataclass(frozen=True, eq=False)
class NumericColumns:
    """Some `columns`, with their `names` if scikit-learn would keep those.

    `sample` is two rows as the first step reads them. An `imputer` of means or medians is fitted
    but for its statistics.
    """

    columns: list[Array]
    sample: Array
    names: Array | None
    imputer: Any

    def fit(self, steps: list[Any], split: Split) -> Transformed | None:
        """Fit the steps in turn, unless a column has no value, of which they would warn."""
        X, X_valid = (
            self._take(split.train),
            None if split.valid is None else self._take(split.valid),
        )
        missing = np.isnan(X)
        if missing.all(axis=0).any():
            return None
        if self.imputer is not None:
            steps[0] = copy.copy(self.imputer)
            steps[0].statistics_ = fill = _statistics(X, missing, self.imputer.strategy)
            np.copyto(X, fill, where=missing)
            if X_valid is not None:
                np.copyto(X_valid, fill, where=np.isnan(X_valid))
        X, X_valid = fit_in_turn(steps[self.imputer is not None :], X, X_valid)
        if steps and self.names is not None:
            steps[0].feature_names_in_ = self.names.copy()
        return Transformed(steps, X, X_valid)

    def _take(self, rows: Array) -> Array:
        # NumPy's sums round by the memory order, so keep the one that the table's rows would have.
        down, across = np.abs(self.sample.strides)
        X = np.empty(
            (len(rows), len(self.columns)), self.sample.dtype, "F" if down < across else "C"
        )
        for place, column in enumerate(self.columns):
            X[:, place] = column[rows]
        return X


def fit_in_turn(steps: Sequence[Any], X: Any, X_valid: Any) -> tuple[Any, Any]:
    """Fit each step, and pass the training and validation rows through it. Both may be changed."""
    for step in steps:
        if not _standardize(step, X, X_valid):
            X = step.fit_transform(X)
            X_valid = None if X_valid is None else step.transform(X_valid)
    return X, X_valid


def _standardize(step: Any, X: Array, X_valid: Array | None) -> bool:
    """Fit and apply a StandardScaler in place, if that is the step and `X` is finite float64."""
    if class_name(step) != "sklearn.StandardScaler" or X.dtype != np.float64:
        return False
    # The corrected two-pass algorithm (Chan, Golub and LeVeque, 1983), which the scaler uses too.
    with np.errstate(all="ignore"):
        means = X.sum(axis=0) / len(X)
        deviations = X - means
        drift = deviations.sum(axis=0)
        squares = np.square(deviations, out=deviations).sum(axis=0)
        scaling = scaling_of(step, len(X), means, (squares - drift**2 / len(X)) / len(X), X)
    if scaling is None:
        return False
    vars(step).update(scaling.attributes, n_features_in_=X.shape[1])
    for rows in (X,) if X_valid is None else (X, X_valid):
        rows -= scaling.shift
        rows /= scaling.scale
    return True


def read_numbers(
    steps: Sequence[Any], X: Any, places: Sequence[int], sample: Any, names: Array | None
) -> NumericColumns | None:
    """Read the columns of `X` at some `places`, or return None unless they are plain numbers.

    `sample` is two rows of them, taken as a fold's are.
    """
    if not all(containers.is_plain_number(kind) and kind != np.float16 for kind in sample.dtypes):
        return None
    strategy = getattr(steps[0], "strategy", None) if steps else None
    dtype = None if strategy in ("most_frequent", "constant") else _FLOATS
    sample = (
        check_array(sample, dtype=dtype, ensure_all_finite=False) if steps else sample.to_numpy()
    )
    columns = [X.iloc[:, place].to_numpy() for place in places]
    if sample.dtype.kind not in "biuf" or any(np.isinf(column).any() for column in columns):
        return None
    imputer = None
    if strategy in ("mean", "median") and not steps[0].add_indicator:
        imputer = copy.copy(steps[0]).fit(np.zeros_like(sample))
    return NumericColumns(columns, sample, names, imputer)


def _statistics(X: Array, missing: Array, strategy: str) -> Array:
    counts = len(X) - missing.sum(axis=0)
    if strategy == "mean":
        means: Array = np.where(missing, X.dtype.type(0), X).sum(axis=0) / counts
        return means
    medians = np.empty(len(counts), X.dtype)
    for column, count in enumerate(counts.tolist()):
        parted = np.partition(X[:, column], count // 2)  # which puts the missing values last
        high = parted[count // 2]
        medians[column] = (high + (high if count % 2 else parted[: count // 2].max())) / 2
    return medians
