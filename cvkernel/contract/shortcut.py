"""The optional capability "I can answer these fits together".

An adapter declares it with `shortcuts(adapters, folds)`, which gets the candidates of its own
class and returns `Shortcut`s. Any fit that a shortcut doesn't answer takes the ordinary path.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.data.predictions import Output
from cvkernel.data.rows import take_rows

ADVICE = "To run faster, "
"""How a summary's line about a setting that blocked a shortcut begins."""


@dataclass(frozen=True, eq=False)
class FoldSet:
    """The folds that a shortcut is asked about. `job` has the whole data, for streaming passes.

    A fold's number is its place in the plan, or -1 for a fit on all rows.
    """

    job: Job
    numbers: Sequence[int]
    threads: int = 1
    cancelled: threading.Event = field(default_factory=threading.Event)

    def training(self, fold: int, *, stops_early: bool = False) -> TrainingFold:
        """Copy out one fold's training rows, as the ordinary path would."""
        train, valid = self.job.split(fold)
        rows, stop = self.job.hold_out(train, valid) if stops_early else (train, None)
        return self.job.training(fold, rows, self.threads, self.cancelled, stop=stop)

    def scored_inputs(self, fold: int) -> Any:
        """Return `X` for the rows that a fold scores, or None for the fit on all rows."""
        valid = self.job.split(fold)[1]
        return None if valid is None else take_rows(self.job.X, valid)

    def scored_training_inputs(self, fold: int) -> Any:
        """Return `X` for a fold's training rows if their outputs are scored too, and else None."""
        if fold == ALL_ROWS or not self.scores_training_rows:
            return None
        return take_rows(self.job.X, self.job.split(fold)[0])

    @property
    def scores_training_rows(self) -> bool:
        """Whether an answer's `train` would be of use."""
        return bool(self.job.train_scorers and self.job.needs and not self.job.n_extra)


@dataclass(frozen=True, eq=False)
class Answer:
    """One fit that a shortcut answered. `member` is a position in the adapters that it was given.

    `valid` may hold the outputs for the scored rows, as `respond` would give them, and `train`
    those for the training rows. `also` names any further shortcuts that answered the rest of a
    pipeline. Unless it `is_checked` against `valid`, a model that the job has no use for may be a
    shell that can't predict.
    """

    member: int
    fold: int
    fitted: Any
    valid: Mapping[Output, Any] | None = None
    also: tuple[str, ...] = ()
    train: Mapping[Output, Any] | None = None
    is_checked: bool = True


@dataclass(frozen=True, eq=False)
class Shortcut:
    """A way to answer the fits of some candidates, `members`, together.

    `run(adapters, folds)` gets some or all of those members, with all folds if `joins_folds`, or
    else with one fold at a time. If it `holds_gil` for much of that, it may run in other processes.

    Examples
    --------
    >>> def run(adapters, folds):  # one fit serves all candidates
    ...     for fold in folds.numbers:
    ...         fitted = adapters[0].fit(folds.training(fold))
    ...         yield from (cvk.Answer(member, fold, fitted) for member in range(len(adapters)))
    >>> cvk.Shortcut("one fit", (0, 1), run).joins_folds
    False
    """

    name: str
    members: tuple[int, ...]
    run: Callable[[Sequence[Any], FoldSet], Iterable[Answer]]
    joins_folds: bool = False
    holds_gil: bool = False

    def among(self, positions: Sequence[int]) -> "Shortcut":
        """Number the members as in a longer list, of which those asked about are at `positions`."""
        return replace(self, members=tuple(positions[member] for member in self.members))


class ShortcutWarning(RuntimeWarning):
    """A shortcut failed where the ordinary path did not, and the ordinary fit was used."""
