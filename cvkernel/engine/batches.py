"""Group a run's fits into batches, and do one batch."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner, find_shortcuts
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data.rows import Rows
from cvkernel.engine.agreement import AgreementCheck
from cvkernel.engine.fitting import Fit, apply_model, fit_fold, fold_model
from cvkernel.engine.partners import PartnerFits, in_partner_order, uses_partners
from cvkernel.kernels.threads import chunks

_MOST_MEMBERS = 64
"""All members of a batch are unfinished at once, so this bounds a large search's memory."""


@dataclass(frozen=True, eq=False)
class FitBatch:
    """A unit of work: these candidates on these folds. `wanted` lists the fits still missing."""

    learners: dict[int, Learner]
    wanted: tuple[tuple[int, int], ...]
    shortcut: Shortcut | None = None
    check: AgreementCheck = field(default_factory=AgreementCheck)
    partners: PartnerFits = field(default_factory=PartnerFits)


def make_batches(
    job: Job, learners: Mapping[int, Learner], folds: Sequence[int], share_work: bool
) -> list[FitBatch]:
    """Group the fits into batches, candidate after candidate so that few are unfinished at once."""
    batches, alone = [], dict(learners)
    candidates = list(learners)
    found = find_shortcuts([*learners.values()], FoldSet(job, job.folds)) if share_work else ()
    for shortcut in found:
        members = {candidates[member]: learners[candidates[member]] for member in shortcut.members}
        check = AgreementCheck()
        for part in chunks(len(members), _MOST_MEMBERS):
            some = dict(list(members.items())[part])
            for batch in [folds] if shortcut.joins_folds else [[fold] for fold in folds]:
                batches.append(FitBatch(some, tuple(product(some, batch)), shortcut, check))
        for candidate in members:
            del alone[candidate]
    for candidate, learner in alone.items():
        order = in_partner_order(job, folds) if uses_partners(job, learner) else folds
        partners = PartnerFits(folds)
        batches += [
            FitBatch({candidate: learner}, ((candidate, fold),), partners=partners)
            for fold in order
        ]
    return sorted(batches, key=lambda batch: batch.wanted[0][0])


def run_batch(job: Job, batch: FitBatch, threads: int, cancelled: threading.Event) -> Iterator[Fit]:
    """Do a batch's fits, and yield each as it is done.

    Those that its shortcut doesn't answer come back `declined`, to be spread over the cores. In a
    serial run they keep their turn, as they may draw from the global generator.
    """
    if batch.shortcut is None:
        for candidate, fold in batch.wanted:
            if not cancelled.is_set():
                learner, fit = batch.learners[candidate], Fit(candidate, fold)
                yield fit_fold(job, learner, fit, threads, cancelled, batch.partners)
        return
    left, fault = dict.fromkeys(batch.wanted), None
    try:
        for fit in _share(job, batch, batch.shortcut, threads, cancelled):
            del left[fit.candidate, fit.fold]
            yield fit
    except Exception as error:
        name = repr(batch.shortcut.name) if batch.shortcut.name else "after a pipeline's step"
        fault = (
            f"The shortcut {name} failed, so its fits were made one by one. "
            f"{type(error).__name__}: {error}"
        )
    for candidate, fold in left:
        if job.one_at_a_time and fault is None and not cancelled.is_set():
            learner, fit = batch.learners[candidate], Fit(candidate, fold)
            yield fit_fold(job, learner, fit, threads, cancelled, batch.partners)
        else:
            yield Fit(candidate, fold, declined=True, shortcut_fault=fault)


def _share(
    job: Job, batch: FitBatch, shortcut: Shortcut, threads: int, cancelled: threading.Event
) -> Iterator[Fit]:
    candidates, wanted = list(batch.learners), set(batch.wanted)
    folds = FoldSet(job, list(dict.fromkeys(fold for _, fold in batch.wanted)), threads, cancelled)

    @lru_cache(maxsize=128)
    def rows_of(fold: int) -> tuple[Any, Rows | None]:
        return job.scored_rows(fold)

    started = time.perf_counter()
    for answer in shortcut.run(list(batch.learners.values()), folds):
        candidate = candidates[answer.member]
        if (candidate, answer.fold) in wanted:
            learner = batch.learners[candidate]
            fit = Fit(
                candidate,
                answer.fold,
                fit_time=time.perf_counter() - started,
                shortcut=", ".join(filter(None, dict.fromkeys([shortcut.name, *answer.also])))
                or None,
            )
            fit.note_training(learner, answer.fitted)
            seen, valid = rows_of(answer.fold)
            model = fold_model(job, learner, answer.fitted, seen)
            apply_model(job, model, fit, valid, answer.valid, answer.train)
            if answer.valid is not None and answer.is_checked:
                batch.check.require(job, model, fit, valid)
            yield fit
            started = time.perf_counter()
