"""The table of a search's candidates."""

from bisect import bisect_left
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.kernels.jit import Array
from cvkernel.tuning.leaderboard import Leaderboard


def tabulate(
    leaderboard: Leaderboard, candidates: list[dict[str, Any]], errors: dict[int, str]
) -> pd.DataFrame:
    """Make the table. Complete candidates rank first, then those that lasted longest."""
    failed = np.isin(np.arange(len(candidates)), list(errors))
    complete = (leaderboard.done == leaderboard.n_folds) & ~failed
    columns: dict[str, Any] = {"params": candidates}
    for name in dict.fromkeys(name for params in candidates for name in params):
        values = [params.get(name) for params in candidates]
        is_plain = len({*map(type, values)}) == 1 and isinstance(values[0], int | float | str)
        columns[f"param_{name}"] = (
            values if is_plain else pd.Series(values, dtype=object).infer_objects()
        )
    for position, (name, scores) in enumerate(leaderboard.scores.items()):
        mean, std = _mean_and_std(np.where(failed[:, None], np.nan, scores))
        if position == 0:  # where no fold has a score, the merit is the pooled one
            pooled = np.isnan(mean) & complete & np.isfinite(leaderboard.merits)
            mean[pooled] = leaderboard.sign * leaderboard.merits[pooled]
        columns |= {f"mean_{name}": mean, f"std_{name}": std}
    standings = list(
        zip(
            np.where(failed, 1, -leaderboard.done).tolist(),
            (-leaderboard.merits).tolist(),
            strict=True,
        )
    )
    ordered = sorted(standings)
    columns |= {
        "rank": [bisect_left(ordered, standing) + 1 for standing in standings],
        "status": np.where(failed, "failed", np.where(complete, "complete", "dropped")),
        "folds": leaderboard.done,
        "fit_time": leaderboard.fit_times.sum(axis=1),
        "shortcut": leaderboard.shortcuts,
        "error": [errors.get(candidate) for candidate in range(len(candidates))],
    }
    return pd.DataFrame(columns, pd.RangeIndex(len(candidates), name="candidate"))


def _mean_and_std(scores: Array) -> tuple[Array, Array]:
    """Summarise each row without its NaNs."""
    known = ~np.isnan(scores)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = scores.sum(axis=1, where=known) / known.sum(axis=1)
        squares = np.square(scores - mean[:, None]).sum(axis=1, where=known)
        return mean, np.sqrt(squares / np.maximum(known.sum(axis=1) - 1, 0))
