"""Folds of whole groups or multilabel rows, with every class spread as evenly as we can find."""

import numpy as np

from cvkernel.data.labels import Labels
from cvkernel.kernels.folds.balance import imbalance, improve, place_greedily
from cvkernel.kernels.folds.groups import cross_count, fill_evenest
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import first_rows

MAX_CELLS = 500_000_000
_ATTEMPTS = 12
_REFERENCE_WORK = 2e9


def group_table(groups: Labels, strata: Labels | Array | None) -> Array:
    """Count each group's rows by class, or by label with their total in a last column."""
    if strata is None:
        return groups.counts[:, None].astype(np.int32)
    n_groups = len(groups.classes)
    width = len(strata.classes) if isinstance(strata, Labels) else strata.shape[1]
    if n_groups * width > MAX_CELLS:
        raise ValueError(
            f"Balancing {width:,} classes over {n_groups:,} groups needs {n_groups * width:,} "
            f"counts, and the limit is {MAX_CELLS:,}. Merge rare classes, or don't stratify."
        )
    if isinstance(strata, Labels):
        return cross_count(groups.codes, n_groups, strata.codes, width)
    columns = [cross_count(groups.codes, n_groups, label, 2)[:, 1] for label in strata.T]
    return np.column_stack([*columns, groups.counts]).astype(np.int32)


def class_folds(
    table: Array, n_splits: int, repeats: int, rng: np.random.RandomState
) -> list[Array]:
    """Give each group a fold in each repeat, at least as evenly as `StratifiedGroupKFold` would.

    Random starts keep the repeats apart. If none matches that splitter, we improve on its folds.
    """
    reference, limit = None, np.inf
    if table.size * n_splits < _REFERENCE_WORK:
        reference = fill_evenest(table, n_splits)
        limit = imbalance(table, reference, n_splits) + 1e-12
        if len(np.unique(reference)) < n_splits:
            reference = None
    bulk = (table / table.sum(axis=0)).max(axis=1)
    found: list[Array] = []
    shapes: set[bytes] = set()
    for _ in range(repeats):
        tried = []
        for attempt in range(_ATTEMPTS):
            if reference is not None and attempt % 4 == 3:
                ids = reference.copy()
            else:
                order = np.argsort(-bulk * rng.uniform(1, 1.5 + attempt, len(bulk)))
                ids = place_greedily(table, order, n_splits)
            improve(table, ids, n_splits, rng)
            excess = max(imbalance(table, ids, n_splits) - limit, 0)
            tried.append((excess, _shape(ids, n_splits) in shapes, attempt, ids))
            if tried[-1][:2] == (0, False):
                break
        found.append(min(tried)[-1])
        shapes.add(_shape(found[-1], n_splits))
    return found


def size_folds(sizes: Array, n_splits: int, rng: np.random.RandomState) -> Array:
    """Give each group a random fold, keeping the folds about equal in rows."""
    table = sizes[:, None].astype(np.int32)
    ids = place_greedily(table, np.argsort(-sizes * rng.uniform(1, 3, len(sizes))), n_splits)
    improve(table, ids, n_splits, rng)
    return ids


def label_folds(table: Array, n_splits: int, rng: np.random.RandomState) -> Array:
    """Stratify a multilabel table iteratively: the rarest label's units first, then swaps.

    The order is that of Sechidis, Tsoumakas and Vlahavas (2011). The last column counts rows.
    """
    totals = table.sum(axis=0, dtype=np.int64)
    rarest = (table[:, np.argsort(totals, kind="stable")] > 0).argmax(axis=1)
    shuffled = rng.permutation(len(table))
    order = shuffled[np.argsort(rarest[shuffled].astype(np.uint16), kind="stable")]
    # Fold size gets a vote for every few labels, or many labels would outvote it.
    table = np.hstack([table, np.repeat(table[:, -1:], 1 + table.shape[1] // 3, axis=1)])
    ids = place_greedily(table, order, n_splits)
    improve(table, ids, n_splits, rng)
    return ids


def _shape(ids: Array, n_splits: int) -> bytes:
    """Identify which units share a fold, whatever the folds are numbered."""
    return first_rows(ids, n_splits)[ids].tobytes()
