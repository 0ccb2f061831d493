"""The `cv_results_` of a search, in scikit-learn's layout."""

import numbers
import warnings
from typing import Any

import numpy as np
import scipy.stats

from cvkernel.engine.scores import ScoreTable
from cvkernel.kernels.jit import Array


def cv_results(candidates: list[dict[str, Any]], scores: ScoreTable) -> dict[str, Any]:
    """Lay out `cv_results_`."""

    def spread(name: str, table: Array) -> dict[str, Array]:
        return {f"mean_{name}": table.mean(axis=1), f"std_{name}": table.std(axis=1)}

    def by_fold(name: str, table: Array) -> dict[str, Array]:
        return {f"split{fold}_{name}": column for fold, column in enumerate(table.T)} | spread(
            name, table
        )

    results: dict[str, Any] = spread("fit_time", scores.fit_times) | spread(
        "score_time", scores.predict_times
    )
    for name in dict.fromkeys(name for params in candidates for name in params):
        results[f"param_{name}"] = _masked_column(candidates, name)
    results["params"] = candidates
    for name, table in scores.valid.items():
        results |= by_fold(f"test_{name}", table)
        means = results[f"mean_test_{name}"]
        if not np.isfinite(means).all():
            warnings.warn(f"One or more of the test scores are non-finite: {means}", stacklevel=3)
        ranks = scipy.stats.rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"rank_test_{name}"] = ranks.astype(np.int32)
        if name in scores.train:
            results |= by_fold(f"train_{name}", scores.train[name])
    return results


def _masked_column(candidates: list[dict[str, Any]], name: str) -> Any:
    given = {position: params[name] for position, params in enumerate(candidates) if name in params}
    is_numeric = all(isinstance(value, numbers.Real | np.bool_) for value in given.values())
    dtype = np.array(list(given.values())).dtype if is_numeric else object
    column: Any = np.ma.MaskedArray(np.empty(len(candidates), dtype), mask=True)
    for position, value in given.items():
        column[position] = value
    return column
