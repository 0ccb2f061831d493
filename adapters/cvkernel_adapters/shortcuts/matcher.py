"""Give each candidate to the first shortcut that takes it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import sklearn

from cvkernel.contract.learner import Learner
from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel_adapters.shortcuts import (
    binned,
    booster_prefixes,
    columns,
    in_step,
    linear,
    neighbours,
    prefixes,
    steps,
    svm,
    text,
)
from cvkernel_adapters.shortcuts.declaration import Declaration, Member, Run

DECLARATIONS: tuple[Declaration, ...] = (
    *linear.DECLARATIONS,
    *in_step.DECLARATIONS,
    *svm.DECLARATIONS,
    *neighbours.DECLARATIONS,
    *binned.DECLARATIONS,
    *prefixes.DECLARATIONS,
    *booster_prefixes.DECLARATIONS,
    *text.DECLARATIONS,
    *columns.DECLARATIONS,
    *steps.DECLARATIONS,
)
"""Those that take a model to its end come first, and then those that leave the rest of it."""

_PLAIN_CONFIG = {
    "transform_output": "default",
    "array_api_dispatch": False,
    "enable_metadata_routing": False,
}


def match(learners: Sequence[Learner], folds: FoldSet) -> list[Shortcut]:
    """Find the shortcuts for these candidates. Those that leave a rest come back here with it."""
    if folds.job.params or not _PLAIN_CONFIG.items() <= sklearn.get_config().items():
        return []
    left = {place: learner for place, learner in enumerate(learners) if not learner.stops_early}
    found = []
    for index, declaration in enumerate(DECLARATIONS):
        families: dict[Any, dict[int, Member]] = {}
        for place, learner in left.items() if len(left) >= declaration.least else ():
            if (member := declaration.take(learner)) is not None:
                family = declaration.family(member) if len(left) > 1 else None
                families.setdefault(family, {})[place] = member
        for places in families.values():
            members = list(places.values())
            if len(members) >= declaration.least and declaration.suits(members, folds):
                run = declaration.start(members, folds) if declaration.start else declaration.run
                assert run is not None
                work = partial(_run, index, run)
                found.append(Shortcut(declaration.name, (*places,), work, declaration.joins_folds))
                left = {place: learner for place, learner in left.items() if place not in places}
    return found


def _run(index: int, run: Run, learners: Sequence[Learner], folds: FoldSet) -> Iterable[Answer]:
    # A declaration holds functions that can't be pickled, so a worker finds it by its place.
    return run([m for m in map(DECLARATIONS[index].take, learners) if m is not None], folds)
