"""Tree prefixes for LightGBM, XGBoost and CatBoost: one fit answers every number of rounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel_adapters.shortcuts.boosters import truncation
from cvkernel_adapters.shortcuts.boosters.settings import CATBOOST, LIGHTGBM, XGBOOST
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, class_name
from cvkernel_adapters.shortcuts.trees.prefixes import NAME

_SHORT_RUN = 200
"""Below this many rounds, CatBoost picks cheaper defaults."""
_CUTS = {
    known.takes({}): cut
    for known, cut in (
        (LIGHTGBM, truncation.cut_lightgbm),
        (XGBOOST, truncation.cut_xgboost),
        (CATBOOST, truncation.cut_catboost),
    )
}


def _rounds(member: Member) -> int:
    adapter = member.learner.adapter
    is_catboost = class_name(adapter.model) in CATBOOST.classes
    return int(adapter.setting(adapter.round_names) or (1000 if is_catboost else 100))


def _family(member: Member) -> Any:
    """Return what the prefixes of one model have in common, or the member if it is none's."""
    model, params = member.models[0], member.learner.adapter.params
    takes = next((takes for takes in _CUTS if takes.accepts(model)), None)
    if takes is None:
        return member
    if class_name(model) not in CATBOOST.classes:
        return takes.family(model)
    if not {"learning_rate", "eta"} & params.keys():  # which CatBoost would pick from the rounds
        return member
    is_pinned = {"max_ctr_complexity", "leaf_estimation_iterations"} <= params.keys()
    spelling = tuple(name for name in CATBOOST.rounds if name in params)
    return takes.family(model), spelling, is_pinned or _rounds(member) < _SHORT_RUN


def prefix_groups(members: Sequence[Member]) -> list[list[int]]:
    """Group the members' positions, so that each is a prefix of the first in its group."""
    if len(set(map(_rounds, members))) == 1:
        return [[place] for place in range(len(members))]
    groups: dict[Any, list[int]] = {}
    for place in sorted(range(len(members)), key=lambda place: -_rounds(members[place])):
        groups.setdefault(_family(members[place]), []).append(place)
    return list(groups.values())


def answer_group(
    members: Sequence[Member], group: Sequence[int], fold: int, fit: Callable[[Member], Any]
) -> Iterator[Answer]:
    """Fit a group's longest model, and cut it down for the others wherever that is exact."""
    longest = fit(members[group[0]])
    yield Answer(group[0], fold, longest, also=(NAME,) * (len(group) > 1))
    for place in group[1:]:
        cut = next(cut for takes, cut in _CUTS.items() if takes.accepts(members[place].models[0]))
        model = cut(longest.model, _rounds(members[place]))
        fitted = fit(members[place]) if model is None else replace(longest, model=model)
        yield Answer(place, fold, fitted, also=(NAME,))


def _fit(folds: FoldSet, fold: int, member: Member) -> Any:
    return member.learner.fit(folds.training(fold))


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    groups = prefix_groups(members)
    for fold in folds.numbers:
        for group in groups:
            if not folds.cancelled.is_set():
                yield from answer_group(members, group, fold, partial(_fit, folds, fold))


def _has_prefixes(members: Sequence[Member], folds: FoldSet) -> bool:
    return len(prefix_groups(members)) < len(members)


DECLARATIONS = tuple(
    Declaration(NAME, (takes,), _run, suits=_has_prefixes, least=2) for takes in _CUTS
)
