"""Judge one column at a time: is it an entity's id, or does it give the target away?"""

from typing import Literal, NamedTuple

import numpy as np

from cvkernel.data.wording import words_in
from cvkernel.kernels.jit import Array
from cvkernel.stats.audit.features import Feature
from cvkernel.stats.audit.similarity import Outcome

_ID_WORDS = {"id", "uid", "uuid", "guid", "key", "#", "subject", "patient", "user", "customer"}
_ID_WORDS |= {"client", "account", "session", "device", "speaker", "participant", "group", "entity"}
_STEADY_PAIRS = 8192


class Suspect(NamedTuple):
    """A column, the share of the target's variance that it explains, and its distinct values."""

    role: Literal["entity", "giveaway"]
    feature: Feature
    strength: float
    levels: int


def judge(feature: Feature, outcome: Outcome, n_classes: int) -> Suspect | None:
    """Judge a column of rows that are in random order. `n_classes` is 0 for amounts."""
    order = np.argsort(feature.values)
    ordered = feature.values[order]
    same = (ordered[1:] == ordered[:-1]) | (ordered[:-1] != ordered[:-1])  # gaps sort last
    levels = len(order) - int(np.count_nonzero(same))
    if levels < 2:
        return None
    # A column with about one value per class is another name for the class.
    if levels > 1.5 * n_classes and (strength := _as_entity(feature, outcome, order, same, levels)):
        return Suspect("entity", feature, strength, levels)
    strength = outcome.along(order)
    if strength > 0.7 and len(order) < _STEADY_PAIRS:
        # On few rows the order within ties matters, so average over several.
        rng = np.random.default_rng(0)
        cells = np.append(0, np.cumsum(~same))
        draws = range(min(_STEADY_PAIRS // len(order), 64))
        orders = (order[np.argsort(cells + rng.random(len(order)))] for _ in draws)
        strength = float(np.mean([outcome.along(shuffled) for shuffled in orders]))
    if strength >= (0.9 if n_classes == 2 else 0.94):
        return Suspect("giveaway", feature, strength, levels)
    return None


def _as_entity(feature: Feature, outcome: Outcome, order: Array, same: Array, levels: int) -> float:
    """Return the similarity of rows that share a value, or 0 unless the column acts as an id."""
    named = _is_named_as_id(feature.name)
    if feature.kind == "dates" or levels < (5 if named else 20) or not same.any():
        return 0.0
    known = feature.values[order]
    known = known[known == known]
    if known.dtype.kind == "f" and (np.floor(known) != known).any():
        return 0.0
    order, same = order[: len(known)], same[: len(known) - 1]
    starts = np.append(0, np.flatnonzero(~same) + 1)
    sizes = np.diff(starts, append=len(order))
    if sizes.max() > len(order) / (2 if named else 4):
        return 0.0
    within = outcome.along(order, same)
    if within < (0.1 if named else 0.3):
        return 0.0
    if feature.kind == "numbers" and not named:
        # A quantity, such as an hour or an age, has like targets at neighbouring values too.
        cells = np.arange(1, len(starts)).repeat(sizes[:-1])
        partners = order[starts[cells] + np.arange(len(cells)) % sizes[cells]]
        values = outcome.values
        if outcome.similarity(values[order[: len(cells)]], values[partners]) > 0.6 * within:
            return 0.0
    return within


def _is_named_as_id(name: object) -> bool:
    return not _ID_WORDS.isdisjoint(words_in(name)[-1:])


def is_determined_by(feature: Feature, other: Feature) -> bool:
    """Tell whether rows that agree in `other` also agree in `feature`."""
    order = np.argsort(other.values)
    keys, values = other.values[order], np.nan_to_num(feature.values[order])
    return not ((keys[1:] == keys[:-1]) & (values[1:] != values[:-1])).any()
