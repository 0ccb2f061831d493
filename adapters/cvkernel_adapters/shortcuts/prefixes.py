"""Answer a grid over the number of trees from one fit: a shorter model is a prefix of a longer one.

An adapter takes part with `prefix_family()`, which gives its other settings and its size, and
`truncated(fitted)`, which cuts a larger model of its family down to its own size. It may also have
`staged`, which predicts for several sizes in one pass over the trees.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel_adapters.shortcuts.families import families


def prefix_shortcuts(adapters: Sequence[Any], folds: FoldSet) -> list[Shortcut]:
    """Find the candidates that differ only in their number of trees."""
    if len(adapters) < 2 or folds.job.params:
        return []
    keys = [(adapter.prefix_family() or [None])[0] for adapter in adapters]
    return [Shortcut("tree prefixes", members, _answer) for members in families(keys)]


def _answer(adapters: Sequence[Any], folds: FoldSet) -> Iterator[Answer]:
    sizes = [adapter.prefix_family()[1] for adapter in adapters]
    order = sorted(range(len(adapters)), key=lambda member: -sizes[member])
    largest = adapters[order[0]]
    for fold in folds.numbers:
        fitted, staged = largest.fit(folds.training(fold)), {}
        if (
            hasattr(largest, "staged")
            and folds.job.needs
            and (X := folds.scored_inputs(fold)) is not None
        ):
            staged = largest.staged(fitted, X, sizes, folds.job.target)
        for member in order:
            model = fitted if member == order[0] else adapters[member].truncated(fitted)
            yield Answer(member, fold, model, staged.get(sizes[member]))
