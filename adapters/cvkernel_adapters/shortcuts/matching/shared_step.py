"""Fit the first step of a pipeline once per fold, for all the candidates that have it in common."""

from collections.abc import Iterator, Sequence

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, Takes
from cvkernel_adapters.shortcuts.matching.rest import fit_rest


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    first = members[0].learner.first
    assert first is not None
    for number in folds.numbers:
        step, fold = first.fit(folds.training(number))
        valid = folds.scored_inputs(number)
        valid = None if valid is None else first.transform(step, valid)
        yield from fit_rest(members, folds, number, [step], fold, valid)


DECLARATIONS = (Declaration("shared steps", (Takes(None),), _run, least=2, leaves_rest=True),)
