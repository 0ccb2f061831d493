"""The clinical metrics equal statsmodels' fits and their plain formulas."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.metrics import precision_score

import cvkernel as cvk

NAMES = ["calibration_slope", "calibration_intercept", "net_benefit@0.2", "npv"]


def risks(n_rows=300, slope=0.7, shift=-0.4, seed=0):
    """Return outcomes, and risks that have this slope."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(-0.5, 1.2, n_rows)
    return (rng.random(n_rows) < expit(shift + slope * log_odds)).astype(int), expit(log_odds)


def recalibration(y, proba, weights=None):
    """Return statsmodels' slope, and its intercept with the log odds as an offset."""
    y, log_odds = np.asarray(y, float), logit(np.asarray(proba, float))
    glm = partial(sm.GLM, y, family=sm.families.Binomial(), var_weights=weights)
    return (
        glm(sm.add_constant(log_odds)).fit(tol=1e-12).params[1],
        glm(np.ones(len(y)), offset=log_odds).fit(tol=1e-12).params[0],
    )


def benefit(y, proba, threshold, weights=None):
    weights, treated = np.ones(len(y)) if weights is None else weights, proba >= threshold
    true, false = (weights[treated & (y == label)].sum() for label in (1, 0))
    return (true - false * threshold / (1 - threshold)) / weights.sum()


def expected(y, proba, weights):
    npv = precision_score(y, proba > 0.5, pos_label=0, sample_weight=weights)
    return [*recalibration(y, proba, weights), benefit(y, proba, 0.2, weights), npv]


@settings(max_examples=25)
@given(
    st.integers(0, 999),
    st.sampled_from([-1, 0, 0.4, 1.5]),
    st.sampled_from([None, 1e-9, 1, 1e9]),
    st.sampled_from(["ill", "well"]),
)
def test_folds_and_pooled_rows(seed, slope, scale, positive):
    y, proba = risks(200, slope, seed=seed)
    plain = None if scale is None else np.random.default_rng(seed).integers(0, 4, 200) / 2
    weights, plan = None if scale is None else plain * scale, cvk.make_folds(200, 2, stratify=y)
    labels = np.array([{"ill": "well", "well": "ill"}[positive], positive])
    both = np.c_[1 - proba, proba][:, np.argsort(labels)]
    options = {"pos_label": positive, "sample_weight": weights}
    result = cvk.from_predictions(labels[y], both, plan, scoring=NAMES, **options)
    check = partial(np.testing.assert_allclose, rtol=1e-6, atol=1e-7)
    check(result.pooled, expected(y, proba, plain))
    for fold, (_, rows) in enumerate(plan):
        own = None if plain is None else plain[rows]
        check(result.scores.loc[fold], expected(y[rows], proba[rows], own))


@pytest.mark.parametrize("stretch", [1e-7, 20])
def test_risks_that_barely_vary_or_round_to_one(stretch):
    y, proba = risks()
    log_odds = stretch * logit(proba) + 5
    both = np.c_[expit(-log_odds), expit(log_odds)]
    result = cvk.from_predictions(y, both, cvk.make_folds(300), scoring=NAMES[0])
    assert result.pooled.item() * stretch == pytest.approx(recalibration(y, proba)[0], rel=1e-5)


def test_certainty_adds_nothing_if_right_and_leaves_no_score_if_wrong():
    y, proba = risks()
    proba[:20] = y[:20]
    run = partial(cvk.from_predictions, y, plan=cvk.make_folds(300), scoring=NAMES[:2])
    np.testing.assert_allclose(run(proba).pooled, recalibration(y[20:], proba[20:]))
    proba[0] = 1 - y[0]
    assert run(proba).pooled.isna().all()
    assert "a probability of 0 or 1 is wrong" in run(proba).summary()
    weightless = run(proba, sample_weight=np.arange(300) > 0)
    np.testing.assert_allclose(weightless.pooled, recalibration(y[20:], proba[20:]))


@pytest.mark.parametrize(
    ("y", "proba"),
    [
        ([0, 0, 1, 1], [0.1, 0.2, 0.3, 0.4]),
        ([1, 1, 0, 0], [0.1, 0.3, 0.3, 0.4]),
        ([0, 1, 0, 1], [0.3] * 4),
        ([0, 1, 1, 1], [0, 0.2, 0.3, 0.4]),
    ],
)
def test_a_likelihood_without_a_peak_gives_no_slope(y, proba):
    result = cvk.from_predictions(y, proba, cvk.make_folds(4, 2), scoring=NAMES[0])
    assert np.isnan(result.pooled.item()) and "don't overlap" in result.summary()


def test_a_risk_at_the_threshold_is_treated():
    y, proba = np.array([1, 0, 1, 0]), np.array([0.25, 0.25, 0.1, 0.1])
    result = cvk.from_predictions(y, proba, cvk.make_folds(4, 2), scoring="net_benefit@0.25")
    assert result.pooled.item() == pytest.approx((1 - 1 / 3) / 4)


def test_npv_has_a_threshold_and_an_interval_over_the_rows_called_negative():
    y, proba = risks()
    result = cvk.from_predictions(y, proba, cvk.make_folds(300), scoring="npv").at_threshold(0.2)
    assert result.pooled.item() == pytest.approx(np.mean(y[proba < 0.2] == 0))
    cleared = (y == 0) | (proba >= 0.2)  # a slice in which every negative call is right
    line = result.score(by=cleared).loc[True]
    calls = np.count_nonzero(cleared & (proba < 0.2))
    assert line[["score", "low", "high"]].tolist() == pytest.approx([1, 0.025 ** (1 / calls), 1])


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("net_benefit", "Give its threshold"),
        ("net_benefit@20", "between 0 and 1"),
        ("net_benefit@0", "between 0 and 1"),
        ("ppv", "Did you mean 'precision'"),
        *((name, "needs a positive class") for name in NAMES[1:]),
    ],
)
def test_a_run_is_refused(scoring, message):
    y, proba = risks(20)
    with pytest.raises(ValueError, match=message):
        cvk.from_predictions(np.array(["a", "b"])[y], proba, cvk.make_folds(20), scoring=scoring)
