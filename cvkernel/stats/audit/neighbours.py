"""Find folds that put near neighbours in space on both sides."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.space.axes import axis_of
from cvkernel.kernels.jit import Array
from cvkernel.stats.audit.features import Feature, features
from cvkernel.stats.audit.findings import Finding

_MOST_ROWS, _MOST_FOLDS = 4096, 30


def near_neighbours(
    X: Any, columns: Sequence[Feature], plan: FoldPlan, similarity: Callable[[Array, Array], float]
) -> Iterator[Finding]:
    """Check each pair of coordinate columns. `similarity` judges the targets of pairs of rows."""
    if plan.has_dependent_rows:  # the user has said what the model will meet
        return
    axes = {column.name: axis_of(column.name) for column in columns if column.kind == "numbers"}
    for pair in (("latitude", "longitude"), ("easting", "northing")):
        sides = ([name for name in axes if axes[name] == axis] for axis in pair)
        for names in zip(*sides, strict=False):
            coords = np.column_stack([next(features(X, name)).values for name in names])
            rows, nearest = _nearest(coords.astype(float))
            is_scored, is_split = np.zeros((2, len(rows)), bool)
            for train, valid in islice(plan, _MOST_FOLDS):
                is_scored |= (held := np.isin(rows, valid, kind="table"))
                is_split |= held & np.isin(nearest, train, kind="table")
            share = is_split.sum() / max(is_scored.sum(), 1)
            if share >= 0.3 and (alike := similarity(rows, nearest)) >= 0.2:
                yield Finding(
                    "space",
                    f"Rows that are near by columns {names[0]!r} and {names[1]!r} have similar "
                    f"targets: the nearest explains {alike:.0%} of the variance, and {share:.0%} "
                    "of the rows are scored by a model that was trained on it.",
                    "If the model will predict new areas, use cvk.make_spatial_folds on these "
                    "columns.",
                    names,
                )


def _nearest(coords: Array) -> tuple[Array, Array]:
    """Draw some rows that have coordinates, and find the nearest other row of each."""
    from scipy.spatial import KDTree  # slow to import

    known, rng = np.flatnonzero(np.isfinite(coords).all(axis=1)), np.random.default_rng(0)
    if len(known) < 2:
        return known, known
    points = coords[known]
    points += rng.normal(0, 1e-9 * (1 + np.ptp(points)), points.shape)  # breaks ties at random
    drawn = rng.choice(len(known), min(len(known), _MOST_ROWS), replace=False)
    found = KDTree(points, balanced_tree=False).query(points[drawn], [2])[1]
    return known[drawn], known[np.ravel(found)]
