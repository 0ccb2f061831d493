"""Make a run of checked inputs. `evaluate`, `search` and scikit-learn's names all come this way."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvkernel.contract.fold import NO_TIMES
from cvkernel.contract.job import Job, per_row_params
from cvkernel.contract.learner import Learner
from cvkernel.data.schema import Schema, respelt
from cvkernel.engine.backends.memory import require_room
from cvkernel.metrics.scorer import Scorer
from cvkernel.record.scored_rows import ScoredRows


@dataclass(frozen=True, eq=False)
class Run:
    """A job and its candidates, with what stays in the caller's process to score their fits.

    `scored_rows` is None if the job has no target. `notes` has each learner's remarks on the data.
    """

    job: Job
    learners: dict[int, Learner]
    scorers: tuple[Scorer, ...]
    scored_rows: ScoredRows | None
    schema: Schema
    notes: Mapping[Learner, list[str]]


def make_learners(
    job: Job, base: Learner, candidates: Sequence[Mapping[str, Any]] | None
) -> list[Learner]:
    """Return a learner per candidate, or `base` alone. A job past the limits is refused first."""
    require_room(job, 1 if candidates is None else len(candidates))
    learners = [base] if candidates is None else map(base.with_params, candidates)
    return [learner.given(job.params) for learner in learners]


def prepare(
    job: Job,
    learners: Collection[Learner],
    scorers: Sequence[Scorer],
    scored_rows: ScoredRows | None = None,
    schema: Schema | None = None,
) -> Run:
    """Ask the fits for what the scorers need, and let each learner refuse what it can't fit."""
    job = replace(
        job,
        needs=job.needs or tuple(dict.fromkeys(s.needs for s in scorers if not s.model_scorer)),
        row_params=per_row_params(job.params, job.plan.n_rows),
        model_scorers=tuple(scorer for scorer in scorers if scorer.model_scorer),
    )
    require_room(job, len(learners))
    shared = respelt(job.X, job.X_test, schema) if schema and job.X_test is not None else []
    notes = {learner: check_learner(job, learner) + shared for learner in learners}
    return Run(job, dict(enumerate(learners)), (*scorers,), scored_rows, schema or Schema(), notes)


def check_learner(job: Job, learner: Learner) -> list[str]:
    """Refuse a job that the learner can't fit, and return its notes on one that it can."""
    if learner.pairwise and np.shape(job.X) != (job.plan.n_rows,) * 2:
        raise ValueError(f"A precomputed kernel must be square, but X is {np.shape(job.X)}.")
    if learner.stops_early and job.stopping != "scored_fold" and job.outer_plan.lacks_times:
        raise ValueError(NO_TIMES)
    task = None if job.target is None else job.target.task
    notes = learner.check(job.X, task, job.weights is not None, job.params)
    if job.X_test is not None:
        learner.check_new_rows(job.X_test)
    return notes
