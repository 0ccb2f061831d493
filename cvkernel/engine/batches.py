"""Group a run's fits into batches, and do one batch."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

from cvkernel.contract.job import Job
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data.rows import Rows
from cvkernel.engine.fitting import Fit, apply_model, fit_fold
from cvkernel.kernels.threads import chunks
from cvkernel.record.models import FoldModel

_MOST_MEMBERS = 64
"""All members of a batch are unfinished at once, so this bounds a large search's memory."""


@dataclass(frozen=True, eq=False)
class FitBatch:
    """A unit of work: these candidates on these folds. `wanted` lists the fits still missing."""

    adapters: dict[int, Any]
    wanted: tuple[tuple[int, int], ...]
    shortcut: Shortcut | None = None


def make_batches(
    job: Job, adapters: Mapping[int, Any], folds: Sequence[int], share_work: bool
) -> list[FitBatch]:
    """Group the fits into batches, candidate after candidate so that few are unfinished at once."""
    batches, alone = [], dict(adapters)
    for shortcut, members in _shortcuts(job, adapters) if share_work else ():
        for part in chunks(len(members), _MOST_MEMBERS):
            some = dict(list(members.items())[part])
            for batch in [folds] if shortcut.joins_folds else [[fold] for fold in folds]:
                batches.append(FitBatch(some, tuple(product(some, batch)), shortcut))
        for candidate in members:
            del alone[candidate]
    for candidate, adapter in alone.items():
        batches += [FitBatch({candidate: adapter}, ((candidate, fold),)) for fold in folds]
    return sorted(batches, key=lambda batch: batch.wanted[0][0])


def _shortcuts(job: Job, adapters: Mapping[int, Any]) -> Iterator[tuple[Shortcut, dict[int, Any]]]:
    families: dict[type, list[int]] = {}
    for candidate, adapter in adapters.items():
        if hasattr(adapter, "shortcuts") and not getattr(adapter, "pairwise", False):
            families.setdefault(type(adapter), []).append(candidate)
    for family in families.values():
        kin = [adapters[candidate] for candidate in family]
        for shortcut in kin[0].shortcuts(kin, FoldSet(job, job.folds)):
            yield shortcut, {family[member]: kin[member] for member in shortcut.members}


def run_batch(job: Job, batch: FitBatch, threads: int, cancelled: threading.Event) -> Iterator[Fit]:
    """Do a batch's fits, and yield each as it is done."""
    left = dict.fromkeys(batch.wanted)
    if batch.shortcut is not None:
        try:
            for fit in _share(job, batch, batch.shortcut, threads, cancelled):
                del left[fit.candidate, fit.fold]
                yield fit
        except Exception:
            pass  # the ordinary path meets the same fault, and reports it with its fold
    for candidate, fold in left:
        if not cancelled.is_set():
            yield fit_fold(job, batch.adapters[candidate], Fit(candidate, fold), threads, cancelled)


def _share(
    job: Job, batch: FitBatch, shortcut: Shortcut, threads: int, cancelled: threading.Event
) -> Iterator[Fit]:
    candidates, wanted = list(batch.adapters), set(batch.wanted)
    folds = FoldSet(job, list(dict.fromkeys(fold for _, fold in batch.wanted)), threads, cancelled)

    @lru_cache(maxsize=128)
    def rows_of(fold: int) -> tuple[Any, Rows | None]:
        return job.scored_rows(fold)

    started = time.perf_counter()
    for answer in shortcut.run(list(batch.adapters.values()), folds):
        candidate = candidates[answer.member]
        if (candidate, answer.fold) in wanted:
            adapter = batch.adapters[candidate]
            fit = Fit(
                candidate,
                answer.fold,
                fit_time=time.perf_counter() - started,
                shortcut=shortcut.name,
            )
            fit.note_training(adapter, answer.fitted)
            seen, valid = rows_of(answer.fold)
            apply_model(job, FoldModel(adapter, answer.fitted, seen), fit, valid, answer.valid)
            yield fit
            started = time.perf_counter()
