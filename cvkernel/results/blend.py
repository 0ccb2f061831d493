"""`blend`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from cvkernel.analysis.blend import blending
from cvkernel.analysis.compare.leaderboard import read_records
from cvkernel.results.result import CVResult


def blend(
    results: Mapping[Any, CVResult] | str | os.PathLike[str],
    metric: Any = None,
    *,
    method: Literal["fitted", "mean", "rank"] = "fitted",
    weights: Mapping[Any, float] | Sequence[float] | None = None,
    trust: bool = False,
) -> CVResult:
    """Blend results that share a plan and a target, with no refit.

    Parameters
    ----------
    results
        A name for each `CVResult`, or a folder with a saved result in each subfolder.
    metric
        What the weights are fitted for, and the blend's first score. By default, the first
        result's first metric.
    method
        "fitted" finds weights that are zero or more and add up to one. Each fold is scored with
        weights that were fitted without its rows, and `.weights`, fitted on all rows, predict new
        ones. "mean" weighs all alike. "rank" averages the ranks of two-class scores, whatever
        their scales, and gives decision values. It takes a ranking task's scores too.
    weights
        Fixed weights for the mean or the mean rank, by name or in order. None are then fitted.
    trust
        As for `load`, for the models in a folder.

    Examples
    --------
    >>> y, plan = np.arange(6) / 2, cvk.make_folds(6, 3)
    >>> low, high = cvk.from_predictions(y, y - 1, plan), cvk.from_predictions(y, y + 3, plan)
    >>> cvk.blend({"low": low, "high": high}, "rmse").weights.round(2).to_dict()
    {'low': 0.75, 'high': 0.25}
    """
    return CVResult(blending.blend(read_records(results, trust), metric, method, weights))
