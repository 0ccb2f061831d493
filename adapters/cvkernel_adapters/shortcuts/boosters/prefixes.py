"""Tree prefixes for LightGBM, XGBoost and CatBoost: one fit answers every number of rounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel_adapters.shortcuts.boosters import truncation
from cvkernel_adapters.shortcuts.boosters.settings import CATBOOST, LIGHTGBM, XGBOOST
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, class_name

NAME = "tree prefixes"
_SHORT_RUN = 200
"""Below this many rounds, CatBoost picks cheaper defaults."""


def _rounds(member: Member) -> int:
    """Return the number of rounds, or 0 if it is left to the framework."""
    adapter = member.learner.adapter
    return int(adapter.setting(adapter.round_names) or 0)


def _kin(member: Member) -> Any:
    """Return what the prefixes of one model have in common, or the member if it is none's."""
    params = member.learner.adapter.params
    if not _rounds(member):
        return member
    if class_name(member.models[0]) not in (CATBOOST.classes or ()):
        return None
    if not {"learning_rate", "eta"} & params.keys():  # which CatBoost would pick from the rounds
        return member
    is_pinned = {"max_ctr_complexity", "leaf_estimation_iterations"} <= params.keys()
    spelling = tuple(name for name in CATBOOST.vary if name in params)
    return spelling, is_pinned or _rounds(member) < _SHORT_RUN


def _groups(members: Sequence[Member]) -> list[list[int]]:
    """Group the members' positions, so that each is a prefix of the first in its group."""
    groups: dict[Any, list[int]] = {}
    for place in sorted(range(len(members)), key=lambda place: -_rounds(members[place])):
        groups.setdefault(_kin(members[place]), []).append(place)
    return list(groups.values())


def _run(
    cut: Callable[[Any, int], Any], members: Sequence[Member], folds: FoldSet
) -> Iterator[Answer]:
    """Fit each group's longest model, and cut it down for the others wherever that is exact."""
    for fold in folds.numbers:
        for first, *others in _groups(members):
            if folds.cancelled.is_set():
                return
            longest = members[first].learner.fit(folds.training(fold))
            yield Answer(first, fold, longest)
            for place in others:
                if (model := cut(longest.model, _rounds(members[place]))) is not None:
                    yield Answer(place, fold, replace(longest, model=model))


def _has_prefixes(members: Sequence[Member], folds: FoldSet) -> bool:
    return len(_groups(members)) < len(members)


DECLARATIONS = tuple(
    Declaration(NAME, (takes,), partial(_run, cut), suits=_has_prefixes, least=2)
    for takes, cut in (
        (LIGHTGBM, truncation.cut_lightgbm),
        (XGBOOST, truncation.cut_xgboost),
        (CATBOOST, truncation.cut_catboost),
    )
)
