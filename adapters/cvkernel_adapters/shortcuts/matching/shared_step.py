"""Fit a pipeline's first step by its own method, once per fold, and hand the fold to the rest."""

from collections.abc import Iterator, Sequence

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.pipelines.resampling import is_resampler
from cvkernel_adapters.scikit.threads import is_thread_safe
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, Takes
from cvkernel_adapters.shortcuts.matching.rest import fit_rest


def run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    """Answer members that have the same first step."""
    first = members[0].learner.first
    assert first is not None
    # With nothing to share, other people's code is called just as an ordinary fit would call it.
    is_known = is_resampler(first.model) or is_thread_safe(settings.components(first.model))
    for number in folds.numbers:
        step, fold = first.fit(folds.training(number))
        valid = train = None
        if is_known or len(members) > 1:
            valid, train = (
                None if rows is None else first.transform(step, rows)
                for rows in (folds.scored_inputs(number), folds.scored_training_inputs(number))
            )
        yield from fit_rest(members, folds, number, [step], fold, valid, train)


DECLARATION = Declaration("shared steps", (Takes(None),), run, least=2, leaves_rest=True)
