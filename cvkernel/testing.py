"""Check that an adapter keeps the contract."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np

from cvkernel.contract.adapter import FitError
from cvkernel.contract.plugins import adapter_for
from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import TaskHint
from cvkernel.engine.checkpoint.data_hashing import hash_data
from cvkernel.engine.evaluate import evaluate
from cvkernel.folds.make import make_folds
from cvkernel.kernels.jit import Array
from cvkernel.results.result import CVResult


def check_adapter(
    adapter: Any, X: Any = None, y: Any = None, *, task: TaskHint | None = None
) -> None:
    """Raise AssertionError, naming the fault, unless `adapter` behaves as `evaluate` needs.

    It checks that outputs have the right shapes and class order, that a seed repeats, that each
    fold starts fresh, that a row's prediction doesn't depend on the rows beside it, and that the
    inputs are unchanged. Without `X` and `y` it makes a small numeric data set for `task`, or for
    the adapter's own, or else for two classes.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> cvk.testing.check_adapter(LogisticRegression())
    """
    adapter = adapter_for(adapter)
    task = task or getattr(adapter, "task", None)
    is_ours = X is None
    if is_ours:
        X, y = _make_data(task or "binary")
    pairs = list(make_folds(len(y), 3))
    watched = _Watched(adapter)
    before = hash_data([X, y])

    def run(folds: list[tuple[Array, Array]], targets: Any = y) -> CVResult:
        try:
            return evaluate(watched, X, targets, cv=folds, task=task, n_jobs=1, progress=False)
        except FitError as error:
            raise AssertionError(str(error).replace("_Watched", "The adapter ", 1)) from error

    first = run(pairs[:1])
    _require(hash_data([X, y]) == before, "fit or predict changed the user's data")
    _require(not watched.changed, f"{watched.changed} changed its inputs")
    same = _agree(first.stored, run(pairs[:1]).stored)
    _require(
        same,
        "the same fold and seed gave other predictions. Seed everything from fold.seed, and "
        "start each fit fresh",
    )
    others = run([pairs[1], pairs[0]])
    earlier = others.record.fold_models[0].predict(
        X, pairs[1][1], others.record.scored_rows.target, others.stored.arrays
    )
    is_kept = _agree(others.stored.rows(slice(len(pairs[1][1]))), earlier)
    _require(is_kept, "a later fit changed an earlier fold's model: they share state")
    last = slice(-len(pairs[0][1]), None)
    is_fresh = _agree(others.stored.rows(last), run([pairs[2], pairs[0]]).stored.rows(last))
    _require(is_fresh, "folds don't start fresh: a fit depends on earlier fits")
    model, valid, target = first.record.fold_models[0], pairs[0][1], first.record.scored_rows.target
    outputs = tuple(first.stored.arrays)
    alone = model.predict(X, valid[:1], target, outputs)
    _require(
        _agree(first.stored.rows(slice(1)), alone, 1e-3), "a row's prediction depends on its batch"
    )
    if is_ours and target.classes is not None:
        _check_classes(others, lambda rows: run([(rows, valid)]), pairs[0][0], target.truth)


def _check_classes(
    result: CVResult, run: Callable[[Array], CVResult], train: Array, codes: Array
) -> None:
    table = result.record.scored.count(None, margins=False).sum(axis=0)
    best = max(table[:, list(order)].trace() for order in permutations(range(len(table))))
    # A weak model may get any classes wrong, but only misplaced columns are neatly wrong.
    is_misplaced = best > 0.8 * table.sum() and best - table.trace() > 0.25 * table.sum()
    _require(
        not is_misplaced, "the columns don't follow fold.classes: easy classes come out swapped"
    )
    if codes.max() > 1:  # a fold that lacks a class must give one column fewer
        run(train[codes[train] != 1])


class _Watched:
    """Passes everything on to an adapter, and notes a method that changes what it is given."""

    def __init__(self, adapter: Any):
        self._adapter, self.changed = adapter, ""
        self.name = type(adapter).__name__

    def fit(self, fold: Any) -> Any:
        return self._watch("fit", [fold.X, fold.y], lambda: self._adapter.fit(fold))

    def predict(self, fitted: Any, X: Any) -> Any:
        return self._watch("predict", [X], lambda: self._adapter.predict(fitted, X))

    def _watch(self, method: str, inputs: list[Any], call: Callable[[], Any]) -> Any:
        before, value = hash_data(inputs), call()
        if hash_data(inputs) != before:
            self.changed = method
        return value

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Watched":
        return self

    def __getattr__(self, name: str) -> Any:
        if name == "shortcuts" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._adapter, name)


def _make_data(task: TaskHint) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    # The classes appear in the reverse of their sorted order.
    codes = np.arange(180) // 12 % (2 if task == "binary" else 3)
    X = rng.normal(size=(180, 4)) + 4 * np.eye(4)[codes]
    if task == "regression":
        return X, X @ np.array([0.5, -0.25, 0.1, 0.0]) + 5 + rng.normal(scale=0.1, size=180)
    if task == "multilabel":
        return X, (X[:, :3] > 1).astype(int)
    return X, np.array(["quince", "pear", "apple"])[codes]


def _agree(left: Predictions, right: Predictions, tolerance: float = 1e-6) -> bool:
    # Labels may flip on a tie where the scores agree, so the finest output decides.
    output = list(left.arrays)[-1]
    return np.allclose(left.arrays[output], right.arrays[output], rtol=tolerance, atol=tolerance)


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise AssertionError(f"The adapter breaks the contract: {fault}.")
