"""Whether results on the same folds differ."""

import math
import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.design import Shares, design_of
from cvkernel.analysis.uncertainty import finite_scores
from cvkernel.data.options import require_share
from cvkernel.results.result import CVResult
from cvkernel.stats import intervals


def require_comparable(results: Mapping[Any, CVResult]) -> CVResult:
    """Refuse results that differ in plan, targets or weights, and return the first."""
    if not isinstance(results, Mapping) or not all(
        isinstance(r, CVResult) for r in results.values()
    ):
        raise TypeError("Pass a dict that maps a name to each CVResult.")
    if len(results) < 2:
        raise ValueError("This needs at least two results.")
    (first_name, first), *others = results.items()
    for name, other in others:
        ours, theirs = first.scored_rows, other.scored_rows
        same = {
            "fold plans": ours.plan == theirs.plan,
            "targets": ours.target.task == theirs.target.task
            and np.array_equal(ours.target.truth, theirs.target.truth)
            and np.array_equal(np.asarray(ours.target.classes), np.asarray(theirs.target.classes)),
            "sample weights": np.array_equal(np.asarray(ours.weights), np.asarray(theirs.weights)),
        }
        for what, is_same in same.items():
            if not is_same:
                raise ValueError(
                    f"{first_name!r} and {name!r} have different {what}, so their folds can't be "
                    "paired. Evaluate both with the same y, cv and seed."
                )
    return first


def compare(
    results: Mapping[Any, CVResult], metric: Any = None, *, level: float = 0.95
) -> pd.DataFrame:
    """Test each pair of results for a difference, fold by fold, with the corrected t test.

    The table has a row per pair `(a, b)`. `difference` is a's mean score less b's, `low` and `high`
    bound it, `p_value` is two-sided, and `p_adjusted` allows for the number of pairs (Holm).

    Examples
    --------
    >>> y, plan = [1.0, 2.5, 3.0, 4.0], cvk.make_folds(4, 2, shuffle=False)
    >>> near = cvk.from_predictions(y, [1.0, 2.5, 3.0, 5.0], plan)
    >>> far = cvk.from_predictions(y, [3.0, 2.5, 3.0, 9.0], plan)
    >>> cvk.compare({"near": near, "far": far}, "mae")["difference"].to_dict()
    {('near', 'far'): -1.5}
    """
    first = require_comparable(results)
    level = require_share(level, "level")
    if optimistic := [name for name, result in results.items() if result.training.optimistic]:
        warnings.warn(
            f"The scores of {optimistic} are optimistic, which favours them.", stacklevel=2
        )
    scorer = first.by_fold(metric)[0]
    scores = {name: result.by_fold(scorer)[1] for name, result in results.items()}
    for name, result in results.items():
        if (own := result.fold_scores.get(scorer.name)) is not None:
            if scorer.by_segment and not np.allclose(own, scores[name], equal_nan=True):
                raise ValueError(
                    f"{scorer.name!r} means another metric in {name!r}, such as other costs."
                )
            scores[name] = own
    design, shares = design_of(first.scored_rows, scorer, paired=True), Shares(first.scored_rows)
    effects = {name: shares.effects(result, scorer) for name, result in results.items()}
    pairs, rows = list(combinations(results, 2)), []
    for left, right in pairs:
        gaps = finite_scores(scores[left] - scores[right])
        span = scorer.limits[1] - scorer.limits[0]
        hidden = shares.hidden_variance(effects[left] - effects[right])
        found = intervals.corrected_t(gaps, design, hidden, level)
        mean, low, high, error, _ = found.within(-span, span)
        t = mean / error if error else math.copysign(math.inf, mean) if mean else 0.0
        rows.append((mean, low, high, t, intervals.two_sided_p(t, design.freedom(len(gaps)))))
    table = pd.DataFrame(
        rows,
        pd.MultiIndex.from_tuples(pairs, names=["a", "b"]),
        ["difference", "low", "high", "t", "p_value"],
    )
    table["p_adjusted"] = intervals.holm(table["p_value"].to_numpy())
    table.attrs["metric"] = scorer.name
    return table
