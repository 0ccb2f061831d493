"""The partner rule: a fold takes its number of rounds from another fold's curve.

The folds of a repeat are paired, and a fit on the rows outside both stops on the partner's. So no
choice depends on the fold's own targets, and the rows to stop on are a whole fold. One fit can
follow both curves, which gives what a fit for each would.
"""

import threading
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Fitted, Learner
from cvkernel.data.rows import as_indices
from cvkernel.kernels.jit import Array

_FOLDS = range(4, 21)
"""With fewer, little is left to fit on. With more, a fold has too few rows to stop on."""


def uses_partners(job: Job, learner: Learner) -> bool:
    """Tell whether the rule applies to this model and plan."""
    if job.stopping != "auto" or not learner.stops_early or not learner.can_fit_each_stop:
        return False
    return job.is_partition and len(job.plan) // job.plan.n_repeats in _FOLDS


def partner_of(job: Job, fold: int) -> int:
    """Pair neighbours. An odd fold at the end stops on the first, which doesn't stop on it."""
    n_splits = len(job.plan) // job.plan.n_repeats
    first, place = fold - fold % n_splits, fold % n_splits ^ 1
    return first + (place if place < n_splits else 0)


class PartnerFits:
    """The stopped fits of one candidate, kept from the first fold of a pair to the second.

    Nothing is shared between processes, where each fold fits for itself.
    """

    def __init__(self, wanted: Collection[int] = ()):
        self._wanted, self._keeps_all = set(wanted), ALL_ROWS in wanted
        self._locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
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
        partner = partner_of(job, fold)
        with self._locks[max(fold, partner)]:
            self._wanted.discard(fold)
            # The number of threads can change a fit, so it must not depend on who came first.
            if (fold, threads) not in self._found:
                is_mutual = partner_of(job, partner) == fold
                both = is_mutual and (self._keeps_all or partner in self._wanted)
                fits = _fit_pair(job, learner, fold, partner, both, threads, cancelled)
                self._found |= {(number, threads): fitted for number, fitted in fits.items()}
            return (self._found.get if self._keeps_all else self._found.pop)((fold, threads))

    def __reduce__(self) -> tuple[Any, ...]:
        return PartnerFits, ()


def _fit_pair(
    job: Job,
    learner: Learner,
    fold: int,
    partner: int,
    both: bool,
    threads: int,
    cancelled: threading.Event,
) -> dict[int, Fitted | None]:
    own, other = (as_indices(job.plan.layout.split(number)[1]) for number in (fold, partner))
    outside = np.ones(job.plan.n_rows, bool)
    outside[own] = outside[other] = False
    train, stops = np.flatnonzero(outside), {fold: other, partner: own} if both else {fold: other}
    usable = {number: rows for number, rows in stops.items() if _can_judge(job, train, rows)}
    if not usable:
        return dict.fromkeys(stops)
    stop = np.concatenate([*usable.values()])
    data = job.training(min(fold, partner), train, threads, cancelled, stop=stop)
    assert data.stop is not None
    sizes = tuple(map(len, usable.values()))
    fits = learner.fit_each_stop(replace(data, stop=replace(data.stop, sizes=sizes)))
    return dict.fromkeys(stops) | dict(zip(usable, fits, strict=True))


def _can_judge(job: Job, train: Array, stop: Array) -> bool:
    """The rows to stop on need some weight, and two classes or more, all of which were fitted."""
    if job.weights is not None and not (job.weights[stop].any() and job.weights[train].any()):
        return False
    held, known = job.seen(stop), job.seen(train)
    return held is None or known is None or (len(held) > 1 and bool(np.isin(held, known).all()))
