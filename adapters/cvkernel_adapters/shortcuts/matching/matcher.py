"""Give each candidate to the first shortcut that takes it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sklearn

from cvkernel.contract.learner import Learner
from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel.kernels.background import are_worth_using
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters.shortcuts import neighbours
from cvkernel_adapters.shortcuts.boosters import prefixes as booster_prefixes
from cvkernel_adapters.shortcuts.columns import shared_columns
from cvkernel_adapters.shortcuts.linear import from_moments, glm
from cvkernel_adapters.shortcuts.matching import shared_step
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, Run
from cvkernel_adapters.shortcuts.matching.draws import order_matters
from cvkernel_adapters.shortcuts.matching.ignored import answer_once
from cvkernel_adapters.shortcuts.matching.proof import is_proved
from cvkernel_adapters.shortcuts.svm import shared_kernel
from cvkernel_adapters.shortcuts.text import shared_counts
from cvkernel_adapters.shortcuts.trees import prefixes, ranked
from cvkernel_adapters.shortcuts.wrappers import svm_members


def _leads_to_a_shortcut(members: Sequence[Member], folds: FoldSet) -> bool:
    return any(
        declaration.least == 1 and not declaration.leaves_rest and declaration.take(stage)
        for stage in members[0].learner.stages()[1:]
        for declaration in DECLARATIONS
    )


DECLARATIONS: tuple[Declaration, ...] = (
    *from_moments.DECLARATIONS,
    *glm.DECLARATIONS,
    *shared_kernel.DECLARATIONS,
    svm_members.DECLARATION,
    *neighbours.DECLARATIONS,
    *ranked.DECLARATIONS,
    *prefixes.DECLARATIONS,
    *booster_prefixes.DECLARATIONS,
    *shared_counts.DECLARATIONS,
    *shared_columns.DECLARATIONS,
    shared_step.DECLARATION,
    # A step that no other candidate has shares nothing itself, and so goes unnamed.
    replace(shared_step.DECLARATION, name="", least=1, suits=_leads_to_a_shortcut),
)
"""Those that take a model to its end come first, and then those that leave the rest of it."""

_PLAIN_CONFIG = {
    "transform_output": "default",
    "array_api_dispatch": False,
    "enable_metadata_routing": False,
}


def is_plain(folds: FoldSet) -> bool:
    """Tell whether a job's fits depend on nothing but the models and the data."""
    return not folds.job.params and _PLAIN_CONFIG.items() <= sklearn.get_config().items()


def match(learners: Sequence[Learner], folds: FoldSet) -> list[Shortcut]:
    """Find the shortcuts for these candidates. Those that leave a rest come back here with it."""
    if not is_plain(folds):
        return []
    left = {place: learner for place, learner in enumerate(learners) if not learner.stops_early}
    found, is_grouped = [], len(left) > 1 and not order_matters(left.values(), folds.job)
    for index, declaration in enumerate(DECLARATIONS):
        families: dict[Any, dict[int, Member]] = {}
        for place, learner in left.items() if len(left) >= declaration.least else ():
            if (member := declaration.take(learner)) is not None:
                family = declaration.family(member) if is_grouped else place
                families.setdefault(family, {})[place] = member
        for places in families.values():
            members = list(places.values())
            if (
                len(members) >= declaration.least
                and declaration.suits(members, folds)
                and _has_kernels(declaration, members, folds)
                and is_proved(declaration, members, folds)
            ):
                work = partial(_run, index, declaration.runner(members, folds))
                kinds = {member.learner.name: member.learner for member in reversed(members)}
                holds_gil = any(_holds_gil(declaration, each) for each in kinds.values())
                how = declaration.joins_folds, holds_gil
                found.append(Shortcut(declaration.name, (*places,), work, *how))
                left = {place: learner for place, learner in left.items() if place not in places}
    return found


def _has_kernels(declaration: Declaration, members: Sequence[Member], folds: FoldSet) -> bool:
    """Tell whether a shortcut's kernels are compiled, or worth waiting for."""
    if declaration.kernels is None:
        return True
    names, seconds = zip(*(declaration.kernels(member, folds) for member in members), strict=True)
    at_once = min(usable_cores(), len(members) * len(folds.numbers))
    return are_worth_using(names[0], sum(seconds) * len(folds.numbers) / at_once)


def _holds_gil(declaration: Declaration, learner: Learner) -> bool:
    """Tell whether a shortcut ends in the last model's own fit, and that holds the GIL."""
    learner, ends = learner.stages()[-1], [declaration]
    if declaration.leaves_rest:
        ends = [d for d in DECLARATIONS if not d.leaves_rest and d.take(learner)]
    return learner.holds_gil and all(end.calls_own_fit for end in ends)


def _run(index: int, run: Run, learners: Sequence[Learner], folds: FoldSet) -> Iterable[Answer]:
    # A declaration holds functions that can't be pickled, so a worker finds it by its place.
    members = [m for m in map(DECLARATIONS[index].take, learners) if m is not None]
    return answer_once(DECLARATIONS[index], run, members, folds)
