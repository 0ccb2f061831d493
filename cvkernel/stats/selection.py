"""Adjust the p-values of tests against a run that was selected for having the best score.

Any of n equal runs may come first, so all n(n - 1) / 2 pairs could raise a false alarm, and not
only the n - 1 that are tested. But a pair is tested only if its leader beats all the other runs
too. So this is Bonferroni's bound over all pairs, times the chance of that.
"""

import numpy as np
from scipy import special

from cvkernel.kernels.jit import Array

_GAPS = np.linspace(0.01, 10, 500)
"""The gap between two standard normal scores, in units of its own deviation."""
_MIDPOINTS = np.linspace(-4, 4, 81)


def against_the_best(t: Array, freedom: Array) -> Array:
    """Return a p-value for each other run's claim to be the best, from its paired t statistic.

    As in Holm's method, the clearest loser goes first, and then no longer counts among the runs.
    """
    p_values = 2 * special.stdtr(freedom, -np.abs(t))
    order, adjusted = np.argsort(p_values), np.empty(len(t))
    below_leader = special.ndtr(_MIDPOINTS + _GAPS[:, None] / np.sqrt(2))
    for n_runs, place in zip(range(len(t) + 1, 1, -1), order, strict=True):
        leads = np.average(below_leader ** (n_runs - 2), axis=1, weights=np.exp(-(_MIDPOINTS**2)))
        alarms = _alarms_by_gap(float(t[place]), float(freedom[place]))
        share = np.average(leads, weights=alarms) if alarms.any() else 1.0
        adjusted[place] = p_values[place] * share * n_runs * (n_runs - 1) / 2
    adjusted[order] = np.maximum.accumulate(adjusted[order])
    return np.clip(adjusted, p_values, 1)


def _alarms_by_gap(t: float, freedom: float) -> Array:
    """Weigh each gap by its density, and by the chance of a standard error that makes it `t`."""
    with np.errstate(divide="ignore", over="ignore"):
        small_enough = special.chdtr(freedom, freedom * np.square(_GAPS / t))
    return np.asarray(np.exp(-(_GAPS**2) / 2) * small_enough)
