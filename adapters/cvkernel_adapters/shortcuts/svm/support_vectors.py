"""Fit SVMs on a kernel matrix, give them back their own kernel, and predict by BLAS."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import sklearn
from sklearn.utils.validation import validate_data

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.predictions import Output
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import map_threads, segments_of
from cvkernel_adapters.shortcuts.matching.dense import read_rows
from cvkernel_adapters.shortcuts.svm.kernel_matrix import Kernel

_TIE = 1e-9


def is_calibrated(model: Any) -> bool:
    """Tell whether libsvm fits probabilities, for which it draws from one shared generator."""
    return model.probability not in (False, "deprecated")


@dataclass(frozen=True, eq=False)
class SupportVectorFold:
    """A training fold.

    libsvm groups the rows by class and keeps their order otherwise. So they are put in that `order`
    at once, which changes no step, and lets it read runs of the matrix.
    """

    fold: TrainingFold

    @cached_property
    def order(self) -> Array:
        """The fold's rows, class after class."""
        return np.argsort(self._codes, kind="stable")

    @cached_property
    def _codes(self) -> Array:
        fold = self.fold
        return np.zeros(len(fold.y), np.int8) if fold.classes is None else fold.encode(fold.y)

    @cached_property
    def _given(self) -> Array:
        return read_rows(self.fold.X)

    @cached_property
    def X(self) -> Array:
        """The rows, in `order`."""
        return np.asarray(self._given[self.order])

    @cached_property
    def _y(self) -> Array:
        return np.asarray(self.fold.y_as_given).ravel()[self.order]

    @cached_property
    def _scale(self) -> float:
        variance = self._given.var()
        return float(1 / (self.X.shape[1] * variance)) if variance else 1.0

    def gamma(self, model: Any) -> float:
        """Return the `gamma` that a model has on these training rows."""
        if isinstance(model.gamma, str):
            return self._scale if model.gamma == "scale" else 1 / self.X.shape[1]
        return float(model.gamma)

    def fit(self, kernel: Kernel, models: Sequence[Any]) -> list[bool]:
        """Fit unfitted models that have this kernel, and say which now are."""
        if not kernel.is_sound(self.X):
            return [False] * len(models)
        fit = partial(self._fit, kernel.matrix(self.X))
        return list(map(fit, models)) if is_calibrated(models[0]) else map_threads(fit, models)

    def _fit(self, matrix: Array, model: Any) -> bool:
        if self.fold.cancelled.is_set():
            return False
        kind, model.kernel = model.kernel, "precomputed"
        try:
            with sklearn.config_context(assume_finite=True):
                model.fit(matrix, self._y, take_rows(self.fold.sample_weight, self.order))
        except (ValueError, TypeError):  # bad settings or targets, which the plain path reports
            return False
        model.kernel, model._gamma, model.shape_fit_ = kind, self.gamma(model), self.X.shape
        model.support_vectors_ = self.X[model.support_]
        model.support_ = self.order[model.support_].astype(model.support_.dtype)
        validate_data(model, self.fold.X, skip_check_array=True)  # the number and names of columns
        return True

    def respond(
        self, kernel: Kernel, models: Sequence[Any], X: Array | None, outputs: Collection[Output]
    ) -> list[dict[Output, Any] | None]:
        """Predict some rows for fitted models. None leaves that to the model itself."""
        if X is None or not models or "proba" in outputs or not kernel.is_sound(X):
            return [None] * len(models)
        is_used = np.zeros(len(self.X), bool)
        for model in models:
            is_used[model.support_] = True
        used = self.order[is_used[self.order]]
        n_groups, n_rows = int(self._codes.max()) + 1, len(models[0].dual_coef_)
        coefficients, places = np.zeros((len(used), len(models), n_rows)), np.empty_like(self.order)
        places[used] = np.arange(len(used))
        for position, model in enumerate(models):
            coefficients[places[model.support_], position] = model._dual_coef_.T
        groups = segments_of(np.searchsorted(self._codes[used], np.arange(n_groups + 1)))
        columns = coefficients.reshape(len(used), len(models) * n_rows)
        intercepts = np.array([model._intercept_ for model in models])
        first, second = np.triu_indices(n_groups, 1)

        def decide(values: Array) -> Array:
            sums = np.stack([values[:, group] @ columns[group] for group in groups], axis=-1)
            sums = sums.reshape(len(values), len(models), n_rows, n_groups)
            if self.fold.classes is None:
                return np.asarray(sums[..., 0] + intercepts)
            # A vector has a coefficient against each other class, with its own left out.
            pairs = sums[..., second - 1, first] + sums[..., first, second] + intercepts
            return _count_votes(pairs, n_groups)

        found = kernel.map_blocks(decide, X, self._given[used])
        return [_name(model, found[:, i], outputs) for i, model in enumerate(models)]


def _count_votes(pairs: Array, n_classes: int) -> Array:
    """Return each class's votes, then its total margin, and last the closest contest."""
    wins = np.zeros((*pairs.shape[:-1], n_classes, n_classes))
    first, second = np.triu_indices(n_classes, 1)
    wins[..., first, second], wins[..., second, first] = pairs, -pairs
    closest = np.abs(pairs).min(axis=-1, keepdims=True)
    return np.concatenate([(wins > 0).sum(axis=-1), wins.sum(axis=-1), closest], axis=-1)


def _name(model: Any, found: Array, outputs: Collection[Output]) -> dict[Output, Any] | None:
    if not hasattr(model, "classes_"):
        return {"values": found[:, 0]}
    if found[:, -1].min() < _TIE:  # rounding would cast that vote
        return None
    if model.decision_function_shape == "ovo" and ("decision" in outputs or model.break_ties):
        return None
    votes, margins = np.split(found[:, :-1], 2, axis=1)
    scores = votes + margins / (3 * (np.abs(margins) + 1))
    labels = model.classes_[(scores if model.break_ties else votes).argmax(axis=1)]
    decision = margins[:, 1] if len(model.classes_) == 2 else scores
    return {"values": labels, "decision": decision} if "decision" in outputs else {"values": labels}
