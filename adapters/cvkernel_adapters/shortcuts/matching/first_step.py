"""The driver for shortcuts that fit a pipeline's first step from one reading of all rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import sklearn
from scipy import sparse

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.rows import as_indices, take_rows
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.matching import shared_step
from cvkernel_adapters.shortcuts.matching.declaration import Member, key_of
from cvkernel_adapters.shortcuts.matching.rest import Once, Prepared, fit_rest


class Split(NamedTuple):
    """A fold's row numbers, and its training targets. The fit on all rows has no `valid` rows."""

    train: Array
    valid: Array | None
    y: Any

    def take(self, data: Any) -> tuple[Any, Any]:
        """Copy out the training rows and the validation rows."""
        valid = None if self.valid is None else take_rows(data, self.valid)
        return take_rows(data, self.train), valid


class Transformed(NamedTuple):
    """A `step` fitted on a fold, with its output for the training and the validation rows.

    If it `is_repeatable`, the fitted step would make the same of the training rows again.
    """

    step: Any
    train: Any
    valid: Any
    is_repeatable: bool = True


Read = Callable[[Any, Any], Any]
"""From an unfitted step and `X`, make what all folds share, or None to decline."""
Fit = Callable[[Any, Any, Split], Transformed | None]
"""From that, a new unfitted step and a fold's rows, fit the step, or return None to decline."""


def has_own_rows(folds: FoldSet) -> bool:
    """Tell whether the step gets the user's `X`, and would hand on SciPy's sparse matrices."""
    gives_matrices = sklearn.get_config().get("sparse_interface", "spmatrix") == "spmatrix"
    return gives_matrices and not isinstance(folds, Prepared)


def csr_matrix(data: Array, indices: Array, bounds: Array, width: int) -> Any:
    """Wrap the arrays of sparse rows."""
    return sparse.csr_matrix((data, indices, bounds), shape=(len(bounds) - 1, width))


@dataclass(frozen=True, eq=False)
class FirstStep:
    """A `Run` that reads `X` when the first fold asks for it."""

    read: Read
    fit: Fit
    shared: Once[Any] = field(default_factory=Once)

    def __call__(self, members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
        """Fit each distinct step on each fold, and then the rest of its members."""
        shared = self.shared.get(lambda: self.read(members[0].models[0], folds.job.X))
        groups: dict[Any, list[int]] = {}
        for place, member in enumerate(members):
            groups.setdefault(len(members) > 1 and key_of(member.models[0]), []).append(place)
        for number in folds.numbers:
            for places in groups.values():
                if not folds.cancelled.is_set():
                    group = [members[place] for place in places]
                    for answer in self._answer(shared, group, folds, number):
                        yield replace(answer, member=places[answer.member])

    def _answer(
        self, shared: Any, group: Sequence[Member], folds: FoldSet, number: int
    ) -> Iterator[Answer]:
        done = None
        if shared is not None:
            fold = replace(folds, job=replace(folds.job, X=None)).training(number)
            train, valid = folds.job.split(number)
            step = settings.fresh(group[0].learner, fold.seed, fold.threads)
            split = Split(train, None if valid is None else as_indices(valid), fold.y_as_given)
            done = self.fit(shared, step, split)
        if done is not None:
            fold = replace(fold, X=done.train)
            is_scored = folds.scores_training_rows and done.is_repeatable and done.valid is not None
            scored = done.train if is_scored else None
            yield from fit_rest(group, folds, number, [done.step], fold, done.valid, scored)
        elif len(group) > 1:  # the step's own fit can still serve all of them
            yield from shared_step.run(group, replace(folds, numbers=[number]))
