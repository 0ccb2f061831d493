"""Read `evaluate`'s keywords, and refuse bad input. Everything here runs before the first fit."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from cvkernel.contract.fold import EarlyStopping
from cvkernel.contract.job import Final, Job, Stopping, per_row_params
from cvkernel.contract.learner import Learner
from cvkernel.contract.seed_average import seed_average
from cvkernel.data import containers
from cvkernel.data.columns import as_weights, require_length, require_rows
from cvkernel.data.options import as_rng, require_choice, require_count
from cvkernel.data.predictions import Output
from cvkernel.data.rows import count_rows, require_same_order, sliceable
from cvkernel.data.schema import conform, schema_of, with_text
from cvkernel.data.targets import Target, TaskHint, encode_target, predicts_classes, with_positive
from cvkernel.engine.backends.allocation import read_budget
from cvkernel.engine.extra_rows import with_extra_rows
from cvkernel.engine.prepare import Run, make_learners, prepare
from cvkernel.engine.runner import Runner
from cvkernel.folds.make import read_groups
from cvkernel.folds.queries import with_queries
from cvkernel.folds.resolve import plan_for, with_groups
from cvkernel.kernels.jit import Array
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
_MOST_SEEDS = 1000
_MOST_FOLDS_READ = 10
"""Enough to tell how often a category is new to a fold's model."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The keywords of `evaluate`, which documents them."""

    cv: Any
    scoring: Any
    groups: Any
    sample_weight: Any
    fit_weight: Any
    extra_rows: Any
    X_test: Any
    task: TaskHint | None
    pos_label: Any
    train_score: bool
    fit_params: Mapping[str, Any] | None
    early_stopping: Stopping
    final: Final | None
    seed: Any
    n_seeds: int
    n_jobs: int | str
    executor: Any
    share_work: bool
    keep_models: bool
    checkpoint: Any
    progress: bool | str

    def __post_init__(self) -> None:
        require_choice(self.final, "final", (*get_args(Final), None))
        if require_count(self.n_seeds, "n_seeds", 1) > _MOST_SEEDS:
            raise ValueError(f"n_seeds is {self.n_seeds:,}, and the limit is {_MOST_SEEDS:,}.")
        stopping = self.early_stopping
        if not isinstance(stopping, EarlyStopping) and stopping not in ("auto", "scored_fold"):
            raise ValueError(
                'early_stopping must be "auto", an EarlyStopping or "scored_fold". Whether a '
                "model stops early at all is set on the model."
            )
        if "sample_weight" in (self.fit_params or ()):
            raise ValueError(
                "Pass sample_weight= for the fits and the scores, or fit_weight= for the fits "
                "alone, but not in fit_params."
            )

    def runner(self, job: Job, n_candidates: int) -> Runner:
        """Open a runner for the job."""
        return Runner(
            job,
            n_candidates,
            read_budget(self.n_jobs, self.executor),
            executor=self.executor,
            share_work=self.share_work,
            checkpoint=self.checkpoint,
            progress=self.progress,
        )


