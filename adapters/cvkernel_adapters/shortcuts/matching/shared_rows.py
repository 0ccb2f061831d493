"""The rows that a shortcut passes over, whether they are the user's or the output of some steps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvkernel.contract.shortcut import FoldSet
from cvkernel.data.rows import Rows, count_rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel_adapters.shortcuts.matching.rest import Prepared


@dataclass(frozen=True, eq=False)
class SharedRows:
    """All rows of some folds, to be read and never written to.

    After a step, these are one fold's training rows alone. Its validation rows are then left to
    the fitted model.
    """

    folds: FoldSet
    X: Any
    target: Target
    weights: Array | None

    @property
    def is_prepared(self) -> bool:
        """Whether every row is a training row of the one fold."""
        return isinstance(self.folds, Prepared)

    def split(self, fold: int) -> tuple[Array, Rows | None]:
        """Return a fold's training rows, and those of its validation rows that are here."""
        if self.is_prepared:
            return np.arange(count_rows(self.X)), None
        return self.folds.job.split(fold)


def shared_rows(folds: FoldSet) -> SharedRows | None:
    """Return the rows, or None if their targets could not be encoded."""
    job = folds.job
    if job.target is None:
        return None
    if not isinstance(folds, Prepared):
        return SharedRows(folds, job.X, job.target, job.weights)
    fold = folds.fold
    target = replace(job.target, truth=fold.encode(fold.y), classes=fold.classes)
    return SharedRows(folds, fold.X, target, fold.sample_weight)
