"""Whether results on the same folds differ."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from cvkernel.analysis.compare.differences import Method, pair_up, same_partition
from cvkernel.data.custom import are_same
from cvkernel.data.options import require_share
from cvkernel.record.run import Record
from cvkernel.stats.intervals import holm

_SAME_FOLDS = "Evaluate both with the same y, cv and seed."
_SAME_ROWS = "Assess both on the same rows, with models for the same classes."


@runtime_checkable
class Result(Protocol):
    """What users hold, and pass back: a `CVResult`."""

    @property
    def record(self) -> Record:
        """Its stored predictions."""


def records_of(results: Mapping[Any, Result]) -> dict[Any, Record]:
    """Return each named result's record."""
    if not isinstance(results, Mapping) or not all(isinstance(r, Result) for r in results.values()):
        raise TypeError("Pass a dict that maps a name to each CVResult. A search's is its .best.")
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
            "targets": first.task == other.task
            and are_same(left.truth, right.truth)
            and np.array_equal(np.asarray(left.target.classes), np.asarray(right.target.classes)),
            "positive classes": left.target.positive == right.target.positive,
            "queries": same_partition(left.target.queries, right.target.queries),
            "sample weights": np.array_equal(np.asarray(left.weights), np.asarray(right.weights)),
        }
        for what, is_same in same.items():
            if not is_same:
                raise ValueError(
                    f"{first_name!r} and {name!r} have different {what}, so their folds can't be "
                    f"paired. {_SAME_ROWS if ours.is_assessment else _SAME_FOLDS}"
                )
    return first


def compare(
    results: Mapping[Any, Result],
    metric: Any = None,
    *,
    level: float = 0.95,
    method: Method = None,
) -> pd.DataFrame:
    """Test each pair of results for a difference.

    Parameters
    ----------
    results
        A name for each `CVResult`. They must have the same scored rows, folds, targets and weights.
    metric
        By default, the first result's first metric.
    level
        The level of the intervals.
    method
        "corrected_t" compares the learners, fold by fold. "bootstrap" compares the fitted models'
        scores on the same resamples of the rows, or of the groups. Either way, a metric of order
        such as AUC compares only rows of one fold. The default is the first, or for the results
        of `assess` the second.

    Returns
    -------
    DataFrame
        A row per pair `(a, b)`. `difference` is a's score less b's, `low` and `high` bound it,
        `p_value` is two-sided, and `p_adjusted` allows for the number of pairs (Holm).

    Examples
    --------
    >>> y, plan = [1.0, 2.5, 3.0, 4.0], cvk.make_folds(4, 2, shuffle=False)
    >>> near = cvk.from_predictions(y, [1.0, 2.5, 3.0, 5.0], plan)
    >>> far = cvk.from_predictions(y, [3.0, 2.5, 3.0, 9.0], plan)
    >>> cvk.compare({"near": near, "far": far}, "mae")["difference"].to_dict()
    {('near', 'far'): -1.5}
    """
    return paired_tests(records_of(results), metric, level, method)


def require_scores(name: Any, record: Record) -> None:
    """Refuse to test against a run that withholds its scores."""
    if record.training.withheld:
        raise ValueError(
            f"{name!r} has no scores to compare, since all rows took part in making its members. "
            "Evaluate a TunedModel with blend=True, or nest a stack."
        )


def paired_tests(
    records: Mapping[Any, Record], metric: Any, level: float, method: Method = None
) -> pd.DataFrame:
    """Make the table of `compare`."""
    require_comparable(records)
    for name, record in records.items():
        require_scores(name, record)
    level = require_share(level, "level")
    paired, pairs = pair_up(records, metric, method), list(combinations(records, 2))
    table = pd.DataFrame(
        [paired.test(left, right, level) for left, right in pairs],
        pd.MultiIndex.from_tuples(pairs, names=["a", "b"]),
    ).drop(columns="freedom")
    table["p_adjusted"] = holm(table["p_value"].to_numpy())
    table.attrs["metric"] = paired.scorer.name
    return table
