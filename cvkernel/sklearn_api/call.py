"""Make a run from scikit-learn's arguments, with scikit-learn's meanings."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import joblib
import sklearn
from sklearn.metrics import check_scoring

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.data.columns import as_weights, require_length, require_rows
from cvkernel.data.rows import count_rows, sliceable
from cvkernel.data.targets import Target, encode_target
from cvkernel.engine.backends.allocation import Budget, read_budget
from cvkernel.engine.prepare import Run, make_learners, prepare
from cvkernel.engine.runner import Runner
from cvkernel.folds.make import read_groups
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.resolve import given_plan, is_fold_count, with_groups
from cvkernel.folds.splitters.kfold import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import read_scoring, task_hint
from cvkernel.record.models import FoldModel
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.sklearn_api.metadata import Metadata
from cvkernel.sklearn_api.scorers import guarded, is_estimator, read_scorers
from cvkernel_adapters.scikit.base import adapt_as, as_estimator
from cvkernel_adapters.scikit.conventions import SCIKIT_LEARN


def as_learner(estimator: Any) -> Learner:
    """Return the learner that runs an estimator as scikit-learn would."""
    return adapt_as(estimator, SCIKIT_LEARN)


def make_job(
    base: Learner,
    X: Any,
    y: Any,
    cv: Any,
    metadata: Metadata,
    scoring: Any = None,
    candidates: Sequence[Mapping[str, Any]] | None = None,
) -> tuple[Job, list[Learner]]:
    """Rows go by position, and an estimator may take any `y` or weights that it likes."""
    n_rows = count_rows(X)
    require_rows(n_rows, "X")
    if y is not None:
        require_length(count_rows(y, "y"), "y", n_rows, "X")
    X, y = sliceable(X, ["csr"]), sliceable(y, ["csr"])
    params, weights = dict(metadata.fit), None
    if not metadata.is_routed and params.get("sample_weight") is not None:
        with suppress(ValueError):
            weights = as_weights(params["sample_weight"], n_rows, "X")
            del params["sample_weight"]
    target = _target(base.with_params(candidates[0]) if candidates else base, y, scoring)
    plan = _plan(cv, n_rows, X, y, target, metadata.split)
    view = partial(_as_estimator, None if target is None else target.classes)
    job = Job(X, target, plan, y=y, weights=weights, params=params, keep_models=False, view=view)
    job = replace(job, score_weights=weights)  # as in scikit-learn's nested searches
    learners, groups = make_learners(job, base, candidates), metadata.split.get("groups")
    if groups is not None and any(learner.stops_early for learner in learners):
        with suppress(ValueError):  # here the splitter decides whether groups matter
            job = replace(job, plan=with_groups(plan, read_groups(groups, n_rows)))
    return job, learners


def scored_run(
    job: Job,
    learners: list[Learner],
    scoring: Any,
    metadata: Metadata,
    error_score: Any,
    on_train: bool,
) -> Run:
    """Read the scorers, and prepare the run."""
    params, fallbacks = dict(metadata.score), list[Scorer]()
    if metadata.is_routed and params:  # each scorer may want other metadata
        routing = check_scoring(learners[0].adapter.model, scoring)
        scorers = [guarded("score", partial(_with_routing, routing), error_score)]
    else:
        if params:
            params["sample_weight"] = as_weights(params["sample_weight"], job.plan.n_rows, "X")
        scorers, fallbacks = read_scorers(scoring, learners, job.target, bool(params), error_score)
    job = replace(
        job,
        score_params=params,
        fallback_scorers=tuple(fallbacks),
        train_scorers=tuple(scorers) if on_train else (),
    )
    if job.target is None:
        return prepare(job, learners, scorers)
    scored_rows = ScoredRows(job.plan, job.target, params.get("sample_weight"), lenient=True)
    return prepare(job, learners, scorers, scored_rows)


def open_runner(run: Run, n_jobs: int | None, verbose: int) -> Runner:
    """Return the run's runner. One job means one fit at a time, unrestrained."""
    n_jobs = joblib.effective_n_jobs(None) if n_jobs is None else n_jobs
    budget = Budget(read_budget("auto").cores, 1) if n_jobs == 1 else read_budget(n_jobs)
    job = replace(run.job, one_at_a_time=budget.serial)
    return Runner(job, len(run.learners), budget, progress=bool(verbose))


def _with_routing(scorer: Callable[..., Any], *args: Any, **params: Any) -> Any:
    with sklearn.config_context(enable_metadata_routing=True):
        return scorer(*args, **params)


def _as_estimator(classes: Any, model: FoldModel) -> Any:
    return as_estimator(
        model.learner, model.fitted, None if classes is None else classes[model.seen]
    )


def _target(learner: Learner, y: Any, scoring: Any) -> Target | None:
    """Encode `y`. A scikit-learn estimator may take any `y` or none, and then scores itself."""
    task = learner.task
    while learner.first is not None:  # the model that ends a pipeline may be an adapter
        learner = learner.first.rest
    if not is_estimator(learner):
        return encode_target(y, task or task_hint([] if scoring is None else read_scoring(scoring)))
    if task is not None and y is not None:
        with suppress(ValueError, TypeError):
            return encode_target(y, task)
    return None


def _plan(
    cv: Any, n_rows: int, X: Any, y: Any, target: Target | None, split: dict[str, Any]
) -> FoldPlan:
    if cv is None or is_fold_count(cv):
        labels = None if target is None else target.labels
        plain, stratified = (
            (KFold, StratifiedKFold)
            if split.get("groups") is None
            else (GroupKFold, StratifiedGroupKFold)
        )
        splitter = (plain if labels is None else stratified)(5 if cv is None else cv)
        return splitter.plan(X, labels, split.get("groups"))
    return given_plan(cv, n_rows, X, y, allow_overlap=True, **split)
