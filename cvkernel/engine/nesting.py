"""Make the inner fits of all of a job's folds as one job, so that no fit is made twice.

The fit without folds i and j is an inner fit of both. Each is then given only the predictions for
its own training rows, so nothing that it learns from has seen the targets that it scores.
"""

import hashlib
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.engine.fitting import Fit
from cvkernel.engine.options import Options
from cvkernel.folds.nesting import INNER_FOLDS
from cvkernel.kernels.jit import Array

Splits = Mapping[tuple[int, int], tuple[Array, Array]]
"""By outer and inner fold, the row numbers to train on and to predict. Extra rows are not named."""
_MOST_BYTES = 1 << 30
"""A grid's shared predictions are all held at once."""


def inner_splits(job: Job) -> Splits:
    """Return the inner folds of each of a job's folds."""
    splits: dict[tuple[int, int], tuple[Array, Array]] = {}
    bare = replace(job, X=None, params={})
    for outer, (train, _) in enumerate(job.plan):
        rows = train[train < job.plan.n_rows - job.n_extra]
        plan = bare.training(outer, rows, 1, threading.Event()).inner_folds()
        splits |= {(outer, inner): (rows[a], rows[b]) for inner, (a, b) in enumerate(plan)}
    return splits


def inner_fits(
    job: Job, learners: Sequence[Learner], splits: Splits, options: Options
) -> Generator[tuple[int, Fit], None, None]:
    """Yield each outer fold with each learner's fit on each of its inner folds, in any order."""
    by_rows: dict[bytes, list[tuple[int, int]]] = {}
    for place, (train, _) in splits.items():
        by_rows.setdefault(hashlib.sha256(train.data).digest(), []).append(place)
    served, n_rows = list(by_rows.values()), job.plan.n_rows
    extra = np.arange(n_rows - job.n_extra, n_rows)
    trains = [np.concatenate([splits[places[0]][0], extra]) for places in served]
    valids = [np.unique(np.concatenate([splits[p][1] for p in places])) for places in served]
    job = replace(job, keep_models=False, model_scorers=(), train_scorers=(), fallback_scorers=())
    job = job.nested(trains, valids, [places[0][0] for places in served])
    runner = options.runner(job, len(learners))
    with closing(runner), closing(runner.fits(dict(enumerate(learners)), job.folds)) as fits:
        for fit in fits:
            places = served[fit.fold]
            for outer, inner in places:
                rows = valids[fit.fold].searchsorted(splits[outer, inner][1])
                valid, seconds = fit.valid and fit.valid.rows(rows), fit.fit_time / len(places)
                yield outer, replace(fit, fold=inner, valid=valid, fit_time=seconds)


def with_grid_fits(job: Job, learner: Learner, options: Options) -> Job:
    """Return the job with the inner fits of a learner that searches a grid, if folds share any."""
    repeats, grid_of = job.plan.partitions, getattr(learner.adapter, "__inner_grid__", None)
    if not (grid_of and repeats) or any(len(r.folds) > INNER_FOLDS + 1 for r in repeats):
        return job
    candidates, stopping = grid_of(job.params)
    assert job.target is not None
    classes = job.target.classes
    width = job.target.truth[:1].size if classes is None else len(classes)
    if not 0 < len(candidates) * len(job.plan) * job.plan.n_rows * width * 8 < _MOST_BYTES:
        return job
    # A fold that lacks a class numbers the others differently, and fits for itself.
    seen = {fold: job.seen(train) for fold, (train, _) in enumerate(job.plan)}
    found: dict[int, dict[tuple[int, int], Fit]] = {
        fold: {} for fold, own in seen.items() if own is None or len(own) == width
    }
    inner_job = replace(job, stopping=stopping)
    for outer, fit in inner_fits(inner_job, candidates, inner_splits(job), options):
        if outer in found and fit.error is None:  # the fold's own search meets a failure again
            found[outer][fit.candidate, fit.fold] = fit
    return replace(job, inner_fits=found)
