"""The variance over rows and seeds, on simulated losses whose variance is known."""

import numpy as np
import pytest
from scipy import stats

from cvkernel.tuning.ablation import evidence

N_ROWS = 100
RESAMPLES = np.random.default_rng(0).multinomial(N_ROWS, [1 / N_ROWS] * N_ROWS, 200)
WEIGHTS = np.vstack([np.ones(N_ROWS), RESAMPLES]).T / N_ROWS
SOURCES = {"rows": (1, 0, 0), "both": (0, 1, 0), "fits": (0.1, 0.1, 1), "all": (1, 2, 0.2)}


def weigh(gaps):
    return evidence.weigh(gaps, np.zeros(gaps.shape), N_ROWS, N_ROWS)


def gaps(rng, n_seeds, of_rows, of_both, of_fits):
    """Return the means of losses that vary by row, by row and seed together, and by whole fit."""
    shapes = {(1, N_ROWS): of_rows, (n_seeds, N_ROWS): of_both, (n_seeds, 1): of_fits}
    return sum(rng.normal(0, size, shape) for shape, size in shapes.items()) @ WEIGHTS


@pytest.mark.parametrize("sizes", SOURCES.values(), ids=SOURCES)
def test_a_race_of_no_difference_keeps_its_level(sizes):
    rng, alarms, seeds = np.random.default_rng(1), [], []
    for _ in range(400):
        every = gaps(rng, 10, *sizes)
        for n_seeds in range(2, 11):
            if not (found := weigh(every[:n_seeds])).is_in_doubt(0.95, 10):
                break
        alarms.append(found.p_value < 0.05)
        seeds.append(n_seeds)
    assert 0.01 < np.mean(alarms) < 0.08
    assert np.mean(seeds) < 7 and (max(seeds) == 2) == (sizes == SOURCES["rows"])


def test_noise_of_whole_fits_gives_the_t_test_over_seeds():
    seen = np.array([0.3, 0.1, 0.5, 0.2])
    found, expected = weigh(np.tile(seen[:, None], 201)), stats.ttest_1samp(seen, 0)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.difference + found.reach(0.9) == pytest.approx(
        expected.confidence_interval(0.9)[1]
    )


def test_a_metric_without_a_value_settles_nothing():
    found = weigh(np.full((2, 201), np.nan))
    assert np.isnan(found.p_value) and not found.is_in_doubt(0.95, 10)
