"""Find folds that follow time, but train on what comes after the rows they score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.stats.audit.features import Feature, features
from cvkernel.stats.audit.findings import Finding

_MOST_FOLDS = 30
_LEAST_SHARE = 0.05


def trains_on_future(X: Any, columns: Sequence[Feature], plan: FoldPlan) -> list[Finding]:
    """Check a plan that goes forward, or whose folds are periods, against the time columns.

    A table may have other dates, such as of birth, so one column that agrees clears the plan.
    """
    if plan.spacing is not None or (plan.timeline is not None and plan.timeline.has_dates):
        return []
    folds = np.unique(np.linspace(0, len(plan) - 1, _MOST_FOLDS).astype(int)).tolist()
    findings = []
    for name in [column.name for column in columns if column.is_time]:
        times = next(features(X, name)).values.astype(float)
        if len(np.unique(times[~np.isnan(times)])) < 3:
            continue
        if not plan.is_forward and not _are_periods(times, plan):
            continue
        early, n_scored = np.zeros(plan.n_rows, bool), 0
        for train, valid in map(plan.__getitem__, folds):
            known, n_scored = times[train][~np.isnan(times[train])], n_scored + len(valid)
            if len(known):  # a few mistyped dates are no reason for a finding
                early[valid] |= times[valid] < np.quantile(known, 0.99, method="higher")
        rows = np.flatnonzero(early)
        if (share := len(rows) / min(n_scored, plan.n_rows)) < _LEAST_SHARE:
            return []
        cause = "go forward, but not by" if plan.is_forward else "are periods of"
        findings.append(
            Finding(
                "time",
                f"The folds {cause} column {name!r}: {share:.0%} of the scored rows have a model "
                "that was trained on their future.",
                "If the model will predict later rows, use cvk.make_time_folds on this column.",
                name,
                rows,
            )
        )
    return findings[:1]


def _are_periods(times: Array, plan: FoldPlan) -> bool:
    """Tell whether each fold is one run of time, but for those it shares with its neighbours."""
    ids, known = np.atleast_2d(plan.fold_ids)[0], ~np.isnan(times)
    in_time = ids[known][np.lexsort((ids[known], times[known]))]
    n_folds = int(plan.repeat_bounds[1])
    return 10 * n_folds <= len(in_time) and int(np.count_nonzero(np.diff(in_time))) <= 2 * n_folds
