"""How sure a score is, and whether two results differ."""

import math
import warnings
from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data.options import require_choice, require_share
from cvkernel.kernels.jit import Array
from cvkernel.metrics.metric import Scorer
from cvkernel.metrics.names import built_in_name
from cvkernel.results.design import Shares, design_of, rarer_class
from cvkernel.results.predictor import positive_scores
from cvkernel.results.record import Sheet
from cvkernel.results.result import CVResult, mean_known
from cvkernel.stats import intervals
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.stats.intervals import Interval, NoIntervalError

BOOTSTRAP_DRAWS = 1000
_FEW_ROWS = 20


def interval(result: CVResult, metric: Any, level: float, method: str | None) -> Interval:
    """Return an interval within the metric's range, or raise `NoIntervalError`."""
    require_choice(method, "method", ("corrected_t", "influence", "bootstrap", None))
    level = require_share(level, "level")
    scorer, scores = result.by_fold(metric)
    if result.training.optimistic:
        raise NoIntervalError("the scores are optimistic")
    if method in ("bootstrap", "influence") and result.plan.times is not None:
        raise NoIntervalError(f"the {method} method needs independent rows, not a series in time")
    if method == "bootstrap":
        found = _bootstrap(result, scorer, level)
    elif method == "influence":
        found = _influence(result, scorer, scores, level)
    else:
        known = _known(scores)
        shares = Shares(result.sheet)
        hidden = shares.hidden_variance(shares.effects(result, scorer))
        found = intervals.corrected_t(
            known, design_of(result.sheet, scorer, paired=False), hidden, level
        )
        if found.std_error <= 1e-12 * abs(found.estimate):
            raise NoIntervalError("every fold has the same score, so there is no spread to go by")
        if scorer.limits == (0, 1) and rarer_class(result.sheet) < _FEW_ROWS:
            found = intervals.allow_for_skew(found)
    return found.within(*scorer.limits)


def _known(scores: Array) -> Array:
    known: Array = scores[np.isfinite(scores)]
    if len(known) < 2:
        raise NoIntervalError("fewer than two folds have a score")
    return known


def resampling_units(sheet: Sheet) -> tuple[Array, int]:
    """Return each scored row's group, or else its row, numbered from 0, and how many there are."""
    rows, groups = sheet.order[0], sheet.plan.groups
    units = rows if groups is None else groups.codes[rows]
    present = np.bincount(units) > 0
    return (np.cumsum(present) - 1)[units], int(present.sum())


def _bootstrap(result: CVResult, scorer: Scorer, level: float) -> Interval:
    if scorer.by_segment is None:
        raise NoIntervalError("only this metric's fold scores are known, so it can't be resampled")
    repeats = result.sheet.pooled(result.stored)
    draws = resampled_scores(scorer, repeats, *resampling_units(result.sheet), BOOTSTRAP_DRAWS, 0)
    draws = draws[np.isfinite(draws)]
    if len(draws) < BOOTSTRAP_DRAWS / 2 or not np.ptp(draws):
        raise NoIntervalError("the resamples have no score, or all have the same one")
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).tolist()
    return Interval(mean_known(scorer(repeats)), low, high, float(draws.std(ddof=1)), "bootstrap")


def _influence(result: CVResult, scorer: Scorer, scores: Array, level: float) -> Interval:
    sheet, scored = result.sheet, result.scored
    if built_in_name(scorer) != "roc_auc" or result.task != "binary":
        raise NoIntervalError("the influence curve is for a binary task's roc_auc")
    if sheet.weights is not None or np.isnan(scores).any():
        raise NoIntervalError("the influence curve needs both classes in each fold, and no weights")
    values, found = positive_scores(result.stored, 1), []
    groups = None if sheet.plan.groups is None else sheet.plan.groups.codes[sheet.order[0]]
    for first, last in pairwise(sheet.plan.repeat_bounds):
        bounds = scored.bounds[first : last + 1]
        rows = slice(bounds[0], bounds[-1])
        members = None if groups is None else groups[rows]
        found.append(
            intervals.influence_auc(
                scored.truth[rows], values[rows], bounds - bounds[0], members, level
            )[:4]
        )
    estimate, low, high, error = np.mean(found, axis=0).tolist()  # repeats bring no new rows
    if error == 0:
        raise NoIntervalError("every pair of rows is ranked the same way")
    return Interval(estimate, low, high, error, "influence")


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
        ours, theirs = first.sheet, other.sheet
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
    design, shares = design_of(first.sheet, scorer, paired=True), Shares(first.sheet)
    effects = {name: shares.effects(result, scorer) for name, result in results.items()}
    pairs, rows = list(combinations(results, 2)), []
    for left, right in pairs:
        gaps = _known(scores[left] - scores[right])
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
