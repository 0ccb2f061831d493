"""Compare the rows that a model will predict with those that it is trained on."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cvkernel.data.joining import append_rows
from cvkernel.data.rows import count_rows, map_parts, sliceable, take_rows
from cvkernel.data.schema import conform, schema_of
from cvkernel.kernels.jit import Array
from cvkernel.stats.audit.features import Feature, features, readable
from cvkernel.stats.audit.findings import Finding

_LEAST_SHIFT = 0.25
_FALSE_ALARMS = 0.001
_MOST_FINDINGS = 10
_LEVELS = 12
_FIX = (
    "Scores on X may not hold for X_test. Check that both were prepared alike, and drop the "
    "column, or make folds that differ in it as much."
)

Shift = tuple[float, str, str]
"""The share of the rows that moved, a sentence on it, and what to do."""


def drift(
    X: Any, X_test: Any, sample: Callable[[int], Array], is_forward: bool
) -> Iterator[Finding]:
    """Report the columns that differ most. Folds that go forward expect later times."""
    sides = sliceable(X), sliceable(conform(X_test, schema_of(X), "X_test"))
    old, new = (take_rows(map_parts(_flat, side), sample(count_rows(side))) for side in sides)
    # Joined, so that each text and each date gets one number on both sides.
    columns, n_old = list(features(readable(append_rows(old, new)))), count_rows(old)
    noise = (1 / n_old + 1 / count_rows(new)) / 2
    # Hoeffding's bound, over all columns and all sets of levels, which are more than enough.
    ways = max(len(columns), 1) * 2**_LEVELS
    least = max(_LEAST_SHIFT, math.sqrt(noise * math.log(ways / _FALSE_ALARMS)))
    found = []
    for column in columns:
        if not (column.is_time and is_forward):
            shift = max(_shifts(column, n_old), key=lambda shift: round(shift[0], 2))
            if shift[0] >= least:
                found.append((shift, column.name))
    for (_, message, fix), name in sorted(found, key=lambda pair: -pair[0][0])[:_MOST_FINDINGS]:
        yield Finding("drift", f"Column {name!r} differs in X_test: {message}.", fix, name)


def _flat(part: Any) -> Any:
    """Images and sequences have no columns to compare, and may differ in length."""
    return np.zeros(len(part)) if len(getattr(part, "shape", ())) > 2 else part


def _shifts(column: Feature, n_old: int) -> Iterator[Shift]:
    """Yield the ways in which a column may differ, the easiest to act on first."""
    old, new = np.split(column.values.astype(float), [n_old])
    before, after = np.isnan(old).mean(), np.isnan(new).mean()
    yield (
        abs(after - before),
        f"it is missing in {after:.0%} of the rows, and {before:.0%} in X",
        _FIX,
    )
    known, fresh = np.sort(old[~np.isnan(old)]), np.sort(new[~np.isnan(new)])
    if not len(known) or not len(fresh):
        return
    if column.kind == "text":
        levels, counts = np.unique(known, return_counts=True)
        unseen = np.count_nonzero(~np.isin(fresh, levels)) / len(new)
        # More rows like those of X would be new as often as its own values are unique (Good, 1953).
        yield (
            unseen - np.count_nonzero(counts == 1) / len(old),
            f"{unseen:.0%} of the rows have a value that X lacks",
            "Check its spelling in both. If the model will meet new values, pass it as groups=.",
        )
        common = levels[np.argsort(-counts, kind="stable")[:_LEVELS]]
        gaps = np.array([np.mean(new == level) - np.mean(old == level) for level in common])
        moved = max(gaps.clip(0).sum(), -gaps.clip(None, 0).sum())
    else:
        if column.is_time:
            later = np.count_nonzero(fresh > known[-1]) / len(new)
            message = f"{later:.0%} of the rows are later than all of X"
            yield later, message, "Use cvk.make_time_folds on this column."
        # Kuiper's statistic: the most that the share of any range of values differs by.
        marks = np.concatenate([known, fresh])
        gaps = known.searchsorted(marks, "right") / len(old)
        gaps -= fresh.searchsorted(marks, "right") / len(new)
        moved = max(gaps.max(), 0) - min(gaps.min(), 0)
    yield moved, f"{moved:.0%} of the rows have moved to other values", _FIX
