"""Check `evaluate`'s inputs and make a job of them. Everything here runs before the first fit."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from cvkernel.contract.fold import EarlyStopping
from cvkernel.contract.job import Final, Job, per_row_params
from cvkernel.contract.learner import Learner
from cvkernel.data import containers
from cvkernel.data.columns import as_weights, require_length, require_rows
from cvkernel.data.options import as_rng, require_choice
from cvkernel.data.predictions import Output
from cvkernel.data.rows import count_rows, require_same_order, sliceable
from cvkernel.data.schema import Schema, conform, schema_of
from cvkernel.data.targets import TaskHint, encode_target
from cvkernel.engine.parallel.memory import require_room
from cvkernel.folds.make import read_groups
from cvkernel.folds.resolve import plan_for, with_groups
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import (
    check_scorers,
    default_scorers,
    read_scoring,
    rehearse,
    task_hint,
)
from cvkernel.record.scored_rows import ScoredRows

_NEEDS: tuple[tuple[Output, ...], ...] = (("values",), ("proba", "decision"))
"""Labels with probabilities, or else decision values, whatever the metrics: any may be added."""


@dataclass(frozen=True, eq=False)
class Run:
    """A job, with what stays in the caller's process to turn its fits into results."""

    job: Job
    scored_rows: ScoredRows
    scorers: tuple[Scorer, ...]
    schema: Schema
    notes: Mapping[Learner, list[str]]


def prepare(
    learners: Sequence[Learner],
    X: Any,
    y: Any,
    *,
    cv: Any,
    scoring: Any,
    groups: Any,
    sample_weight: Any,
    X_test: Any,
    task: TaskHint | None,
    fit_params: Mapping[str, Any] | None,
    early_stopping: Any,
    final: Final | None,
    seed: Any,
    keep_models: bool,
) -> Run:
    """Refuse bad input with its cause, and encode the rest once for all `adapters`."""
    require_choice(final, "final", (*get_args(Final), None))
    if not isinstance(early_stopping, EarlyStopping) and early_stopping != "scored_fold":
        raise ValueError(
            'early_stopping must be an EarlyStopping or "scored_fold". Whether a model stops '
            "early at all is set on the model."
        )
    rng = as_rng(seed)
    seed = int(seed if isinstance(seed, numbers.Integral) else rng.randint(2**31))
    n_rows, index = count_rows(X), containers.row_index(X)
    require_rows(n_rows, "X")
    params = dict(fit_params or {})
    if "sample_weight" in params:
        raise ValueError(
            "Pass sample_weight= itself, not in fit_params, so that the scores get it too."
        )
    row_params = per_row_params(params, n_rows)
    beside = {"y": y, "groups": groups, "sample_weight": sample_weight}
    index = _shared_index(index, X, beside | {name: params[name] for name in row_params}, n_rows)

    scorers = [] if scoring is None else read_scoring(scoring)
    target = encode_target(y, _task_hint(learners[0], task, scorers))
    weights = as_weights(sample_weight, n_rows, "X")
    kinds = {learner.outputs for learner in learners}
    scorers = scorers or default_scorers(target.task, frozenset.intersection(*kinds))
    for outputs in kinds:
        check_scorers(scorers, target, outputs, weights is not None)
    rehearse(scorers, target, weights)
    X, schema = sliceable(X), schema_of(X)
    if learners[0].pairwise:  # a distance that isn't stored is not zero
        schema = replace(schema, is_sparse=None)
    members = None if groups is None else read_groups(groups, n_rows)
    plan = with_groups(plan_for(cv, X, y, groups, target, members, seed), members)
    job = Job(
        X,
        target,
        plan,
        _NEEDS,
        y=sliceable(y),
        weights=weights,
        score_params={} if weights is None else {"sample_weight": weights},
        params=params,
        row_params=row_params,
        X_test=None if X_test is None else conform(X_test, schema, "X_test"),
        stopping=early_stopping,
        final=final or ("average" if plan.times is None else "last"),
        seed=seed,
        keep_models=keep_models,
        model_scorers=tuple(scorer for scorer in scorers if scorer.model_scorer),
    )
    notes = check_job(learners, job)
    return Run(
        job,
        ScoredRows(plan, target, None if weights is None else weights.copy(), index),
        tuple(scorers),
        schema,
        notes,
    )


def check_job(learners: Sequence[Learner], job: Job) -> dict[Learner, list[str]]:
    """Refuse a job past the limits, and what a learner can't fit. Returns their notes on it."""
    require_room(job, len(learners))
    notes = {}
    for learner in learners:
        if learner.pairwise and np.shape(job.X) != (job.plan.n_rows,) * 2:
            raise ValueError(f"A precomputed kernel must be square, but X is {np.shape(job.X)}.")
        task = None if job.target is None else job.target.task
        found = learner.check(job.X, task, job.weights is not None, job.params)
        notes[learner] = found if isinstance(found, list) else []
    return notes


def _shared_index(index: Any, X: Any, beside: dict[str, Any], n_rows: int) -> Any:
    """Check the lengths and the order of all inputs, and return the first pandas index."""
    if isinstance(X, dict | tuple):
        parts = X.items() if isinstance(X, dict) else enumerate(X)
        beside = {f"X[{key!r}]": part for key, part in parts if containers.is_pandas(part)} | beside
    reference = "X"
    for name, values in beside.items():
        if values is not None:
            require_length(count_rows(values, name), name, n_rows, "X")
            require_same_order(index, values, name, reference)
            if index is None:
                index, reference = containers.row_index(values), name
    return index


def _task_hint(learner: Learner, task: TaskHint | None, scorers: list[Scorer]) -> TaskHint | None:
    own = learner.task
    if task is not None and own is not None and (task == "regression") != (own == "regression"):
        raise ValueError(f"task is {task!r}, but {learner.label} is a model for {own}.")
    return task or own or task_hint(scorers)
