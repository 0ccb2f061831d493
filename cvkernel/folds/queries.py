"""The queries of a ranking task."""

from dataclasses import replace

import numpy as np

from cvkernel.data.labels import Labels
from cvkernel.data.targets import Target
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array, frozen
from cvkernel.kernels.labels import first_rows
from cvkernel.kernels.threads import segments_of


def with_queries(
    target: Target, plan: FoldPlan, groups: Labels | None, *weights: Array | None
) -> Target:
    """Give a ranking task its queries: the `groups`, or else those of the plan."""
    if target.task != "ranking":
        return target
    queries = plan.groups if groups is None else groups
    if queries is None:
        raise ValueError("A ranking task needs its queries. Pass each row's query as groups=.")
    codes, (rows, bounds) = queries.codes, plan.layout.scored()
    for fold, scored in enumerate(segments_of(bounds)):
        held, counts = np.unique(codes[rows[scored]], return_counts=True)
        if len(split := held[counts < queries.counts[held]]):
            raise ValueError(
                f"cv splits the query {_name(queries, split)!r}: fold {fold} scores only some of "
                "its rows. Pass a number of folds, or make_folds(groups=...)."
            )
    leaders = first_rows(codes, len(queries.classes))[codes]
    for values in weights:
        if values is not None and len(uneven := codes[values != values[leaders]]):
            raise ValueError(
                f"The weights differ within the query {_name(queries, uneven)!r}. A ranking task "
                "weighs whole queries, so give all rows of a query the same weight."
            )
    return replace(target, queries=frozen(codes.copy()))


def _name(queries: Labels, codes: Array) -> object:
    return queries.classes[codes[:1]].tolist()[0]
