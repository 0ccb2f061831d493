"""A run's folds, as folds of its subjects."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from cvkernel.analysis.slices.keys import Keys
from cvkernel.data.labels import Labels
from cvkernel.folds.layouts import ById, Layout, Pairs, Partition, join_rows
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.record.run import Record


def plan_of_subjects(record: Record, keys: Keys) -> FoldPlan:
    """Return the same folds over the subjects, refusing any that scores only a part of one."""
    plan, timeline = record.plan, record.plan.timeline
    layout: Layout
    if isinstance(plan.layout, ById):
        ids = plan.layout.ids[:, keys.first]
        for own, of_rows in zip(ids, plan.layout.ids, strict=True):
            _require_none(np.flatnonzero(own[keys.codes] != of_rows), plan, keys)
        layout = Partition(np.ascontiguousarray(ids), len(plan) // plan.n_repeats)
    else:
        layout = _pairs(plan, keys)
    if timeline is not None:
        latest = timeline.times[keys.first]
        np.maximum.at(latest, keys.codes, timeline.times)
        timeline = replace(timeline, times=latest)
    groups = None if plan.groups is None else _groups(plan.groups, keys)
    return FoldPlan(layout, f"{plan.scheme}, aggregated", groups, timeline=timeline)


def _pairs(plan: FoldPlan, keys: Keys) -> Pairs:
    sizes, trains, valids = np.bincount(keys.codes), [], []

    def are_whole(rows: Array) -> Array:
        is_in = np.zeros(plan.n_rows, bool)
        is_in[rows] = True
        return np.asarray(np.bincount(keys.codes[is_in], minlength=len(sizes)) == sizes)

    for fold, (train, valid) in enumerate(plan):
        is_scored = are_whole(valid)
        _require_none(valid[~is_scored[keys.codes[valid]]], plan, keys)
        trains.append(np.flatnonzero(are_whole(train)).astype(np.int32))
        valids.append(np.flatnonzero(is_scored).astype(np.int32))
        if not len(trains[-1]):
            raise ValueError(f"Fold {fold} trains on no whole subject. Use smaller subjects.")
    return Pairs(len(sizes), *join_rows(trains), *join_rows(valids), plan.repeat_bounds)


def _require_none(strays: Array, plan: FoldPlan, keys: Keys) -> None:
    if len(strays):
        advice = (
            "Add the period to the keys, so that each subject lies within one fold's"
            if plan.is_forward
            else "Evaluate again with the subjects as groups=, or score them with score(by=)"
        )
        raise ValueError(
            f"The subject {keys.name(int(strays[0]))} is not held out whole: a fold scores some of "
            f"its rows, and its model may have trained on the others, which leaks. {advice}."
        )


def _groups(groups: Labels, keys: Keys) -> Labels:
    """Return each subject's group. Groups that share a subject become one."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    own, size = groups.codes[keys.first], len(groups.classes)
    links = sparse.coo_array(
        (np.ones(len(keys.codes)), (groups.codes, own[keys.codes])), (size,) * 2
    )
    merged = connected_components(links, directed=False)[1]
    leaders = np.unique(merged, return_index=True)[1]
    return Labels(groups.classes, leaders[merged]).take(own)
