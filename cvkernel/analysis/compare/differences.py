"""Test the difference between two runs on the same folds."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from cvkernel.analysis.uncertainty.design import Shares, design_of, rarer_class
from cvkernel.analysis.uncertainty.intervals import (
    bootstrap_scores,
    method_for,
    require_pairs,
    resampling_units,
)
from cvkernel.analysis.uncertainty.pseudovalues import pseudovalues
from cvkernel.data.options import require_choice
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scorer, joint_score
from cvkernel.record.run import Record
from cvkernel.stats import intervals
from cvkernel.stats.intervals import Interval, NoIntervalError

Method = Literal["corrected_t", "bootstrap", None]


class Difference(NamedTuple):
    """One run's score less another's, with its interval and its two-sided test."""

    difference: float
    low: float
    high: float
    t: float
    p_value: float
    freedom: int


@dataclass(frozen=True, eq=False)
class Paired:
    """Runs with their `scores` by one metric.

    `bound(left, right, level)` gives a difference's interval and its degrees of freedom.
    """

    scorer: Scorer
    scores: dict[Any, float]
    bound: Callable[[Any, Any, float], tuple[Interval, int]]

    def test(self, left: Any, right: Any, level: float) -> Difference:
        """Test the difference between two of the runs, or raise `NoIntervalError`."""
        found, freedom = self.bound(left, right, level)
        span = self.scorer.limits[1] - self.scorer.limits[0]
        mean, low, high, error, _ = found.within(-span, span)
        t = mean / error if error else math.copysign(math.inf, mean) if mean else 0.0
        return Difference(mean, low, high, t, intervals.two_sided_p(t, freedom), freedom)


def pair_up(records: Mapping[Any, Record], metric: Any, method: Method) -> Paired:
    """Score comparable runs by one metric, and prepare to test their differences."""
    require_choice(method, "method", get_args(Method))
    if optimistic := [name for name, record in records.items() if record.training.optimistic]:
        warnings.warn(
            f"The scores of {optimistic} are optimistic, which favours them.", stacklevel=4
        )
    scorer = _shared_scorer(records, metric)
    scorers = {name: _own_scorer(name, record, scorer) for name, record in records.items()}
    skipped = sorted({fold for name, r in records.items() for fold in r.skipped(scorers[name])})
    records = {name: record.without(skipped) for name, record in records.items()}
    for name, record in records.items():
        require_pairs(record, scorers[name])
    # Runs on the same folds need not all have been told of the groups or the times.
    plans = {name: record.plan for name, record in records.items()}
    informed = max(
        plans, key=lambda name: (plans[name].has_dependent_rows, plans[name].groups is not None)
    )
    if method_for(records[informed], method) == "bootstrap":
        return _by_bootstrap(records, scorer, records[informed])
    return _by_folds(records, scorers, scorer, informed)


def _shared_scorer(records: Mapping[Any, Record], metric: Any) -> Scorer:
    """Find a metric among the runs' own, with its function if any of them has that."""
    first = next(iter(records.values()))
    name = first.scorers[0].name if metric is None else metric
    own = [s for record in records.values() for s in record.scorers if s.name == name]
    if own:
        return max(own, key=lambda scorer: scorer.by_segment is not None)
    return first.scorer_for(metric)


def _own_scorer(name: Any, record: Record, scorer: Scorer) -> Scorer:
    """Return what scores a run by the shared metric, once that is known to mean the same there."""
    own = next((each for each in record.scorers if each.name == scorer.name), None)
    if record.training.withheld:
        return own or record.scorers[0]  # all its scores are NaN
    if scorer.by_segment is None:
        if own is None:
            raise ValueError(
                f"{name!r} has no scores for {scorer.name!r}, and they can't be computed from its "
                "predictions. Pass the Metric itself, or choose another metric."
            )
        return own
    try:
        scores = record.by_fold(scorer)[1]
    except ValueError as error:
        raise ValueError(f"{name!r} can't be scored. {error}") from None
    if own is not None and not np.allclose(record.fold_scores[own.name], scores, equal_nan=True):
        raise ValueError(f"{scorer.name!r} means another metric in {name!r}, such as other costs.")
    return own if own is not None and own.by_segment is not None else scorer


def _by_folds(
    records: Mapping[Any, Record], scorers: Mapping[Any, Scorer], scorer: Scorer, informed: Any
) -> Paired:
    estimates = {name: record.estimate(scorers[name]) for name, record in records.items()}
    scored = {name: r for name, r in records.items() if not r.training.withheld}
    if len({estimates[name][0] for name in scored}) > 1:
        raise ValueError(
            f"Some runs have only fold scores for {scorer.name!r}. Pass the Metric itself."
        )
    values = {name: pseudovalues(record, scorers[name]) for name, record in scored.items()}
    n_values, shares = (
        max(map(len, values.values()), default=1),
        Shares(records[informed].scored_rows),
    )
    design = design_of(records[informed], scorers[informed], n_values, paired=True)
    effects = {name: shares.effects(record, scorer) for name, record in scored.items()}

    def bound(left: Any, right: Any, level: float) -> tuple[Interval, int]:
        with np.errstate(invalid="ignore"):
            gaps = values.get(left, np.nan) - values.get(right, np.full(1, np.nan))
        if len(gaps := gaps[np.isfinite(gaps)]) < 2:
            advice = '. Try method="bootstrap"' * (not records[informed].plan.has_dependent_rows)
            raise NoIntervalError(f"fewer than two folds have a score{advice}")
        hidden = shares.hidden_variance(effects[left] - effects[right])
        return intervals.corrected_t(gaps, design, hidden, level), design.freedom(len(gaps))

    return Paired(scorer, {name: score for name, (_, score) in estimates.items()}, bound)


def _by_bootstrap(records: Mapping[Any, Record], scorer: Scorer, informed: Record) -> Paired:
    if informed.plan.has_dependent_rows:
        raise NoIntervalError(
            "the bootstrap method needs independent rows, not a series in time or points in space"
        )
    units, n_units = resampling_units(informed.scored_rows)
    for name, record in records.items():
        if record.plan.groups is not None and not same_partition(
            units, resampling_units(record.scored_rows)[0]
        ):
            raise ValueError(
                f"{name!r} has other groups than the rest, so the resamples can't be paired. "
                "Evaluate all with the same groups."
            )
    draws = {name: bootstrap_scores(r, scorer, (units, n_units)) for name, r in records.items()}
    scores = {
        name: math.nan
        if r.training.withheld
        else joint_score(scorer, r.scored_rows.jointly(scorer, r.stored))
        for name, r in records.items()
    }
    count = int(min(n_units, rarer_class(informed.scored_rows)))

    def bound(left: Any, right: Any, level: float) -> tuple[Interval, int]:
        with np.errstate(invalid="ignore"):
            gaps = draws[left] - draws[right]
        estimate = scores[left] - scores[right]
        return intervals.bootstrap_t(estimate, gaps, count, level), count - 1

    return Paired(scorer, scores, bound)


def same_partition(left: Array | None, right: Array | None) -> bool:
    """Tell whether the same rows share a group, however the groups are numbered."""
    if left is None or right is None:
        return left is right
    return np.array_equal(pd.factorize(left)[0], pd.factorize(right)[0])
