"""How sure a score is."""

from itertools import pairwise
from typing import Any

import numpy as np

from cvkernel.analysis.uncertainty.design import Shares, design_of, rarer_class, require_no_zeros
from cvkernel.analysis.uncertainty.pseudovalues import pseudovalues
from cvkernel.data.options import require_choice, require_share
from cvkernel.kernels.jit import Array
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.scorer import Scorer, joint_score
from cvkernel.record.mixing import positive_scores
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import NO_PAIRS, ScoredRows
from cvkernel.stats import intervals
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.stats.intervals import Interval, NoIntervalError

BOOTSTRAP_DRAWS = 1000
_FEW_ROWS = 20
OF_ONE_ROW = ("max_error", "neg_max_error")


def interval(record: Record, metric: Any, level: float, method: str | None) -> Interval:
    """Return an interval within the metric's range, or raise `NoIntervalError`."""
    require_choice(method, "method", ("corrected_t", "influence", "bootstrap", None))
    level, method = require_share(level, "level"), method_for(record, method)
    scorer, scores = record.by_fold(metric)
    if record.training.withheld:
        raise NoIntervalError("this result has no scores")
    if record.training.optimistic:
        raise NoIntervalError("the scores are optimistic")
    if method in ("bootstrap", "influence") and record.plan.has_dependent_rows:
        raise NoIntervalError(
            f"the {method} method needs independent rows, not a series in time or points in space"
        )
    if len(skipped := record.skipped(scorer)) == len(scores):
        raise NoIntervalError("no fold has a score")
    record, scores = record.without(skipped), np.delete(scores, skipped)
    require_no_zeros(record, scorer)
    require_pairs(record, scorer)
    if record.scored_rows.inflates(scorer):
        raise NoIntervalError("such small folds inflate it, even for noise. Use fewer, or roc_auc")
    if built_in_name(scorer) in OF_ONE_ROW and record.scored_rows.is_assessment:
        raise NoIntervalError("it is the error of one row")
    if method == "bootstrap":
        found = _bootstrap(record, scorer, level)
    elif method == "influence":
        found = _influence(record, scorer, scores, level)
    else:
        if built_in_name(scorer) in OF_ONE_ROW and record.scored_rows.basis(scorer) == "pooled":
            raise NoIntervalError("it is the error of one row")
        values = pseudovalues(record, scorer)
        known, design = finite_scores(values), design_of(record, scorer, len(values), paired=False)
        shares = Shares(record.scored_rows)
        hidden = shares.hidden_variance(shares.effects(record, scorer))
        found = intervals.corrected_t(known, design, hidden, level)
        if found.std_error <= 1e-12 * abs(found.estimate):
            raise NoIntervalError("every fold has the same score, so there is no spread to go by")
        if scorer.limits == (0, 1) and rarer_class(record.scored_rows) < _FEW_ROWS:
            found = intervals.allow_for_skew(found)
    return found.within(*scorer.limits)


def method_for(record: Record, method: str | None) -> str:
    """Fill in the default, which is the bootstrap where there are no folds to go by."""
    if not record.scored_rows.is_assessment:
        return method or "corrected_t"
    if method == "corrected_t":
        raise NoIntervalError('an assessment has no folds to compare. Use method="bootstrap"')
    return method or "bootstrap"


def lacks_pairs(record: Record, scorer: Scorer) -> bool:
    """Tell whether a metric of order has only its pooled score, which is biased."""
    basis, score = record.estimate(scorer)
    return basis == "pairs" and np.isnan(score)


def require_pairs(record: Record, scorer: Scorer) -> None:
    """Refuse a metric of order that no fold can score."""
    if lacks_pairs(record, scorer):
        raise NoIntervalError(NO_PAIRS)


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
    """Return the joint score of each resample. The same `units` give the same resamples."""
    if scorer.by_segment is None:
        raise NoIntervalError(
            "only this metric's fold scores are known, so it can't be resampled. Pass a Metric"
        )
    scored = record.scored_rows.jointly(scorer, record.stored)
    return resampled_scores(scorer, scored, *units, BOOTSTRAP_DRAWS, 0)


def _bootstrap(record: Record, scorer: Scorer, level: float) -> Interval:
    draws = bootstrap_scores(record, scorer, resampling_units(record.scored_rows))
    draws = draws[np.isfinite(draws)]
    if len(draws) < BOOTSTRAP_DRAWS / 2 or not np.ptp(draws):
        raise NoIntervalError("the resamples have no score, or all have the same one")
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).tolist()
    estimate = joint_score(scorer, record.scored_rows.jointly(scorer, record.stored))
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
