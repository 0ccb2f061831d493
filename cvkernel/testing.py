"""Check that an adapter keeps the contract."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np

from cvkernel.contract.adapter import FitError
from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Fitted, Learner, OuterLearner
from cvkernel.contract.plugins import adapt
from cvkernel.contract.shortcut import ShortcutWarning
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.targets import Task, TaskHint
from cvkernel.engine.checkpoint.hashing import hash_value
from cvkernel.engine.evaluate import evaluate_learner, options_of
from cvkernel.engine.fitting import Fit
from cvkernel.engine.options import Options, read_run
from cvkernel.engine.prepare import Run
from cvkernel.folds.make import make_folds
from cvkernel.kernels.jit import Array
from cvkernel.results.result import CVResult


def check_adapter(
    adapter: Any,
    X: Any = None,
    y: Any = None,
    *,
    task: TaskHint | None = None,
    candidates: Sequence[Mapping[str, Any]] = ({}, {}),
) -> None:
    """Raise AssertionError, naming the fault, unless `adapter` behaves as `evaluate` needs.

    It checks that outputs have the right shapes and class order, that a seed repeats, that each
    fold starts fresh, that a row's prediction doesn't depend on the rows beside it, and that the
    inputs are unchanged. Any shortcuts must give the ordinary path's predictions, in a search over
    the parameter dicts in `candidates`. Without `X` and `y` it makes a small numeric data set for
    `task`, or for the adapter's own, or else for two classes.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> cvk.testing.check_adapter(LogisticRegression())
    """
    learner = adapt(adapter)
    task = task or learner.task
    is_ours = X is None
    if is_ours:
        X, y = _make_data(task or "binary")
    pairs = list(make_folds(len(y), 3))
    watched = _Watched(learner)
    keywords = {"task": task, "n_jobs": 1, "progress": False}
    before = hash_value([X, y])

    def run(folds: list[tuple[Array, Array]]) -> CVResult:
        try:
            options = options_of(keywords | {"cv": folds, "share_work": False})
            return evaluate_learner(watched, X, y, options)
        except FitError as error:
            raise AssertionError(f"The adapter {error}") from error

    first = run(pairs[:1])
    _require(hash_value([X, y]) == before, "fit or predict changed the user's data")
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
    if learner.has_shortcuts:
        options = options_of(keywords | {"cv": 3})
        # Without a seed of its own, an estimator may get another draw that is as likely.
        own: dict[str, Any] = getattr(learner.model, "get_params", dict)()
        seeds = {name: 0 for name in own if name.endswith("random_state") and own[name] is None}
        seeded = learner.with_params(seeds) if seeds else learner
        _check_shortcuts(read_run(seeded, X, y, options, candidates), options)


def _check_shortcuts(run: Run, options: Options) -> None:
    def fits(share_work: bool) -> list[Fit]:
        runner = replace(options, share_work=share_work).runner(run.job, len(run.learners))
        with closing(runner), warnings.catch_warnings(action="error", category=ShortcutWarning):
            try:
                found = list(runner.fits(run.learners, run.job.folds))
            except ShortcutWarning as fault:
                raise AssertionError(str(fault)) from None
        return sorted(found, key=lambda fit: (fit.candidate, fit.fold))

    for shared, ordinary in zip(fits(True), fits(False), strict=True):
        if shared.shortcut is not None:
            _require(
                bool(
                    shared.valid and ordinary.valid and _agree(shared.valid, ordinary.valid, 1e-4)
                ),
                f"the shortcut {shared.shortcut!r} predicts something else than an ordinary fit",
            )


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


class _Watched(OuterLearner):
    """Refuses a learner that changes the rows that it is given."""

    def inner_fit(self, fitted: Fitted) -> tuple[Learner, Fitted]:
        return self.inner, fitted

    def fitted_classes(self, fitted: Fitted) -> Array | None:
        return self.inner.fitted_classes(fitted)

    def fit(self, fold: TrainingFold) -> Fitted:
        before, fitted = hash_value([fold.X, fold.y]), self.inner.fit(fold)
        _require(hash_value([fold.X, fold.y]) == before, "fit changed its inputs")
        return fitted

    def answer(
        self, fitted: Fitted, X: Any, task: Task, outputs: Collection[Output]
    ) -> Mapping[Output, Any]:
        before, said = hash_value([X]), self.inner.answer(fitted, X, task, outputs)
        _require(hash_value([X]) == before, "predict changed its inputs")
        return said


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
