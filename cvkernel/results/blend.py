"""`blend`."""

from collections.abc import Mapping
from typing import Any, Literal

from cvkernel.analysis.blend import blending
from cvkernel.analysis.compare.comparison import records_of
from cvkernel.results.result import CVResult


def blend(
    results: Mapping[Any, CVResult],
    metric: Any = None,
    *,
    method: Literal["fitted", "mean", "rank"] = "fitted",
) -> CVResult:
    """Blend results that share a plan and a target, with no refit.

    Parameters
    ----------
    results
        A name for each `CVResult`.
    metric
        What the weights are fitted for, and the blend's first score. By default, the first
        result's first metric.
    method
        "fitted" finds weights that are zero or more and add up to one. Each fold is scored with
        weights that were fitted without its rows, and `.weights`, fitted on all rows, predict new
        ones. "mean" weighs all alike. "rank" averages the ranks of two-class scores, whatever
        their scales, and gives decision values. It takes a ranking task's scores too.

    Examples
    --------
    >>> y, plan = np.arange(6) / 2, cvk.make_folds(6, 3)
    >>> low, high = cvk.from_predictions(y, y - 1, plan), cvk.from_predictions(y, y + 3, plan)
    >>> cvk.blend({"low": low, "high": high}, "rmse").weights.round(2).to_dict()
    {'low': 0.75, 'high': 0.25}
    """
    return CVResult(blending.blend(records_of(results), metric, method))
