"""Choose a search's winner: the best candidate, or the simplest within a standard error of it."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvkernel.analysis.notebook_text import number
from cvkernel.analysis.uncertainty.intervals import resampling_units
from cvkernel.data.wording import nearest
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.tuning.stages import Stages
from cvkernel.tuning.standings import Standings
from cvkernel.tuning.table import shown_candidates

_DRAWS = 200
_EDGE = 0.02
"""A drawn value is at an edge if it is within this share of its range."""
_SHARES = re.compile("sample|fraction|ratio|max_features|rsm")
"""The hyperparameters that end at 1."""
_CAPS = re.compile("max_(depth|leaves)$")
"""Those for which a booster takes 0 or -1 as no limit."""


@dataclass(frozen=True)
class Simplicity:
    """An order of candidates. `ways` is the `simpler` of `search`, which documents it."""

    ways: Mapping[str, Any]

    def check(self, candidates: Sequence[Mapping[str, Any]]) -> None:
        """Refuse an order that doesn't suit the candidates."""
        names = dict.fromkeys(name for params in candidates for name in params)
        for name, way in self.ways.items():
            if name not in names:
                raise ValueError(
                    f"simpler has {name!r}, which isn't searched.{nearest(name, names)}"
                )
            if not (
                isinstance(way, list | tuple) or (isinstance(way, str) and way in ("low", "high"))
            ):
                raise ValueError(
                    f'simpler[{name!r}] must be "low", "high" or a list of values with the '
                    f"simplest first, not {way!r:.40}."
                )
            for params in candidates:
                if name in params and _place(way, name, params[name]) is None:
                    raise ValueError(
                        f"simpler[{name!r}] has no place for {params[name]!r:.40}. Make it a list "
                        "of all the values, with the simplest first."
                    )

    def key(self, params: Mapping[str, Any]) -> list[float]:
        """Sort the simplest first. A candidate that lacks a hyperparameter comes last."""
        places = (_place(w, n, params[n]) if n in params else None for n, w in self.ways.items())
        return [math.inf if place is None else place for place in places]

    def sort(self, board: Standings, candidates: Sequence[int]) -> list[int]:
        """Sort candidates, and equally simple ones by their standing."""
        return sorted(candidates, key=lambda c: (self.key(board.params[c]), board.standing(c)))


def _place(way: Any, name: str, value: Any) -> float | None:
    if not isinstance(way, str):
        return way.index(value) if value in way else None
    value = math.inf if value is None else value  # which stands for no limit
    if not isinstance(value, numbers.Real):
        return None
    size = math.inf if _CAPS.search(name) and value <= 0 else float(value)
    return size if way == "low" else -size


def standard_error(board: Standings) -> float:
    """Return that of the best score: from its folds, or by bootstrap where they are no guide."""
    best = board.best[0]
    scores = board.fold_merits(best)
    scores = scores[np.isfinite(scores)]
    if (board.basis == "mean" and len(scores) > 1) or board.scorer.by_segment is None:
        return float(scores.std(ddof=1) / math.sqrt(len(scores))) if len(scores) > 1 else 0.0
    scored = board.scored_rows.jointly(board.scorer, board.predictions.get(best))
    units, seed = resampling_units(board.scored_rows), board.run.job.seed
    draws = resampled_scores(board.scorer, scored, *units, _DRAWS, seed)
    draws = draws[np.isfinite(draws)]
    return float(draws.std(ddof=1)) if len(draws) > 1 else 0.0


def _within_a_standard_error(stages: Stages, simplicity: Simplicity) -> list[int]:
    """A dropped candidate's estimate is rough, so it counts as near within two."""
    board = stages.board
    best, error = board.best[0], standard_error(board)

    def is_near(candidate: int) -> bool:
        behind = board.merits[best] - board.sign * stages.race.estimate(candidate)
        if not board.is_complete(candidate):
            return behind <= 2 * error
        # A mean that leaves out more folds is no rival.
        return behind <= error and board.standing(candidate)[:-1] == board.standing(best)[:-1]

    return simplicity.sort(board, [best, *filter(is_near, shown_candidates(board))])


def finish_simplest(stages: Stages, simplicity: Simplicity) -> None:
    """A race drops candidates that are well within a standard error. Run those that might win."""
    while stages.board.best and not stages.is_over():
        first = _within_a_standard_error(stages, simplicity)[0]
        if stages.board.is_complete(first):
            return
        stages.finish(first)


def simplest(stages: Stages, simplicity: Simplicity) -> tuple[int, list[str]]:
    """Return the winner by the one-standard-error rule, with a note that says so."""
    board = stages.board
    near = filter(board.is_complete, _within_a_standard_error(stages, simplicity))
    best = board.sign * board.merits[board.best[0]]
    return next(near), [
        f"The winner is the simplest candidate within one standard error "
        f"({number(standard_error(board))}) of the best score, {number(best)}."
    ]


def edge_notes(board: Standings, winner: int, ranges: Mapping[str, Any] | None) -> list[str]:
    """Name the winner's values that are at an edge of their `ranges`, or else of the grid."""
    edges = []
    for name, value in board.params[winner].items():
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            continue
        if ranges is None:
            side, end = _side_of_grid(board, winner, name), value
        else:
            side, end = _side_of_range(ranges.get(name), float(value))
        if side and not _is_limit(name, end, side):
            edges.append(f"{name}={float(value):.4g} ({side} end)")
    advice = "A wider range may score better."
    return [f"The winner lies at the edge of a range: {', '.join(edges)}. {advice}"] * bool(edges)


def _side_of_grid(board: Standings, winner: int, name: str) -> str | None:
    """Either of two values is an edge, and a tie says that going on would change nothing."""
    places = {
        c: _place("low", name, params[name])
        for c, params in enumerate(board.params)
        if name in params
    }
    own = places[winner]
    assert own is not None
    others = {c: place for c, place in places.items() if place is not None and place != own}
    if len({*others.values()}) < 2 or any(board.merits[c] == board.merits[winner] for c in others):
        return None
    return "low" if own < min(others.values()) else "high" if own > max(others.values()) else None


def _side_of_range(drawn: Any, value: float) -> tuple[str | None, Any]:
    if drawn is None or not drawn.low <= value <= drawn.high or drawn.single():
        return None, None
    low, at, high = map(math.log if drawn.log else float, (drawn.low, value, drawn.high))
    if min(at - low, high - at) > _EDGE * (high - low):
        return None, None
    return ("low", drawn.low) if at - low < high - at else ("high", drawn.high)


def _is_limit(name: str, end: Any, side: str) -> bool:
    """Tell whether the hyperparameter can hardly go any further."""
    if side == "high":
        is_endless = _place("low", name, end) == math.inf
        return bool(is_endless or (end == 1 and _SHARES.search(name.rpartition("__")[2])))
    least = 2 if name.endswith(("min_samples_split", "num_leaves", "max_leaf_nodes")) else 1
    return bool(end == 0 or (isinstance(end, numbers.Integral) and end in (least, -1)))
