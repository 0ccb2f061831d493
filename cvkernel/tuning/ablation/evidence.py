"""What some seeds' paired runs say about a difference, and whether more seeds could change that.

Its noise has two sources, which are crossed: the rows, and the seeds. Resampling the rows shows
the first, with the part of the second that differs from row to row. Any more spread between the
seeds belongs to whole fits, and is added (Cameron, Gelbach and Miller, 2011).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from cvkernel.kernels.jit import Array
from cvkernel.stats.intervals import two_sided_p

_COEFFICIENTS = 3
_SEEDS_FOR_A_VERDICT = 4
"""Fewer may agree by luck, and so hide the spread between the seeds."""


class Evidence(NamedTuple):
    """A mean `difference` over `n_seeds`, with its standard `error`, and one seed's variance."""

    difference: float
    error: float
    freedom: float
    n_seeds: int
    seed_variance: float

    def reach(self, level: float) -> float:
        """Return half the width of the interval."""
        return float(special.stdtrit(self.freedom, (1 + level) / 2)) * self.error

    @property
    def p_value(self) -> float:
        """The two-sided test of no difference."""
        if not self.error:
            return float(not self.difference)
        return two_sided_p(self.difference / self.error, self.freedom)

    def is_in_doubt(self, level: float, most_seeds: int) -> bool:
        """Tell whether the seeds that are left could well change the verdict at this `level`."""
        left = self.seed_variance * (1 / self.n_seeds - 1 / most_seeds)
        if not left > 0:
            return False
        size, drift = abs(self.difference), math.sqrt(left)
        if self.n_seeds >= _SEEDS_FOR_A_VERDICT and size - 3 * drift > self.reach(level):
            return False
        last_error = math.sqrt(max(self.error**2 - left, 0))
        return bool(size + drift > special.ndtri((1 + level) / 2) * last_error)


UNKNOWN = Evidence(math.nan, math.nan, math.nan, 1, math.nan)


def weigh(ours: Array, theirs: Array, n_units: int, n_rows: int) -> Evidence:
    """Compare two runs. Each has a row per seed: its score, and then that of each resample."""
    with np.errstate(invalid="ignore"):
        gaps = ours - theirs
    seen, draws = gaps[:, 0], gaps[:, 1:][:, np.isfinite(gaps[:, 1:]).all(axis=0)]
    n_seeds, n_draws = draws.shape
    if 2 * n_draws < gaps.shape[1] or not np.isfinite(seen).all():
        return UNKNOWN
    # A resample's variance is (n - 1) / n of a new sample's, which matters with few groups.
    draws = (draws - draws.mean(axis=1, keepdims=True)) * math.sqrt(n_units / (n_units - 1))
    # A column that this sample happens to give no weight changes no prediction, and so shows no
    # noise. The score's own variance over the number of rows is about one fitted coefficient's.
    unseen = _COEFFICIENTS * np.ma.masked_invalid(theirs[0, 1:]).var() / n_rows
    of_rows = draws.mean(axis=0).var(ddof=1) + unseen
    # Less the first seed's, so that seeds which change nothing give exactly 0.
    by_row = (draws - draws[0]).var(axis=0, ddof=1).mean()
    of_fits = max((seen - seen[0]).var(ddof=1) - by_row, 0)
    parts = np.array([of_rows, of_fits / n_seeds])
    freedoms = np.array([min(n_units, n_draws), n_seeds]) - 1
    # Satterthwaite's degrees of freedom for a sum of variances.
    freedom = 1 / ((parts / parts.sum()) ** 2 / freedoms).sum() if parts.any() else freedoms[0]
    return Evidence(seen.mean(), math.sqrt(parts.sum()), freedom, n_seeds, by_row + of_fits)
