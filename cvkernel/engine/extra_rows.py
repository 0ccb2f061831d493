"""Add rows that each fit trains on, and that are never scored or stopped on."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.contract.job import Job, per_row_params
from cvkernel.data import containers
from cvkernel.data.columns import as_indicator, as_numbers, as_weights, require_finite
from cvkernel.data.joining import append_rows
from cvkernel.data.labels import Labels, code_dtype, encode_classes, is_numeric, positions_in
from cvkernel.data.rows import count_rows, require_same_order
from cvkernel.data.schema import Schema, conform, schema_of
from cvkernel.data.targets import Target, encode_target
from cvkernel.folds.layouts import ById, Layout, Pairs, Partition, join_rows
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.stats.audit.features import identical_rows, readable

_FEW_COPIES = 10
_X, _Y, _WEIGHTS = "extra_rows[0]", "extra_rows[1]", "extra_rows[2]"


def with_extra_rows(job: Job, extra_rows: Any, schema: Schema) -> Job:
    """Return the job with `(X, y)` or `(X, y, weights)` after its own rows."""
    if not isinstance(extra_rows, tuple | list) or len(extra_rows) not in (2, 3):
        raise TypeError("extra_rows must be (X, y), or (X, y, weights).")
    if names := per_row_params(job.params, job.plan.n_rows):
        raise ValueError(f"The fit parameter {min(names)} has no entries for extra_rows.")
    assert job.target is not None
    if job.target.task == "ranking":
        raise ValueError(
            "extra_rows have no queries to be ranked in. Add them to X, y and groups, with the "
            "fold id -1 in FoldPlan.from_ids."
        )
    if job.plan.has_dependent_rows:
        raise ValueError(
            "These folds keep rows apart in time or space, and nothing says when or where "
            "extra_rows lie, so they could leak. Add them to X and y, and make the folds from all "
            "the rows. fit_weight can weigh them."
        )
    X, y, weights = (*extra_rows, None)[:3]
    count = count_rows(X, _X)
    if count_rows(y, _Y) != count:
        raise ValueError(f"{_X} has {count:,} rows but {_Y} has {count_rows(y):,}.")
    if count == 0:
        return job
    for name, other in ((_Y, y), (_WEIGHTS, weights)):
        require_same_order(containers.row_index(X), other, name, _X)
    if isinstance(weights, numbers.Real):
        weights = np.full(count, weights)
    if containers.is_table(y) and len(job.target.names or ()) > 1:
        y = conform(y, schema_of(job.y), _Y)
    more = encode_like(y, job.target, _Y)
    truth = np.concatenate([job.target.truth, more])
    if more.ndim == 1 and job.target.task != "custom":
        y = job.target.decode(more)  # so that True and 1, for one, don't become two kinds of label
    sides = [(job.weights, job.plan.n_rows), (as_weights(weights, count, _X, _WEIGHTS), count)]
    X, y = (
        append_rows(job.X, conform(X, replace(schema, categories={}, formats={}), _X)),
        append_rows(job.y, y),
    )
    if containers.is_pandas(X) and containers.is_pandas(y) and job.X.index.equals(job.y.index):
        y = y.set_axis(X.index)  # a step may align the two by label
    if (copies := copied_rows(X, truth, job.plan.n_rows)) is not None and len(copies):
        raise ValueError(
            f"extra_rows repeat {len(copies):,} rows of X with their targets, first at row "
            f"{copies[0]}, so those would be scored by a model that has trained on them. Leave "
            "them out."
        )
    return replace(
        job,
        X=X,
        y=y,
        target=replace(job.target, truth=truth),
        weights=None
        if job.weights is None and weights is None
        else np.concatenate([np.ones(size) if side is None else side for side, size in sides]),
        score_weights=None if job.score_weights is None else np.pad(job.score_weights, (0, count)),
        plan=_extended(job.plan, count),
        n_extra=count,
    )


def copied_rows(X: Any, truth: Array, n_rows: int) -> Array | None:
    """Find the later rows that repeat one of the first `n_rows`, unless chance would give as many.

    None means that such rows can't be compared.
    """
    if containers.is_dataset(X) or truth.dtype.kind not in "biuf":
        return None
    kinds = identical_rows(readable({"X": X, "y": truth}))[0].astype(np.int64)
    counts = np.bincount(kinds[:n_rows], minlength=len(kinds))
    later, firsts = np.unique(kinds[n_rows:], return_index=True)
    copies = np.sort(firsts[counts[later] == 1])
    # A new row meets a unique one as often as rows come in pairs (Good, 1953).
    by_chance = (len(kinds) - n_rows) * 2 * (np.count_nonzero(counts == 2) + 1) / n_rows
    return copies if len(copies) > _FEW_COPIES + 3 * by_chance else copies[:0]


def encode_like(y: Any, target: Target, name: str) -> Array:
    """Encode the targets of further rows as the run's own are."""
    if target.classes is not None:
        labels = encode_classes(y, name)
        positions = positions_in(target.classes, labels.classes)
        if (positions < 0).any():
            strange = labels.classes[positions < 0].tolist()[:5]
            raise ValueError(f"{name} has the labels {strange}, which y lacked in the run.")
        return np.asarray(positions.astype(target.truth.dtype)[labels.codes])
    if target.task == "custom":
        more = encode_target(y, "custom")
        if (more.names, more.truth.dtype.names) != (target.names, target.truth.dtype.names):
            raise ValueError(f"{name} has other columns or fields than the run's y.")
        truth = more.truth
    else:
        require_finite(y, name)
        truth = as_indicator(y, name) if target.task == "multilabel" else as_numbers(y, name)
    if truth.shape[1:] != target.truth.shape[1:]:
        raise ValueError(f"{name} has the shape {truth.shape}, which doesn't go with the run's y.")
    return truth


def _extended(plan: FoldPlan, count: int) -> FoldPlan:
    """Put the extra rows in every training fold, each its own group."""
    layout: Layout
    extra = np.arange(plan.n_rows, plan.n_rows + count)
    if isinstance(plan.layout, ById):
        ids = np.pad(plan.layout.ids, ((0, 0), (0, count)), constant_values=-1)
        layout = Partition(ids, len(plan) // plan.n_repeats)
    else:
        trains = [np.concatenate([train, extra]) for train, _ in plan]
        layout = Pairs(extra[-1] + 1, *join_rows(trains), *plan.layout.scored(), plan.repeat_bounds)
    groups = None if plan.groups is None else _groups(plan.groups, count)
    return FoldPlan(layout, plan.scheme, groups)


def _groups(groups: Labels, count: int) -> Labels:
    known, size = groups.classes, len(groups.classes) + count
    if is_numeric(known):
        classes = np.concatenate([known, int(known.max()) + 1 + np.arange(count)])
    else:
        classes = np.array([*known, *(f"extra row {row}" for row in range(count))], object)
    codes = np.concatenate([groups.codes, np.arange(len(known), size)])
    return Labels(classes, codes.astype(code_dtype(size)))
