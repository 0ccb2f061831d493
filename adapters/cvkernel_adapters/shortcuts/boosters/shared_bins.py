"""Bin each training fold once, for all of a booster's candidates."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.limits import thread_settings
from cvkernel_adapters.shortcuts.boosters.datasets import bin_fold, fit_binned, least_leaf
from cvkernel_adapters.shortcuts.boosters.prefixes import answer_group, prefix_groups
from cvkernel_adapters.shortcuts.boosters.settings import CATBOOST, LIGHTGBM, XGBOOST
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member


class _Cancelled(threading.Event):
    """Ends one batch's fits, and is also set once the whole run is given up."""

    def __init__(self, run: threading.Event):
        super().__init__()
        self._run = run

    def is_set(self) -> bool:
        return super().is_set() or self._run.is_set()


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


def _side_by_side(
    members: Sequence[Member], waiting: deque[list[int]], folds: FoldSet, fold: int, width: int
) -> Iterator[Answer]:
    """Work on `width` threads, this one included, and hand on the answers between its own fits."""
    share = replace(folds, threads=folds.threads // width, cancelled=_Cancelled(folds.cancelled))
    ready: deque[Answer] = deque()

    def assist() -> None:
        with thread_settings(share.threads):
            for answer in _work(members, waiting, share, fold):
                ready.append(answer)

    def finished() -> Iterator[Answer]:
        while ready:
            yield ready.popleft()

    with ThreadPoolExecutor(width - 1, "cvkernel-binned") as pool, thread_settings(share.threads):
        try:
            helpers = [pool.submit(assist) for _ in range(width - 1)]
            for answer in _work(members, waiting, share, fold):
                yield answer
                yield from finished()
            for helper in as_completed(helpers):
                yield from finished()
                helper.result()
        finally:
            share.cancelled.set()


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    groups = prefix_groups(members)
    groups.sort(key=lambda group: -least_leaf(members[group[0]].learner.adapter.params))
    # Spare cores go to several candidates at once, each on bins of its own.
    is_alone = folds.job.one_at_a_time or members[0].learner.threads
    width = 1 if is_alone else max(min(folds.threads, len(groups) // 2), 1)
    for fold in folds.numbers:
        if width == 1:
            yield from _work(members, deque(groups), folds, fold)
        else:
            yield from _side_by_side(members, deque(groups), folds, fold, width)


def _has_several_fits(members: Sequence[Member], folds: FoldSet) -> bool:
    return len(prefix_groups(members)) > 1


DECLARATIONS = tuple(
    Declaration(
        "binned data",
        (known.takes(known.trees | known.ensembles),),
        _run,
        suits=_has_several_fits,
        least=2,
    )
    for known in (LIGHTGBM, XGBOOST, CATBOOST)
)
