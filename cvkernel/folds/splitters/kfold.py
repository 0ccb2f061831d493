"""scikit-learn's k-fold splitters. Each gives its namesake's splits for the same `random_state`."""

import warnings
from typing import Any

import numpy as np

from cvkernel.data.labels import Labels, encode_classes
from cvkernel.data.options import Seed, as_rng, require_count
from cvkernel.folds import balanced
from cvkernel.folds.layouts import Partition
from cvkernel.folds.make import plan_folds, read_groups, require_enough
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.splitters.base import PartitionSplitter, UsesGroups
from cvkernel.kernels.folds.assign import shuffled_ids
from cvkernel.kernels.folds.groups import fill_evenest, fill_lightest
from cvkernel.kernels.folds.shuffle import permute
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import look_up


class _KFolds(PartitionSplitter):
    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Seed = None):
        self.n_splits = require_count(n_splits, "n_splits", 2)
        if not isinstance(shuffle, bool):
            raise TypeError(f"shuffle must be True or False, but is {shuffle!r}.")
        if random_state is not None and not shuffle:
            raise ValueError("random_state does nothing unless shuffle=True. Set that, or drop it.")
        self.shuffle = shuffle
        self.random_state = random_state

    def _rng(self) -> np.random.RandomState | None:
        return as_rng(self.random_state, "random_state") if self.shuffle else None


class KFold(_KFolds):
    """Consecutive folds, of the rows as they are or shuffled.

    Examples
    --------
    >>> [test.tolist() for train, test in cvk.KFold(2).split(range(4))]
    [[0, 1], [2, 3]]
    """

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        return plan_folds(n_rows, self.n_splits, None, None, 1, self._rng())


class StratifiedKFold(_KFolds):
    """Folds that each hold about the same share of every class.

    Examples
    --------
    >>> [test.tolist() for train, test in cvk.StratifiedKFold(2).split(range(4), [0, 0, 1, 1])]
    [[0, 2], [1, 3]]
    """

    _needs_y = True

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        classes = _read_classes(y, self.n_splits)
        return plan_folds(n_rows, self.n_splits, classes, None, 1, self._rng())


class GroupKFold(UsesGroups, _KFolds):
    """Folds of whole groups: about equal in rows or, if shuffled, in groups.

    Examples
    --------
    >>> [test.tolist() for _, test in cvk.GroupKFold(2).split(range(4), groups=[7, 7, 7, 9])]
    [[0, 1, 2], [3]]
    """

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        members = read_groups(groups, n_rows)
        require_enough(self.n_splits, len(members.classes), "groups")
        if rng := self._rng():
            return plan_of_groups(shuffled_ids(len(members.classes), self.n_splits, rng), members)
        return plan_of_groups(fill_lightest(members.counts, self.n_splits), members)


class StratifiedGroupKFold(UsesGroups, _KFolds):
    """Folds of whole groups, with the classes spread as evenly as a greedy pass can.

    Where scikit-learn would leave a fold empty, this gives `make_folds`'s folds.

    Examples
    --------
    >>> cv = cvk.StratifiedGroupKFold(2)
    >>> [test.tolist() for _, test in cv.split(range(4), [0, 1, 0, 1], ["a", "a", "b", "b"])]
    [[0, 1], [2, 3]]
    """

    def __init__(self, n_splits: int = 5, shuffle: bool = False, random_state: Seed = None):
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        classes, members = _read_classes(y, self.n_splits), read_groups(groups, n_rows)
        require_enough(self.n_splits, len(members.classes), "groups")
        table = balanced.group_table(members, classes)
        if rng := self._rng():
            order = permute(len(table), rng)
            shuffled = fill_evenest(table[order], self.n_splits)
            ids = np.empty_like(shuffled)
            ids[order] = shuffled
        else:
            ids = fill_evenest(table, self.n_splits)
        if len(np.unique(ids)) < self.n_splits:
            return plan_folds(n_rows, self.n_splits, classes, members, 1, rng)
        return plan_of_groups(ids, members)


class _RepeatedFolds(PartitionSplitter):
    _sklearn_base = None  # as for their namesakes, since they score a row more than once

    def __init__(self, *, n_splits: int = 5, n_repeats: int = 10, random_state: Seed = None):
        self.n_splits = require_count(n_splits, "n_splits", 2)
        self.n_repeats = require_count(n_repeats, "n_repeats", 1)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds in all repeats."""
        return self.n_splits * self.n_repeats

    def _repeat(self, n_rows: int, classes: Labels | None) -> FoldPlan:
        rng = as_rng(self.random_state, "random_state")
        return plan_folds(n_rows, self.n_splits, classes, None, self.n_repeats, rng)


class RepeatedKFold(_RepeatedFolds):
    """Shuffled `KFold`, several times over.

    Examples
    --------
    >>> cvk.RepeatedKFold(n_splits=5, n_repeats=3).get_n_splits()
    15
    """

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        return self._repeat(n_rows, None)


class RepeatedStratifiedKFold(_RepeatedFolds):
    """Shuffled `StratifiedKFold`, several times over.

    Examples
    --------
    >>> cv = cvk.RepeatedStratifiedKFold(n_splits=2, n_repeats=3, random_state=0)
    >>> len(list(cv.split(range(4), [0, 0, 1, 1])))
    6
    """

    _needs_y = True

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        return self._repeat(n_rows, _read_classes(y, self.n_splits))


def plan_of_groups(ids: Array, groups: Labels) -> FoldPlan:
    """Make a plan from a fold number per group."""
    layout = Partition(look_up(ids, groups.codes)[None], int(ids.max()) + 1)
    return FoldPlan(layout, f"{len(ids):,} groups kept whole", groups)


def _read_classes(y: Any, n_splits: int) -> Labels:
    classes = encode_classes(y, "y")
    require_enough(n_splits, len(classes), "rows")
    if classes.counts.max() < n_splits:
        raise ValueError(
            f"n_splits={n_splits} is more than the rows of any class in y. Ask for fewer folds."
        )
    if (fewest := classes.counts.min()) < n_splits:
        warnings.warn(
            f"The least populated class in y has {fewest} rows, so some of the {n_splits} folds "
            "get none of it.",
            stacklevel=4,
        )
    return classes
