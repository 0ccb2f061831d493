"""Bin each training fold once, for all of a booster's candidates."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.kernels.limits import at_most
from cvkernel.kernels.threads import map_threads
from cvkernel_adapters.shortcuts.binning import bin_fold, fit_binned, least_leaf
from cvkernel_adapters.shortcuts.booster_prefixes import answer_group, prefix_groups
from cvkernel_adapters.shortcuts.booster_settings import CATBOOST, LIGHTGBM, XGBOOST
from cvkernel_adapters.shortcuts.declaration import Declaration, Member, Takes


def _work(
    members: Sequence[Member], waiting: deque[list[int]], folds: FoldSet, fold: int
) -> Iterator[Answer]:
    """Answer groups of prefixes until none is waiting."""
    binned = bin_fold(members[0].learner.adapter, folds.training(fold))
    while not folds.cancelled.is_set():
        try:
            group = waiting.popleft()
        except IndexError:
            return
        yield from answer_group(
            members, group, fold, lambda member: fit_binned(member.learner.adapter, binned)
        )


def _finish(threads: int, work: Iterator[Answer]) -> list[Answer]:
    with at_most(threads, "openmp"):
        return list(work)


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    groups = prefix_groups(members)
    groups.sort(key=lambda group: -least_leaf(members[group[0]].learner.adapter.params))
    # Spare cores go to several candidates at once, each on bins of its own.
    is_alone = folds.job.one_at_a_time or members[0].learner.threads
    width = 1 if is_alone else max(min(folds.threads, len(groups) // 2), 1)
    share = replace(folds, threads=folds.threads // width)
    for fold in folds.numbers:
        waiting = deque(groups)
        lanes = [_work(members, waiting, share, fold) for _ in range(width)]
        for answers in lanes if width == 1 else map_threads(partial(_finish, share.threads), lanes):
            yield from answers


def _has_several_fits(members: Sequence[Member], folds: FoldSet) -> bool:
    return len(prefix_groups(members)) > 1


DECLARATIONS = tuple(
    Declaration(
        "binned data",
        (Takes(known.classes, known.rounds | known.trees | known.ensembles, known.rest),),
        _run,
        suits=_has_several_fits,
        least=2,
    )
    for known in (LIGHTGBM, XGBOOST, CATBOOST)
)
