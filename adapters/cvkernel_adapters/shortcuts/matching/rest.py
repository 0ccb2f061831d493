"""The driver for shortcuts that prepare a fold once, and leave the rest of each pipeline."""

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import find_shortcuts
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data import containers
from cvkernel.data.rows import copy_rows
from cvkernel.kernels.threads import chunks, map_threads
from cvkernel.limits import at_most
from cvkernel_adapters.shortcuts.matching.declaration import Member

_Value = TypeVar("_Value")


class Once(Generic[_Value]):
    """Work that the folds of a job share: the first to ask does it, once in each process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._done: list[_Value] = []

    def get(self, work: Callable[[], _Value]) -> _Value:
        """Return what `work` gave the first time."""
        with self._lock:
            if not self._done:
                self._done.append(work())
            return self._done[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Once, ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Prepared(FoldSet):
    """One `fold` and its `valid` rows after some steps. `job.X` is still the input to those.

    The steps may have changed the fold's rows. `train` has the original ones, if they are scored.
    """

    fold: TrainingFold
    valid: Any
    train: Any = None
    is_shared: bool = True

    def training(self, fold: int, *, stops_early: bool = False) -> TrainingFold:
        """Return a copy for each candidate that shares it, since a step may write in place."""
        names = ("X", "y", "y_as_given", "sample_weight")
        copies = {name: self._own(getattr(self.fold, name)) for name in names}
        return replace(self.fold, threads=self.threads, **copies)

    def scored_inputs(self, fold: int) -> Any:
        """Return the prepared validation rows, likewise."""
        return self._own(self.valid)

    def scored_training_inputs(self, fold: int) -> Any:
        """Return the training rows as the steps hand them on to a prediction."""
        return self._own(self.train)

    def _own(self, data: Any) -> Any:
        if data is None or not self.is_shared:
            return data
        if containers.is_sparse(data) or isinstance(data, np.ndarray):
            return copy.deepcopy(data)  # which keeps the memory order
        return copy_rows(data)


def fit_rest(
    members: Sequence[Member],
    folds: FoldSet,
    number: int,
    steps: Sequence[Any],
    fold: TrainingFold,
    valid: Any,
    train: Any = None,
    *,
    is_reused: bool = False,
) -> Iterator[Answer]:
    """Fit what follows the fitted `steps`, by a further shortcut wherever the matcher finds one.

    A lone member may write to the `fold` and its `valid` rows, unless they are to be reused.
    """
    data = Prepared(
        folds.job,
        [number],
        folds.threads,
        folds.cancelled,
        fold=fold,
        valid=valid,
        train=train,
        is_shared=is_reused or len(members) > 1 or train is fold.X,
    )
    job, rests = folds.job, [member.rest for member in members if member.rest is not None]

    def complete(answer: Answer) -> Answer:
        rest = rests[answer.member]

        def ask(said: Any, inputs: Callable[[int], Any]) -> Any:
            if said is not None or job.target is None or not job.needs:
                return said
            X, outputs = inputs(number), job.outputs(rest.outputs)
            return None if X is None else rest.answer(answer.fitted, X, job.target.task, outputs)

        return replace(
            answer,
            fitted=members[answer.member].assemble([*steps, answer.fitted], fold.classes),
            valid=ask(answer.valid, data.scored_inputs),
            also=(*answer.also, *sorted(fold.shortcuts or ())),
            train=ask(answer.train, data.scored_training_inputs),
        )

    left = dict.fromkeys(range(len(rests)))
    for shortcut in find_shortcuts(rests, data):
        for answer in shortcut.run([rests[member] for member in shortcut.members], data):
            del left[member := shortcut.members[answer.member]]
            yield complete(replace(answer, member=member, also=(shortcut.name, *answer.also)))

    # Spare cores go to several candidates at once, since few of them use threads themselves.
    is_safe = (
        all(rest.thread_safe and not rest.exclusive for rest in rests) and not job.one_at_a_time
    )
    width = min(data.threads, len(left)) if is_safe and left else 1
    share = replace(data, threads=data.threads // width)

    def fit(member: int) -> Answer | None:
        try:
            with at_most(share.threads, "openmp"):
                return complete(Answer(member, number, rests[member].fit(share.training(number))))
        except Exception:  # the model's own fault, which the plain path meets again and reports
            return None

    for batch in chunks(len(left), 1 if width == 1 else 8 * width):
        with at_most(share.threads, "blas") if width > 1 else nullcontext():
            answers = map_threads(fit, list(left)[batch])
        yield from filter(None, answers)
