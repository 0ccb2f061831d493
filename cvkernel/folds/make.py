"""`make_folds` and `permutation`."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import require_length, require_rows
from cvkernel.data.labels import Labels, encode_labels
from cvkernel.data.options import Seed, as_rng, require_count
from cvkernel.folds import balanced
from cvkernel.folds.layouts import Blocks, Partition
from cvkernel.folds.pairs import MAX_FOLDS
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.strata import quantile_classes, read_strata
from cvkernel.kernels.folds.assign import block_bounds, shuffled_ids, stratified_ids
from cvkernel.kernels.folds.shuffle import permute
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import look_up


def permutation(n: int, seed: Seed = 0) -> Array:
    """Return the same values as `numpy.random.RandomState(seed).permutation(n)`, faster.

    Examples
    --------
    >>> cvk.permutation(5, 0).tolist()
    [2, 0, 1, 3, 4]
    """
    if require_count(n, "n", 0):
        require_rows(n, "The permutation")
    return permute(int(n), as_rng(seed))


def make_folds(
    n_rows: int,
    n_splits: int = 5,
    *,
    stratify: Any = None,
    groups: Any = None,
    repeats: int = 1,
    shuffle: bool = True,
    seed: Seed = 0,
) -> FoldPlan:
    """Split `n_rows` rows into folds. No fold is empty, and no group is split.

    Parameters
    ----------
    n_rows, n_splits
        The number of rows, and of folds in each repeat.
    stratify
        Classes, a continuous target or a 0/1 multilabel matrix, to spread evenly over the folds.
    groups
        A label per row. Rows with the same label share a fold.
    repeats
        How many different splits to make.
    shuffle
        With False the folds don't depend on `seed`, and plain folds are contiguous.
    seed
        An integer, a `RandomState`, or None for NumPy's global generator.

    Examples
    --------
    >>> plan = cvk.make_folds(6, 2, stratify=["a", "a", "a", "a", "b", "b"])
    >>> plan.describe(["a", "a", "a", "a", "b", "b"])["b"].tolist()
    [1, 1]
    """
    n_rows, n_splits = require_count(n_rows, "n_rows", 0), require_count(n_splits, "n_splits", 2)
    require_rows(n_rows, "The data")
    require_enough(n_splits, n_rows, "rows")
    strata = None if stratify is None else read_strata(stratify, "stratify", n_splits)
    if strata is not None:
        require_length(len(strata), "stratify", n_rows, "The data")
    members = None if groups is None else read_groups(groups, n_rows)
    plan = plan_folds(n_rows, n_splits, strata, members, repeats, as_rng(seed) if shuffle else None)
    return plan if groups is None else replace(plan, index=containers.copy_of_index(groups))


def plan_folds(
    n_rows: int,
    n_splits: int,
    strata: Labels | Array | None,
    groups: Labels | None,
    repeats: int,
    rng: np.random.RandomState | None,
) -> FoldPlan:
    """Make folds from inputs that are already read. Without `rng`, nothing is shuffled."""
    require_enough(n_splits, n_rows, "rows")
    if require_count(repeats, "repeats", 1) > 1:
        if rng is None:
            raise ValueError("Repeats need shuffle=True, or they would all be the same.")
        if repeats * n_splits > MAX_FOLDS:
            raise ValueError(
                f"That makes {repeats * n_splits:,} folds. The limit is {MAX_FOLDS:,}."
            )
    if strata is None and groups is None and rng is None:
        return FoldPlan(Blocks(block_bounds(n_rows, n_splits)), "contiguous")
    words = ["in order" if rng is None else "shuffled"]
    if strata is not None:
        words.append("stratified")
        if not isinstance(strata, Labels) and strata.ndim == 1:
            most = 256 if groups is None else min(10, 1 + len(groups.classes) // n_splits)
            strata = quantile_classes(strata, n_splits, most)
    if groups is not None:
        words.append(f"{len(groups.classes):,} groups kept whole")
        require_enough(n_splits, len(groups.classes), "groups")
        ids = _group_ids(n_splits, strata, groups, repeats, rng or as_rng(0))
    elif isinstance(strata, Labels):
        ids = [stratified_ids(strata.codes, strata.counts, n_splits, rng) for _ in range(repeats)]
    elif strata is None:
        ids = [shuffled_ids(n_rows, n_splits, rng or as_rng(0)) for _ in range(repeats)]
    else:
        table = np.column_stack([strata, np.ones(n_rows, np.uint8)])
        ids = [balanced.label_folds(table, n_splits, rng or as_rng(0)) for _ in range(repeats)]
    stacked = ids[0][None] if repeats == 1 else np.stack(ids)
    return FoldPlan(Partition(stacked, n_splits), ", ".join(words), groups)


def _group_ids(
    n_splits: int,
    strata: Labels | Array | None,
    groups: Labels,
    repeats: int,
    rng: np.random.RandomState,
) -> list[Array]:
    if strata is None:
        folds = [balanced.size_folds(groups.counts, n_splits, rng) for _ in range(repeats)]
    elif isinstance(strata, Labels):
        folds = balanced.class_folds(balanced.group_table(groups, strata), n_splits, repeats, rng)
    else:
        table = balanced.group_table(groups, strata)
        folds = [balanced.label_folds(table, n_splits, rng) for _ in range(repeats)]
    return [look_up(ids, groups.codes) for ids in folds]


def read_groups(groups: Any, n_rows: int) -> Labels:
    """Encode a group label per row."""
    if groups is None:
        raise ValueError("These folds need groups, a label for each row, but groups is None.")
    labels = encode_labels(groups, "groups", ordered=False)
    require_length(len(labels), "groups", n_rows, "The data")
    return labels


def require_enough(n_splits: int, count: int, what: str) -> None:
    """Refuse more folds than there are rows or groups to fill them."""
    if n_splits > count:
        raise ValueError(
            f"There are more folds than {what}: n_splits={n_splits:,}, with {count:,} {what}. "
            "Ask for fewer folds."
        )
