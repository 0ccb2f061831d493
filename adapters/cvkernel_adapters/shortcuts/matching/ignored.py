"""Fit once for the candidates that differ only in settings which their model ignores."""

from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass, replace
from typing import Any

from cvkernel.contract.learner import Stages
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel_adapters.scikit.settings import twin
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    Run,
    Takes,
    key_of,
)
from cvkernel_adapters.shortcuts.matching.draws import draw_unused_seed

NAME = "ignored settings"


def answer_once(
    declaration: Declaration, run: Run, members: Sequence[Member], folds: FoldSet
) -> Iterator[Answer]:
    """Give `run` one of each set of twins, and copy its answers for the others."""
    if (takes := declaration.steps[-1]).ignores is None:
        yield from run(members, folds)
        return
    twins: dict[Any, list[int]] = {}
    for place, member in enumerate(members):
        *steps, last = member.models
        twins.setdefault(key_of([*steps, takes.in_effect(last)]), []).append(place)
    groups = list(twins.values())
    for answer in run([members[first] for first, *_ in groups], folds):
        group = groups[answer.member]
        for place in group:
            model = members[place].models[-1]
            if place != group[0] and not members[place].learner.is_seeded:
                draw_unused_seed(model, folds.job)
            own = {name: getattr(model, name) for name in takes.ignored(model)}
            also = (*answer.also, *[NAME] * (len(group) > 1))
            yield replace(answer, member=place, fitted=_with(answer.fitted, own), also=also)


def _with(fitted: Any, settings: dict[str, Any]) -> Any:
    if isinstance(fitted, Stages):
        return fitted._replace(rest=_with(fitted.rest, settings))
    if is_dataclass(fitted):  # a booster's fit
        return replace(fitted, model=_with(fitted.model, settings))  # type: ignore
    return twin(fitted, **settings)


def _fit_each(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    for fold in folds.numbers:
        for place, member in enumerate(members):
            yield Answer(place, fold, member.learner.fit(folds.training(fold)))


def by_own_fit(takes: Takes) -> Declaration:
    """Declare that models with nothing else to share get one ordinary fit for all twins."""
    fixed = replace(takes, vary={}, allows={**takes.vary, **takes.allows})
    return Declaration(NAME, (fixed,), _fit_each, least=2)
