"""scikit-learn's splitters whose folds the data itself spells out."""

from typing import Any

import numpy as np

from cvkernel.data.columns import require_length
from cvkernel.data.labels import encode_classes, encode_labels
from cvkernel.data.rows import count_rows
from cvkernel.folds.layouts import Blocks
from cvkernel.folds.make import read_groups, require_enough
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.splitters.base import PartitionSplitter, UsesGroups
from cvkernel.folds.splitters.kfold import plan_of_groups
from cvkernel.kernels.folds.assign import id_dtype


class LeaveOneOut(PartitionSplitter):
    """A fold for each row.

    Examples
    --------
    >>> [test.tolist() for train, test in cvk.LeaveOneOut().split(range(3))]
    [[0], [1], [2]]
    """

    def get_n_splits(self, X: Any, y: Any = None, groups: Any = None) -> int:  # type: ignore[override]
        """Return the number of rows in `X`."""
        if X is None:
            raise ValueError("LeaveOneOut needs X to count its folds.")
        return count_rows(X)

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        require_enough(2, n_rows, "rows")
        return FoldPlan(Blocks(np.arange(n_rows + 1)), "a row each")


class LeaveOneGroupOut(UsesGroups, PartitionSplitter):
    """A fold for each group.

    Examples
    --------
    >>> [test.tolist() for _, test in cvk.LeaveOneGroupOut().split(range(3), groups=[5, 2, 5])]
    [[1], [0, 2]]
    """

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of groups."""
        if groups is None:
            raise ValueError("LeaveOneGroupOut needs groups to count its folds.")
        return len(encode_labels(groups, "groups", ordered=False).classes)

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        members = read_groups(groups, n_rows)
        n_groups = len(members.classes)
        require_enough(2, n_groups, "groups")
        return plan_of_groups(np.arange(n_groups, dtype=id_dtype(n_groups)), members)


class PredefinedSplit(PartitionSplitter):
    """The folds that `test_fold` gives each row. Rows with -1 are always trained on.

    Examples
    --------
    >>> [test.tolist() for train, test in cvk.PredefinedSplit([1, -1, 0]).split()]
    [[2], [0]]
    """

    def __init__(self, test_fold: Any):
        self._labels = encode_classes(test_fold, "test_fold")
        self.test_fold = self._labels.classes[self._labels.codes]
        self.unique_folds = self._labels.classes[self._labels.classes != -1]
        self.n_splits = len(self.unique_folds)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Any:
        """Yield the `(train, test)` row positions of each fold."""
        return super().split(self.test_fold if X is None else X, y, groups)

    def _plan(self, n_rows: int, y: Any, groups: Any) -> FoldPlan:
        require_length(len(self.test_fold), "test_fold", n_rows, "X")
        return FoldPlan.from_ids(self._labels)
