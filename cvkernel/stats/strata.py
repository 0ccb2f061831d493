"""The part of a score's sampling error that stratified folds hide.

Stratified folds all have the data set's own class shares, so their scores can't show how much those
shares would differ in another sample. With a rare class that is most of the error in accuracy or
log loss.
"""

import math

import numpy as np

from cvkernel.data.labels import Labels
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import look_up
from cvkernel.metrics.scorer import Scored, Scorer, tolerant

_MOST_STRATA = 16
_MOST_CELLS = 1 << 15
_COPIES = 4


def share_effects(scorer: Scorer, scored: Scored, strata: Labels) -> Array:
    """Return how much one more row of each stratum would move the score of all rows.

    Rows are repeated, not weighted, so that any metric will do. Large inputs are sampled, and of
    many strata only some are tried, which then stand for the rest.
    """
    width, scorer = scored.first_of(*scorer.needs)[0].size, tolerant(scorer)
    rows, most = np.arange(len(strata)), max(_MOST_CELLS // width, 2048)
    if len(rows) > most:
        rows = np.random.default_rng(0).integers(0, len(rows), most)
    sample, codes = scored.only(*scorer.needs).take(rows), strata.codes[rows]
    present = np.unique(codes)
    tried = present[:: -(-len(present) // _MOST_STRATA)]
    copies = [np.full(len(rows), _COPIES), *(_COPIES + (codes == code) for code in tried)]
    scores = np.array([scorer(sample.take(np.arange(len(rows)).repeat(c)))[0] for c in copies])
    effects = np.zeros(len(strata.classes))
    effects[tried] = (scores[1:] - scores[0]) / np.log1p(1 / _COPIES) / strata.counts[tried]
    effects[~np.isfinite(effects)] = 0
    return effects * math.sqrt(len(present) / len(tried))


def hidden_variance(effects: Array, strata: Labels, bounds: Array, groups: Array | None) -> float:
    """Return the variance that the strata's shares bring, less what the folds at `bounds` show."""
    effects = effects - np.average(effects, weights=strata.counts)
    by_row = look_up(effects, strata.codes)
    if groups is None:
        whole = effects**2 @ strata.counts
    else:
        whole = np.square(np.bincount(groups, by_row)).sum()
    by_fold = np.add.reduceat(by_row, bounds[:-1])
    shown = np.square(by_fold).sum() * len(by_fold) / max(len(by_fold) - 1, 1)
    return max(float(whole - shown), 0.0)
