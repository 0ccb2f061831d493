"""`assess`: score a finished model on new labelled rows."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.analysis.notebook_text import number
from cvkernel.contract.job import Job
from cvkernel.data import containers
from cvkernel.data.columns import as_weights
from cvkernel.data.joining import append_rows
from cvkernel.data.rows import count_bytes, count_rows, sliceable, take_rows
from cvkernel.data.schema import conform, in_order, schema_of
from cvkernel.data.targets import Target
from cvkernel.engine.extra_rows import copied_rows, encode_like
from cvkernel.engine.options import shared_index
from cvkernel.folds.layouts import Blocks
from cvkernel.folds.make import read_groups
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.queries import with_queries
from cvkernel.kernels.jit import frozen
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import check_scorers, default_scorers, read_scoring
from cvkernel.record.origin import stamp
from cvkernel.record.run import Record, Training
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.results.export import ExportedModel
from cvkernel.results.result import CVResult

_COMPARED_BYTES = 1 << 26


def assess(
    predictor: CVResult | ExportedModel,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> CVResult:
    """Score a finished model on new labelled rows, with its calibration and threshold.

    Nothing is fitted. The result has one fold, and its intervals and `compare` use the bootstrap.

    Parameters
    ----------
    predictor
        A result or an export. A result that still has its training rows refuses copies of them.
    X, y
        The new rows, with the training columns, and their targets.
    scoring
        As for `evaluate`. By default, a result's own metrics, or else the task's.
    groups, sample_weight
        As for `evaluate`. The bootstrap draws whole groups.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> result = cvk.evaluate(DummyRegressor(), [[0]] * 10, [2, 3] * 5).refit()
    >>> cvk.assess(result.export(), [[0]] * 2, [3, 4], scoring="mae").pooled.to_dict()
    {'mae': 1.0}
    """
    if not isinstance(predictor, CVResult | ExportedModel):
        raise TypeError("predictor must be a CVResult or its export. A search's is its .best.")
    source = predictor.record if isinstance(predictor, CVResult) else predictor._record
    if (model := source.predictor) is None:
        raise ValueError(f"This result has no models to assess: {source.no_models}.")
    scored_rows = _read_rows(source.scored_rows.target, X, y, groups, sample_weight)
    target, scorers = scored_rows.target, _scorers(source, scoring)
    settled = replace(target, pos_code=source.settled_target.pos_code)
    is_weighted = scored_rows.weights is not None
    check_scorers(scorers, settled, source.stored.arrays, is_weighted, scored_rows.index)
    stored, X = model.predict(X, target), sliceable(X)
    jobs = [recipe.job for recipe in model.recipes() if recipe is not None]
    notes = ["The intervals are from a bootstrap of these rows, and the constant is their own."]
    if not (jobs and _check_rows_are_new(max(jobs, key=lambda job: count_bytes(job.X)), X, target)):
        notes.append("The training rows are not at hand, so nothing checks that these are new.")
    if groups is None and (source.plan.groups is not None or source.plan.has_dependent_rows):
        notes.append(
            "The intervals take the rows as independent, which the run didn't. Pass groups."
        )
    if source.threshold is not None:
        notes.append(f"Threshold: {number(source.threshold)}, as the model has it.")
    origin, model = source.training.origin, model.without_recipes()
    kept = {key: origin[key] for key in ("params", "calibration", "versions") if key in origin}
    record = Record(
        scored_rows,
        stored,
        scorers,
        Training(source.training.model, notes=notes, origin=stamp() | kept),
        predictor=model,
        fold_predictors=(model,),
        X=X.copy(deep=False) if containers.is_pandas(X) else X,
        threshold=source.threshold,
    )
    return CVResult(record)


def _read_rows(known: Target, X: Any, y: Any, groups: Any, sample_weight: Any) -> ScoredRows:
    """Make a plan whose one fold scores every row, and encode `y` as the run's was."""
    if not (n_rows := count_rows(X)):
        raise ValueError("X has no rows.")
    if y is None:
        raise ValueError("y is None, but scoring needs a target for each row.")
    beside = {"y": y, "groups": groups, "sample_weight": sample_weight}
    index = shared_index(containers.row_index(X), X, beside, n_rows)
    if containers.is_table(y) and known.names is not None and len(known.names) > 1:
        y = in_order(y, known.names, "y")
    truth = frozen(encode_like(y, known, "y").copy())
    members = None if groups is None else read_groups(groups, n_rows)
    plan = FoldPlan(Blocks(np.array([0, n_rows], np.int64)), "new rows, none trained on", members)
    weights = as_weights(sample_weight, n_rows, "X")
    target = with_queries(replace(known, truth=truth), plan, members, weights)
    index = None if index is None else index.copy(deep=True)
    return ScoredRows(plan, target, None if weights is None else weights.copy(), index)


def _scorers(source: Record, scoring: Any) -> tuple[Scorer, ...]:
    task = source.scored_rows.target.task
    if scoring is None:
        own = tuple(s for s in source.scorers if s.by_segment is not None and not s.columns)
        return own or tuple(default_scorers(task, source.stored.arrays))
    scorers = read_scoring(scoring, task)
    if any(scorer.model_scorer for scorer in scorers):
        raise ValueError("A scorer that takes the model can't be resampled. Use a Metric.")
    return tuple(scorers)


def _check_rows_are_new(job: Job, X: Any, target: Target) -> bool:
    """Refuse copies of the training rows, and tell whether the two could be compared."""
    assert job.target is not None
    rows = np.arange(0, job.plan.n_rows, count_bytes(job.X) // _COMPARED_BYTES + 1)
    old, truth, copies = take_rows(job.X, rows), job.target.truth[rows], None
    with suppress(TypeError, ValueError):  # rows that don't go in one container
        both = append_rows(old, conform(X, schema_of(old), "X"))
        copies = copied_rows(both, np.concatenate([truth, target.truth]), len(truth))
    if copies is not None and len(copies):
        raise ValueError(
            f"X repeats {len(copies):,} of the evaluated rows with their targets, first at row "
            f"{copies[0]}, so the scores would be optimistic. Pass only new rows."
        )
    return copies is not None