def read_run(
    base: Learner,
    X: Any,
    y: Any,
    options: Options,
    candidates: Sequence[Mapping[str, Any]] | None = None,
) -> Run:
    """Refuse bad input with its cause, and encode the rest once for all candidates."""
    seed, groups, params = options.seed, options.groups, dict(options.fit_params or {})
    rng = as_rng(seed)
    seed = int(seed if isinstance(seed, numbers.Integral) else rng.randint(2**31))
    n_rows = count_rows(X)
    require_rows(n_rows, "X")
    beside = {"y": y, "groups": groups, "sample_weight": options.sample_weight}
    beside["fit_weight"] = options.fit_weight
    beside |= {name: params[name] for name in per_row_params(params, n_rows)}
    index = shared_index(containers.row_index(X), X, beside, n_rows)

    base = seed_average(base, options.n_seeds)
    first = (base.with_params(candidates[0]) if candidates else base).given(params)
    hint = options.task or first.task
    scorers = [] if options.scoring is None else read_scoring(options.scoring, hint, y)
    target = encode_target(y, _task_hint(first, options.task, scorers))
    _require_own_labels(first, target)
    if options.n_seeds > 1:
        _require_an_average(first, target, scorers)
    if options.pos_label is not None:
        target = with_positive(target, options.pos_label)
    weights = as_weights(options.sample_weight, n_rows, "X")
    X, schema = sliceable(X), schema_of(X)
    if first.pairwise:  # a distance that isn't stored is not zero
        schema = replace(schema, is_sparse=None)
    members = None if groups is None else read_groups(groups, n_rows)
    plan = plan_for(options.cv, X, y, groups, target, members, seed)
    fit_weights = _fit_weights(weights, options.fit_weight, n_rows)
    target = with_queries(target, plan, members, weights, fit_weights)
    plan = with_groups(plan, members)
    if schema.columns is not None and "text" in schema.kinds:
        some = map(plan.layout.split, range(0, len(plan), len(plan) // _MOST_FOLDS_READ + 1))
        schema = with_text(schema, X, first.read_text(X, params), some)
    job = Job(
        X,
        target,
        plan,
        _NEEDS,
        y=sliceable(y),
        weights=fit_weights,
        score_weights=weights,
        score_params={} if weights is None else {"sample_weight": weights.copy()},
        params=params,
        X_test=None if options.X_test is None else conform(options.X_test, schema, "X_test"),
        stopping=options.early_stopping,
        final=options.final or ("refit" if plan.is_forward else "average"),
        seed=seed,
        keep_models=options.keep_models,
        keeps_window=True,
    )
    _require_one_predictor(first, job)
    learners = make_learners(job, base, candidates)
    kinds = {learner.outputs for learner in learners}
    scorers = scorers or default_scorers(target.task, frozenset.intersection(*kinds))
    for outputs in kinds:
        check_scorers(scorers, target, outputs, weights is not None, index)
    rehearse(scorers, target, weights)
    index = None if index is None else index.copy(deep=True)
    scored_rows = ScoredRows(plan, target, job.score_params.get("sample_weight"), index)
    if options.train_score:
        job = replace(job, train_scorers=tuple(scorers))
    if options.extra_rows is not None:
        if first.pairwise:
            raise ValueError("A precomputed kernel has no columns for extra_rows.")
        job = with_extra_rows(job, options.extra_rows, schema)
    return prepare(job, learners, scorers, scored_rows, schema)


def _fit_weights(weights: Array | None, fit_weight: Any, n_rows: int) -> Array | None:
    own = as_weights(fit_weight, n_rows, "X", "fit_weight")
    if weights is None or own is None:
        return weights if own is None else own
    return as_weights(weights * own, n_rows, "X", "sample_weight times fit_weight")


def shared_index(index: Any, X: Any, beside: dict[str, Any], n_rows: int) -> Any:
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
    if learner.task_is_guessed:
        return task or task_hint(scorers) or own
    if task is None:
        by_metrics = task_hint(scorers)
        return "ranking" if (own, by_metrics) == ("regression", "ranking") else own or by_metrics
    if own is not None and (
        predicts_classes(task) != predicts_classes(own) or (task, own) == ("regression", "ranking")
    ):
        raise ValueError(f"task is {task!r}, but {learner.label} is a model for {own}.")
    return task


def _require_own_labels(learner: Learner, target: Target) -> None:
    if learner.fixed_labels is None or target.task == "custom":
        return
    if target.classes is None or tuple(target.classes.tolist()) != learner.fixed_labels:
        raise ValueError(
            f"{learner.name} predicts the labels {list(learner.fixed_labels)}, which are not those "
            'of y. Pass task="custom" with a metric of your own, or give y those labels.'
        )


def _require_an_average(learner: Learner, target: Target, scorers: list[Scorer]) -> None:
    if any(scorer.model_scorer for scorer in scorers):
        raise ValueError(
            "With n_seeds a fold has several models, so a scorer can't take the model. Pass a "
            "metric's name, a Metric or a scorer from make_scorer."
        )
    if target.task == "custom" and learner.fixed_labels:
        raise ValueError(
            f"{learner.name} predicts labels, which a custom task's seeds can't average."
        )


def _require_one_predictor(learner: Learner, job: Job) -> None:
    is_custom = job.target is not None and job.target.task == "custom"
    if is_custom and learner.fixed_labels and job.X_test is not None and job.final == "average":
        raise ValueError(
            f"{learner.name} predicts labels, which a custom task doesn't average over the fold "
            'models. Pass final="refit" or "last", to predict X_test with one model.'
        )
