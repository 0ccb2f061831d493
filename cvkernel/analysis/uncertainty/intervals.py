"""How sure a score is."""

from itertools import pairwise
from typing import Any

import numpy as np

from cvkernel.analysis.uncertainty.design import Shares, design_of, rarer_class
from cvkernel.data.options import require_choice, require_share
from cvkernel.kernels.jit import Array
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.scorer import Scorer
from cvkernel.record.mixing import positive_scores
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats import intervals
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.stats.intervals import Interval, NoIntervalError

BOOTSTRAP_DRAWS = 1000
_FEW_ROWS = 20


def interval(record: Record, metric: Any, level: float, method: str | None) -> Interval:
    """Return an interval within the metric's range, or raise `NoIntervalError`."""
    require_choice(method, "method", ("corrected_t", "influence", "bootstrap", None))
    level = require_share(level, "level")
    scorer, scores = record.by_fold(metric)
    if record.training.withheld:
        raise NoIntervalError("this blend has no scores")
    if record.training.optimistic:
        raise NoIntervalError("the scores are optimistic")
    if method in ("bootstrap", "influence") and record.plan.is_forward:
        raise NoIntervalError(f"the {method} method needs independent rows, not a series in time")
    if method == "bootstrap":
        found = _bootstrap(record, scorer, level)
    elif method == "influence":
        found = _influence(record, scorer, scores, level)
    else:
        known = finite_scores(scores)
        shares = Shares(record.scored_rows)
        hidden = shares.hidden_variance(shares.effects(record, scorer))
        found = intervals.corrected_t(known, design_of(record, scorer, paired=False), hidden, level)
        if found.std_error <= 1e-12 * abs(found.estimate):
            raise NoIntervalError("every fold has the same score, so there is no spread to go by")
        if scorer.limits == (0, 1) and rarer_class(record.scored_rows) < _FEW_ROWS:
            found = intervals.allow_for_skew(found)
    return found.within(*scorer.limits)


def finite_scores(scores: Array) -> Array:
    """Return the folds' scores that are defined, of which an interval needs two."""
    known: Array = scores[np.isfinite(scores)]
    if len(known) < 2:
        raise NoIntervalError("fewer than two folds have a score")
    return known


def resampling_units(scored_rows: ScoredRows) -> tuple[Array, int]:
    """Return each scored row's group, or else its row, numbered from 0, and how many there are."""
    rows, groups = scored_rows.order[0], scored_rows.plan.groups
    units = rows if groups is None else groups.codes[rows]
    present = np.bincount(units) > 0
    return (np.cumsum(present) - 1)[units], int(present.sum())


def bootstrap_scores(record: Record, scorer: Scorer, units: tuple[Array, int]) -> Array:
    """Return the pooled score of each resample. The same `units` give the same resamples."""
    if scorer.by_segment is None:
        raise NoIntervalError(
            "only this metric's fold scores are known, so it can't be resampled. Pass a Metric"
        )
    repeats = record.scored_rows.pooled(record.stored)
    return resampled_scores(scorer, repeats, *units, BOOTSTRAP_DRAWS, 0)


def _bootstrap(record: Record, scorer: Scorer, level: float) -> Interval:
    draws = bootstrap_scores(record, scorer, resampling_units(record.scored_rows))
    draws = draws[np.isfinite(draws)]
    if len(draws) < BOOTSTRAP_DRAWS / 2 or not np.ptp(draws):
        raise NoIntervalError("the resamples have no score, or all have the same one")
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).tolist()
    estimate = record.pooled_by(scorer)
    return Interval(estimate, low, high, float(draws.std(ddof=1)), "bootstrap")


def _influence(record: Record, scorer: Scorer, scores: Array, level: float) -> Interval:
    scored_rows, scored = record.scored_rows, record.scored
    if built_in_name(scorer) != "roc_auc" or record.task != "binary":
        raise NoIntervalError("the influence curve is for a binary task's roc_auc")
    if scored_rows.weights is not None or np.isnan(scores).any():
        raise NoIntervalError("the influence curve needs both classes in each fold, and no weights")
    values, found = positive_scores(record.stored, 1), []
    groups = (
        None
        if scored_rows.plan.groups is None
        else scored_rows.plan.groups.codes[scored_rows.order[0]]
    )
    for first, last in pairwise(scored_rows.plan.repeat_bounds):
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
