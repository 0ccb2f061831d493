"""`permutation_test_score`."""

import math
import numbers
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from sklearn import model_selection

from cvkernel.contract.job import Job
from cvkernel.data import containers
from cvkernel.data.custom import are_same, as_entries, as_records
from cvkernel.data.options import Seed, as_rng, require_choice, require_count
from cvkernel.data.predictions import Predictions
from cvkernel.data.rows import count_rows, sliceable, take_rows
from cvkernel.engine.prepare import Run
from cvkernel.engine.progress import Progress
from cvkernel.folds.make import read_groups
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.resolve import is_fold_count
from cvkernel.folds.splitters.kfold import KFold
from cvkernel.kernels.folds.shuffle import permute as permuted_rows
from cvkernel.kernels.folds.shuffle import shuffle_segments
from cvkernel.kernels.folds.split import rows_by_id
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored
from cvkernel.sklearn_api.call import as_learner, make_job, open_runner, scored_run
from cvkernel.sklearn_api.metadata import function_metadata
from cvkernel.sklearn_api.scorers import require_one_metric
from cvkernel.sklearn_api.scores import only_score, score_run
from cvkernel_adapters.shortcuts.linear.outputs import fits_outputs_apart

_MOST_OUTPUTS = 64
"""The cross-products of the outputs are made too, and cost more than they save beyond this."""
_MOST_VALUES = 1 << 23


def permutation_test_score(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
    permute: Literal["rows", "groups"] = "rows",
) -> tuple[float, Array, float]:
    """Test a score against those for shuffled targets, with scikit-learn's arguments and shuffles.

    Returns the mean score over the folds, the same for each shuffle, and the p-value. Targets are
    shuffled within any `groups`, which also go to a splitter. If each group has one target, as a
    patient has one diagnosis, `permute="groups"` shuffles those among the groups.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> score, by_chance, p = cvk.permutation_test_score(Ridge(), X, y, n_permutations=99)
    >>> round(score, 2), p
    (0.41, 0.01)
    """
    require_one_metric(scoring, "permutation_test_score")
    count, rng = (
        require_count(n_permutations, "n_permutations", 1),
        as_rng(random_state, "random_state"),
    )
    require_choice(permute, "permute", ("rows", "groups"))
    if y is None:
        raise ValueError("permutation_test_score needs y, since that is what it shuffles.")
    metadata = function_metadata("permutation_test_score", estimator, cv, groups, params, scoring)
    if permute == "rows" and groups is not None and (cv is None or is_fold_count(cv)):
        metadata = replace(metadata, split={})  # here they say which targets are exchangeable
    learner = as_learner(estimator)
    X, y = sliceable(X, ["csr"]), sliceable(y, ["csr"])
    shuffle = _shuffler(y, groups, rng, whole=permute == "groups")

    job, learners = make_job(learner, X, y, cv, metadata, scoring)
    keeps_folds = _keeps_folds(cv, job)

    def shuffled_job() -> Job:
        order = shuffle()
        if not keeps_folds:
            return make_job(learner, X, take_rows(y, order), cv, metadata, scoring)[0]
        target = job.target and replace(job.target, truth=job.target.truth[order])
        return replace(job, y=take_rows(y, order), target=target)

    prepare = partial(
        scored_run,
        learners=learners,
        scoring=scoring,
        metadata=metadata,
        error_score="raise",
        on_train=False,
    )
    first, scores = prepare(job), list[float]()
    first.scorers[0].require_direction("A permutation test")
    jobs = chain([job], (shuffled_job() for _ in range(count)))
    size = _outputs_per_fit(first, count + 1)
    with closing(Progress(bool(verbose), (count + 1) * len(job.plan))) as progress:
        while batch := list(islice(jobs, size)):
            found = _score_together(first, batch, n_jobs)
            for position, each in enumerate(batch):
                if found is None:
                    scores.append(_score(prepare(each), n_jobs))
                elif scores and np.array_equal(_truth(each), _truth(job)):
                    scores.append(scores[0])  # a tie, which rounding must not break
                else:
                    scores.append(found[position])
                progress.advance(len(job.plan))
    score, by_chance = scores[0], np.array(scores[1:])
    as_good = by_chance >= score if first.scorers[0].greater_is_better else by_chance <= score
    return score, by_chance, float((np.count_nonzero(as_good) + 1) / (count + 1))


