"""The partner rule: a fold takes its number of rounds from another fold's curve.

The folds of a repeat are paired, and a fit on the rows outside both stops on the partner's. So no
choice depends on the fold's own targets, and the rows to stop on are a whole fold. One fit can
follow both curves, which gives what a fit for each would. Inner fits, which already lack two folds,
share in threes.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Fitted, Learner

_FOLDS = range(4, 21)
"""With fewer, little is left to fit on. With more, a fold has too few rows to stop on."""


def uses_partners(job: Job, learner: Learner) -> bool:
    """Tell whether the rule applies to this model and plan."""
    if job.stopping != "auto" or not learner.stops_early or not learner.can_fit_each_stop:
        return False
    repeats = job.outer_plan.partitions
    return bool(repeats) and all(len(repeat.folds) in _FOLDS for repeat in repeats)


def in_partner_order(job: Job, folds: Sequence[int]) -> list[int]:
    """Put those last that would only wait for another fold's stopped fit."""
    firsts = {job.partner_sets.get(fold): fold for fold in reversed(folds) if fold != ALL_ROWS}
    return sorted(folds, key=lambda f: (f == ALL_ROWS, firsts.get(job.partner_sets.get(f)) != f))


class PartnerFits:
    """The stopped fits of one candidate, kept from the first fold of a pair to the second.

    Nothing is shared between processes, where each fold fits for itself.
    """

    def __init__(self, wanted: Collection[int] = ()):
        self._wanted, self._keeps_all = set(wanted), ALL_ROWS in wanted
        self._locks: dict[frozenset[int], threading.Lock] = defaultdict(threading.Lock)
        self._found: dict[tuple[int, int], Fitted] = {}

    def stopped(
        self, job: Job, learner: Learner, fold: int, threads: int, cancelled: threading.Event
    ) -> Fitted | None:
        """Return the fit whose rounds a fold takes, or None if its partner can't judge one.

        The fit on all rows takes the median of the folds' rounds.
        """
        if fold == ALL_ROWS:
            self._keeps_all = True
            every = (
                self.stopped(job, learner, f, threads, cancelled) for f in range(len(job.plan))
            )
            found = [fitted for fitted in every if fitted is not None]
            found.sort(key=lambda fitted: learner.best_iteration(fitted) or 0)
            return found[len(found) // 2] if found else None
        if (left_out := job.partner_sets.get(fold)) is None:
            return None
        with self._locks[left_out]:
            self._wanted.discard(fold)
            # The number of threads can change a fit, so it must not depend on who came first.
            if (fold, threads) not in self._found:
                mates = [f for f, own in job.partner_sets.items() if own == left_out]
                others = [f for f in mates if f != fold and (self._keeps_all or f in self._wanted)]
                seeded_as = min(left_out if job.nesting is None else mates)
                fits = _fit_together(job, learner, [fold, *others], seeded_as, threads, cancelled)
                self._found |= {(number, threads): fitted for number, fitted in fits.items()}
            return (self._found.get if self._keeps_all else self._found.pop)((fold, threads))

    def __reduce__(self) -> tuple[Any, ...]:
        return PartnerFits, ()


def _fit_together(
    job: Job,
    learner: Learner,
    folds: list[int],
    seeded_as: int,
    threads: int,
    cancelled: threading.Event,
) -> dict[int, Fitted | None]:
    """Make the one fit that some folds share. Each stops on the left-out rows that it trains on."""
    repeat, left_out = job.repeat_of(folds[0]), job.partner_sets[folds[0]]
    assert repeat is not None
    owns = [np.bincount(job.split(fold)[0], minlength=job.plan.n_rows) > 0 for fold in folds]
    train, held = np.flatnonzero(owns[0] & repeat.trained_by(left_out)), repeat.scored_by(left_out)
    stops = {fold: np.flatnonzero(own & held) for fold, own in zip(folds, owns, strict=True)}
    usable = {number: rows for number, rows in stops.items() if job.can_judge(train, rows)}
    if not usable:
        return dict.fromkeys(stops)
    stop = np.concatenate([*usable.values()])
    data = job.training(seeded_as, train, threads, cancelled, stop=stop)
    assert data.stop is not None
    sizes = tuple(map(len, usable.values()))
    fits = learner.fit_each_stop(replace(data, stop=replace(data.stop, sizes=sizes)))
    return dict.fromkeys(stops) | dict(zip(usable, fits, strict=True))
