"""Make a job from scikit-learn's arguments, with scikit-learn's meanings."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import sklearn
from sklearn.metrics import check_scoring

from cvkernel.contract.job import Job, per_row_params
from cvkernel.contract.learner import Learner
from cvkernel.data.columns import as_weights, require_length, require_rows
from cvkernel.data.rows import count_rows, sliceable
from cvkernel.data.targets import Target, encode_target
from cvkernel.engine.parallel.scheduler import Budget, read_budget
from cvkernel.engine.prepare import check_job
from cvkernel.engine.runner import Runner
from cvkernel.folds.kfold import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from cvkernel.folds.make import read_groups
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.resolve import given_plan, is_fold_count, with_groups
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import read_scoring, task_hint
from cvkernel.record.models import FoldModel
from cvkernel.sklearn_api.metadata import Metadata
from cvkernel.sklearn_api.scorers import guarded, read_scorers
from cvkernel_adapters.estimators import as_estimator
from cvkernel_adapters.scikit import SklearnAdapter


@dataclass(frozen=True, eq=False)
class Call:
    """A job with its candidates and scorers."""

    job: Job
    learners: dict[int, Learner]
    scorers: tuple[Scorer, ...] = ()

    def scored_by(
        self, scoring: Any, metadata: Metadata, error_score: Any, on_train: bool
    ) -> "Call":
        """Add the scorers, and ask the fits for what they need."""
        learners, params = list(self.learners.values()), dict(metadata.score)
        if metadata.is_routed and params:  # each scorer may want other metadata
            routing = check_scoring(learners[0].adapter.model, scoring)
            scorers = [guarded("score", partial(_with_routing, routing), error_score)]
        else:
            if params:
                params["sample_weight"] = as_weights(
                    params["sample_weight"], self.job.plan.n_rows, "X"
                )
            scorers = read_scorers(scoring, learners, self.job.target, bool(params), error_score)
        job = replace(
            self.job,
            needs=tuple(
                dict.fromkeys(scorer.needs for scorer in scorers if scorer.model_scorer is None)
            ),
            score_params=params,
            model_scorers=tuple(scorer for scorer in scorers if scorer.model_scorer),
            train_scorers=tuple(scorers) if on_train else (),
        )
        return Call(job, self.learners, tuple(scorers))

    def runner(self, n_jobs: int | None, verbose: int) -> Runner:
        """Check the job, and return its runner. One job means one fit at a time, unrestrained."""
        check_job(list(self.learners.values()), self.job)
        n_jobs = joblib.effective_n_jobs(None) if n_jobs is None else n_jobs
        budget = (
            Budget(read_budget("auto").cores, serial=True) if n_jobs == 1 else read_budget(n_jobs)
        )
        job = replace(self.job, one_at_a_time=budget.serial)
        return Runner(job, len(self.learners), budget, progress=bool(verbose))


def _with_routing(scorer: Callable[..., Any], *args: Any, **params: Any) -> Any:
    with sklearn.config_context(enable_metadata_routing=True):
        return scorer(*args, **params)


def make_call(
    learners: Sequence[Learner],
    X: Any,
    y: Any,
    cv: Any,
    metadata: Metadata,
    *,
    scoring: Any = None,
    keep_models: bool = False,
) -> Call:
    """Rows go by position, and scikit-learn's own estimators get `y` as it was given."""
    n_rows = count_rows(X)
    require_rows(n_rows, "X")
    if y is not None:
        require_length(count_rows(y, "y"), "y", n_rows, "X")
    X, y = sliceable(X, ["csr"]), sliceable(y, ["csr"])
    params, weights = dict(metadata.fit), None
    if not metadata.is_routed and params.get("sample_weight") is not None:
        with suppress(ValueError):  # the estimator may take weights that we don't
            weights = as_weights(params["sample_weight"], n_rows, "X")
            del params["sample_weight"]
    learners = [learner.given(params) for learner in learners]
    target = _target(learners[0], y, scoring)
    plan = _plan(cv, n_rows, X, y, target, metadata.split)
    groups = metadata.split.get("groups")
    if groups is not None and any(learner.stops_early for learner in learners):
        with suppress(ValueError):  # here the splitter decides whether groups matter
            plan = with_groups(plan, read_groups(groups, n_rows))
    job = Job(
        X,
        target,
        plan,
        needs=(),
        y=y,
        weights=weights,
        params=params,
        row_params=per_row_params(params, n_rows),
        keep_models=keep_models,
        view=partial(_as_estimator, None if target is None else target.classes),
    )
    return Call(job, dict(enumerate(learners)))


def _as_estimator(classes: Any, model: FoldModel) -> Any:
    return as_estimator(
        model.learner, model.fitted, None if classes is None else classes[model.seen]
    )


def _target(learner: Learner, y: Any, scoring: Any) -> Target | None:
    """Encode `y`. A scikit-learn estimator may take any `y` or none, and then scores itself."""
    task = learner.task
    if not isinstance(learner.adapter, SklearnAdapter):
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