def _keeps_folds(cv: Any, job: Job) -> bool:
    """Tell whether `cv` is sure to give the same folds again, whatever the targets."""
    if cv is None or is_fold_count(cv):
        return job.target is None or job.target.classes is None
    if type(cv) in (KFold, model_selection.KFold):
        return not cv.shuffle or isinstance(cv.random_state, numbers.Integral)
    return isinstance(cv, FoldPlan) or not hasattr(cv, "split")


def _shuffler(
    y: Any, groups: Any, rng: np.random.RandomState, *, whole: bool
) -> Callable[[], Array]:
    """Return a function that draws whose target each row gets: its own group's, unless `whole`."""
    n_rows = count_rows(y, "y")
    if groups is None and whole:
        raise ValueError('permute="groups" needs groups.')
    members = read_groups(np.zeros(n_rows, int) if groups is None else groups, n_rows)
    rows, bounds = rows_by_id(members.codes, len(members.classes))
    first, cells = rows[bounds[:-1]], y.toarray() if containers.is_sparse(y) else y
    cells = as_records(cells) if containers.is_table(cells) else as_entries(cells)
    if are_same(cells, cells[np.zeros(n_rows, int)]):
        raise ValueError("All rows have the same target, so no shuffle can move one.")
    if are_same(cells, cells[first[members.codes]]) != whole:
        raise ValueError(
            'permute="groups" needs one target per group, but y differs within a group.'
            if whole
            else "Each group has one target, so no shuffle within the groups can move one. Pass "
            'permute="groups" to shuffle the targets among whole groups.'
        )
    if whole:
        return lambda: first[permuted_rows(len(first), rng)][members.codes]
    if groups is None:
        return partial(permuted_rows, n_rows, rng)

    def shuffle() -> Array:
        shuffled, order = rows.astype(np.int32), np.empty(n_rows, np.intp)
        shuffle_segments(shuffled, bounds, rng)
        order[rows] = shuffled
        return order

    return shuffle


def _score(run: Run, n_jobs: int | None) -> float:
    with closing(open_runner(run, n_jobs, 0)) as runner:
        return float(only_score(score_run(run, runner, "raise")[0].valid).mean())


def _truth(job: Job) -> Array:
    assert job.target is not None
    return job.target.truth


def _outputs_per_fit(run: Run, n_targets: int) -> int:
    """Count the targets that can be outputs of one fit. All batches get about as many."""
    job = run.job
    if job.target is None or job.target.truth.ndim > 1 or job.params or job.model_scorers:
        return 1
    if job.score_params or not fits_outputs_apart(run.learners[0]):
        return 1
    most = min(_MOST_OUTPUTS, max(_MOST_VALUES // job.plan.n_rows, 1))
    return math.ceil(n_targets / math.ceil(n_targets / most))


def _score_together(run: Run, jobs: Sequence[Job], n_jobs: int | None) -> list[float] | None:
    """Fit the jobs' targets as the outputs of one model, unless their folds differ."""
    target, scored_rows, [scorer] = run.job.target, run.scored_rows, run.scorers
    if len(jobs) == 1 or any(job.plan != run.job.plan for job in jobs):
        return None
    assert target is not None and scored_rows is not None
    truths = np.stack([_truth(job) for job in jobs])
    outputs = np.ascontiguousarray(truths.T)
    wide = replace(run.job, target=replace(target, truth=outputs), y=outputs, fallback_scorers=())
    values: list[Any] = [None] * len(wide.plan)
    with (
        closing(open_runner(replace(run, job=wide), n_jobs, 0)) as runner,
        closing(runner.fits(run.learners, range(len(values)))) as fits,
    ):
        for fit in fits:
            if fit.valid is None:  # the fits of one output each will say what is wrong
                return None
            values[fit.fold] = fit.valid.arrays["values"].T
    rows, bounds = scored_rows.order
    # Each output's folds are further segments, so that one call scores them all.
    scored = Scored(
        replace(target, truth=truths.take(rows, axis=1).ravel()),
        None,
        Predictions(values=np.concatenate(values, axis=1).ravel()),
        np.append(0, np.tile(np.diff(bounds), len(jobs)).cumsum()),
        lenient=True,
        rows=np.tile(rows, len(jobs)),
    )
    return list(scorer(scored).reshape(len(jobs), -1).mean(axis=1).tolist())
