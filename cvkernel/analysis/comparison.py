"""Whether results on the same folds differ."""

import math
import warnings
from collections.abc import Mapping
from itertools import combinations
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from cvkernel.analysis.design import Shares, design_of
from cvkernel.analysis.uncertainty import finite_scores
from cvkernel.data.custom import are_same
from cvkernel.data.options import require_share
from cvkernel.record.run import Record
from cvkernel.stats import intervals


@runtime_checkable
class Result(Protocol):
    """What users hold, and pass back: a `CVResult`."""

    @property
    def record(self) -> Record:
        """Its stored predictions."""


def records_of(results: Mapping[Any, Result]) -> dict[Any, Record]:
    """Return each named result's record."""
    if not isinstance(results, Mapping) or not all(isinstance(r, Result) for r in results.values()):
        raise TypeError("Pass a dict that maps a name to each CVResult.")
    return {name: result.record for name, result in results.items()}


def require_comparable(records: Mapping[Any, Record]) -> Record:
    """Refuse runs whose scored rows, folds, targets or weights differ, and return the first."""
    if len(records) < 2:
        raise ValueError("This needs at least two results.")
    (first_name, first), *others = records.items()
    for name, other in others:
        ours, theirs = first.scored_rows, other.scored_rows
        left, right = ours.blank, theirs.blank
        same = {
            "fold plans": all(map(np.array_equal, ours.order, theirs.order)),
            "targets": (first.task, left.target.positive) == (other.task, right.target.positive)
            and are_same(left.truth, right.truth)
            and np.array_equal(np.asarray(left.target.classes), np.asarray(right.target.classes)),
            "queries": np.array_equal(
                np.asarray(left.target.queries), np.asarray(right.target.queries)
            ),
            "sample weights": np.array_equal(np.asarray(left.weights), np.asarray(right.weights)),
        }
        for what, is_same in same.items():
            if not is_same:
                raise ValueError(
                    f"{first_name!r} and {name!r} have different {what}, so their folds can't be "
                    "paired. Evaluate both with the same y, cv and seed."
                )
    return first


def compare(
    results: Mapping[Any, Result], metric: Any = None, *, level: float = 0.95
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
    return paired_tests(records_of(results), metric, level)


def paired_tests(records: Mapping[Any, Record], metric: Any, level: float) -> pd.DataFrame:
    """Make the table of `compare`."""
    first = require_comparable(records)
    level = require_share(level, "level")
    if optimistic := [name for name, record in records.items() if record.training.optimistic]:
        warnings.warn(
            f"The scores of {optimistic} are optimistic, which favours them.", stacklevel=3
        )
    scorer = first.by_fold(metric)[0]
    scores = {name: record.by_fold(scorer)[1] for name, record in records.items()}
    for name, record in records.items():
        if (own := record.fold_scores.get(scorer.name)) is not None:
            if scorer.by_segment and not np.allclose(own, scores[name], equal_nan=True):
                raise ValueError(
                    f"{scorer.name!r} means another metric in {name!r}, such as other costs."
                )
            scores[name] = own
    design, shares = design_of(first, scorer, paired=True), Shares(first.scored_rows)
    effects = {name: shares.effects(record, scorer) for name, record in records.items()}
    pairs, rows = list(combinations(records, 2)), []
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
