"""The table of a search's candidates."""

from bisect import bisect_left
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.kernels.jit import Array
from cvkernel.tuning.racing import Race
from cvkernel.tuning.standings import Standings


def shown_candidates(board: Standings) -> list[int]:
    """Return the best candidate of each trial."""
    return [board.best_of(trial) for trial in board.trials if trial]


def tabulate(board: Standings, race: Race, winner: int) -> pd.DataFrame:
    """Make the table. After the winner rank the complete ones, then those that lasted longest."""
    shown = shown_candidates(board)
    status = np.array([_status(board, candidate) for candidate in shown])
    merits = np.array(board.merits)[shown]
    columns: dict[str, Any] = {"params": [board.params[candidate] for candidate in shown]}
    columns |= parameter_columns(columns["params"])
    for scorer in board.run.scorers:
        scores = board.table.valid[scorer.name][shown]
        mean, std = _mean_and_std(np.where((status == "failed")[:, None], np.nan, scores))
        if board.scored_rows.basis(scorer) != "mean":
            has_run = [board.done[c] and c not in board.errors for c in shown]
            mean[:] = [
                board.score(c, scorer) if ok else np.nan
                for c, ok in zip(shown, has_run, strict=True)
            ]
            std[:] = np.nan
        elif scorer is board.scorer:  # where no fold has a score, the merit is the pooled one
            pooled = np.isnan(mean) & (status == "complete") & np.isfinite(merits)
            mean[pooled] = board.sign * merits[pooled]
        columns |= {f"mean_{scorer.name}": mean, f"std_{scorer.name}": std}
    is_simplest = winner != board.best[0]
    standings = [(is_simplest and c != winner, *board.standing(c)) for c in shown]
    ordered, seconds = sorted(standings), board.table.fit_times.sum(axis=1)
    trial_seconds = np.bincount(board.trial_of, seconds[: len(board.trial_of)])
    columns |= {
        "estimate": [*map(race.estimate, shown)],
        "rank": [bisect_left(ordered, standing) + 1 for standing in standings],
        "status": status,
        "folds": np.array(board.done)[shown],
        "fit_time": trial_seconds[np.array(board.trial_of)[shown]],
        "shortcut": [*map(board.shortcuts.get, shown)],
        "error": [str(board.errors[c]) if c in board.errors else None for c in shown],
    }
    return table_of(columns)


def table_of(columns: dict[str, Any]) -> pd.DataFrame:
    """Number the rows of the columns."""
    return pd.DataFrame(columns, pd.RangeIndex(len(columns["params"]), name="candidate"))


def parameter_columns(candidates: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a column for each hyperparameter."""
    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for params in candidates for name in params):
        values = [params.get(name) for params in candidates]
        is_plain = len({*map(type, values)}) == 1 and isinstance(values[0], int | float | str)
        columns[f"param_{name}"] = (
            values if is_plain else pd.Series(values, dtype=object).infer_objects()
        )
    return columns


def _status(board: Standings, candidate: int) -> str:
    if candidate in board.errors:
        return board.ruled_out.get(candidate, "failed")
    if board.is_complete(candidate):
        return "complete"
    return "dropped" if candidate in board.dropped else "stopped"


def _mean_and_std(scores: Array) -> tuple[Array, Array]:
    """Summarise each row without its NaNs."""
    known = ~np.isnan(scores)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = scores.sum(axis=1, where=known) / known.sum(axis=1)
        squares = np.square(scores - mean[:, None]).sum(axis=1, where=known)
        return mean, np.sqrt(squares / np.maximum(known.sum(axis=1) - 1, 0))
