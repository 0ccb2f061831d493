"""Deviances, rates, percentage errors and correlations: as functions, and by name."""

import decimal
from functools import partial

import numpy as np
import pytest
import scipy.stats
import sklearn.metrics
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LinearRegression, LogisticRegression

import cvkernel as cvk
from cvkernel import metrics
from cvkernel.analysis.baseline import Baseline
from tests.rivals import OTHERS, Sample

pytestmark = pytest.mark.kernels
RNG = np.random.default_rng(0)
TRUTH = RNG.gamma(2, size=90).round(1) + 0.1
GUESS = (TRUTH * RNG.lognormal(size=90)).round(1) + 0.1
PLAN = cvk.make_folds(90, 3)


@pytest.mark.parametrize("name", OTHERS)
@given(st.integers(0, 999), st.sampled_from([40, 700]), st.sampled_from(["plain", "ties", "huge"]))
def test_a_function_equals_its_peer_and_a_weight_counts_as_copies(name, seed, n, shape):
    inputs, _, peer = OTHERS[name]
    sample = Sample(n, seed, shape=shape)
    y, guess = inputs(sample)[0]
    guess = guess + 0.5 * (name == "smape")  # its peer has no answer for two zeros
    guess = guess.astype(y.dtype)
    copies, ours = sample.rng(0).integers(0, 4, n), getattr(metrics, name)
    assert ours(y, guess) == pytest.approx(peer(y, guess), abs=1e-12)
    expected = peer(y.repeat(copies), guess.repeat(copies))
    assert ours(y, guess, sample_weight=copies) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("n", [12, 5000])
def test_values_that_differ_only_in_their_last_bits(n):
    steps = RNG.integers(0, n, (2, n)).astype(float)
    x, y = 1 + steps * 2.0**-52
    assert metrics.spearman(x, -y) == pytest.approx(-scipy.stats.spearmanr(*steps)[0])
    assert metrics.pearson(x, y) == pytest.approx(scipy.stats.pearsonr(*steps)[0])
    wild = np.append(1e9, steps[0])
    assert metrics.pearson(wild, -wild) == pytest.approx(-1, abs=1e-14)
    assert metrics.spearman([0.0, -0.0, 1.0], [2.0, 2.0, 3.0]) == pytest.approx(1)


@given(st.floats(1e-310, 1e300))
def test_the_logarithm_is_exact_to_rounding(ratio):
    expected = 2 * (ratio - 1 - np.log(ratio))
    assert metrics.mean_gamma_deviance([ratio], [1.0]) == pytest.approx(expected, 1e-14, 1e-15)


ABOVE_MINUS_ONE = st.floats(-1, exclude_min=True, allow_infinity=False)


@given(ABOVE_MINUS_ONE, ABOVE_MINUS_ONE)
@example(1e-12, 3e-12)
@example(0.0, 0.4999)
@example(1.7e308, 1.6e308)
def test_a_squared_log_error_is_exact_to_rounding(true, said):
    with decimal.localcontext(prec=400):
        gap = ((1 + decimal.Decimal(true)) / (1 + decimal.Decimal(said))).ln()
    found = metrics.mean_squared_log_error([true], [said])
    assert found == pytest.approx(float(gap**2), rel=1e-14, abs=1e-300)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        *(
            (name, getattr(metrics, name))
            for name in ("wape", "smape", "pearson", "spearman", "gini")
        ),
        ("poisson_deviance", sklearn.metrics.mean_poisson_deviance),
        ("mean_gamma_deviance", sklearn.metrics.mean_gamma_deviance),
        ("tweedie_deviance@1.3", partial(sklearn.metrics.mean_tweedie_deviance, power=1.3)),
        ("neg_mean_gamma_deviance", lambda *a, **k: -sklearn.metrics.mean_gamma_deviance(*a, **k)),
        ("pinball@0.9", partial(sklearn.metrics.mean_pinball_loss, alpha=0.9)),
    ],
)
@pytest.mark.parametrize("weights", [None, RNG.integers(0, 3, 90)])
def test_by_name_in_each_fold_pooled_and_saved(name, function, weights, tmp_path):
    def expected(rows):
        weight = None if weights is None else weights[rows]
        return function(TRUTH[rows], GUESS[rows], sample_weight=weight)

    cvk.from_predictions(TRUTH, GUESS, PLAN, scoring=name, sample_weight=weights).save(
        tmp_path / "a"
    )
    result = cvk.load(tmp_path / "a")
    [scorer] = result.record.scorers
    np.testing.assert_allclose(scorer(result.record.scored), [expected(v) for _, v in PLAN])
    assert result.pooled[name] == pytest.approx(expected(slice(None)))
    constant = Baseline(result.record.scored_rows).score(scorer)
    assert constant == 0 if name in ("pearson", "spearman", "gini") else np.isfinite(constant)
    if not name.startswith("neg_"):
        assert cvk.Metric(function).greater_is_better == scorer.greater_is_better


@pytest.mark.parametrize("function", [metrics.pearson, metrics.spearman, metrics.gini])
def test_constants(function):
    varied, constant, weights = [1.5, 2.0, 4.0, 3.0], [9.0, 0.1, 0.1, 0.1], [0, 0.3, 0.7, 0.1]
    assert function(varied, constant, sample_weight=weights) == pytest.approx(0, abs=1e-15)
    with pytest.warns(UndefinedMetricWarning, match="does not vary"):
        assert np.isnan(function(constant, varied, sample_weight=weights))


def test_a_correlation_of_single_rows_is_pooled():
    result = cvk.from_predictions(TRUTH, GUESS, cvk.make_folds(90, 90), scoring="spearman")
    assert result.scores["spearman"].isna().all()
    assert result.pooled["spearman"] == pytest.approx(scipy.stats.spearmanr(TRUTH, GUESS)[0])


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_every_metric_of_two_classes_follows_pos_label(positive):
    X, y = np.log(GUESS)[:, None], np.where(np.median(TRUTH) < TRUTH, "yes", "no")
    theirs = sklearn.metrics
    pairs = {
        "sensitivity": metrics.sensitivity,
        "specificity": metrics.specificity,
        "gini": metrics.gini,
        "roc_auc": theirs.roc_auc_score,
        "log_loss": theirs.log_loss,
        "f1": theirs.f1_score,
        "average_precision": theirs.average_precision_score,
        "brier": partial(theirs.brier_score_loss, pos_label="no"),
    }
    result = cvk.evaluate(LogisticRegression(), X, y, cv=PLAN, pos_label=positive)

    def scores(metric):
        return result.record.by_fold(metric)[1]

    for name, function in pairs.items():
        np.testing.assert_allclose(scores(cvk.Metric(function)), scores(name))
    np.testing.assert_allclose(scores("gini"), 2 * scores("roc_auc") - 1)
    np.testing.assert_allclose(scores("sensitivity"), scores("recall"))
    balanced = (scores("sensitivity") + scores("specificity")) / 2
    np.testing.assert_allclose(balanced, scores("balanced_accuracy"))
    ratio = scores("sensitivity") / (1 - scores("specificity"))
    np.testing.assert_allclose(scores("positive_likelihood_ratio"), ratio)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.mean_poisson_deviance([1.0, 2.0], [1.0, 0.0]), "y_pred has 1 too low"),
        (lambda: metrics.mean_gamma_deviance([0.0, 2.0], [1.0, 1.0]), "y_true .* above 0"),
        (lambda: metrics.mean_gamma_deviance([1.0], [np.inf]), "y_pred has 1 infinite"),
        (lambda: metrics.mean_tweedie_deviance([-1.0], [1.0], power=1.5), "of 0 or more"),
        (lambda: metrics.mean_tweedie_deviance([np.nan], [1.0], power=-1), "1 missing"),
        (lambda: metrics.mean_tweedie_deviance([1], [1], power=0.5), "power must be"),
        (lambda: metrics.spearman([1.0, 2.0], [1.0, np.nan]), "y_pred has 1 missing"),
        (lambda: metrics.smape([1.0, np.inf], [1.0, 2.0]), "y_true has 1 infinite"),
        (lambda: metrics.specificity([0, 1, 2], [0, 1, 2]), "for two classes"),
        (lambda: metrics.specificity(["a", "b"], ["a", "b"]), "pos_label=1 is not one"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("scoring", "message"),
    [
        ("gamma_deviance", "first at row .* needs targets above 0"),
        ("tweedie_deviance", "Give its power"),
        ("tweedie_deviance@0.5", "power must be"),
    ],
)
def test_a_deviance_is_checked_before_any_fit(scoring, message):
    with pytest.raises(ValueError, match=message):
        cvk.evaluate(LinearRegression(n_jobs="bad"), GUESS[:, None], TRUTH.round(), scoring=scoring)


def test_scikit_learns_error_score_applies_to_a_prediction_out_of_range():
    X, model = GUESS[:, None], DummyRegressor(strategy="constant", constant=0)
    call = partial(cvk.cross_val_score, model, X, TRUTH, scoring="neg_mean_poisson_deviance")
    with pytest.raises(ValueError, match="strictly positive"):
        call(error_score="raise")
    with pytest.warns(UserWarning):
        assert call(error_score=-9).tolist() == [-9] * 5


def test_gini_ranks_a_regression_in_every_analysis():
    X = np.column_stack([GUESS, np.log(GUESS)])
    runs = {
        name: cvk.evaluate(LinearRegression(), columns, TRUTH, scoring="gini", train_score=True)
        for name, columns in (("one", X[:, :1]), ("both", X))
    }
    assert list(cvk.blend(runs).scores) == ["gini"]
    assert runs["one"].interval(method="bootstrap").low > 0
    assert runs["one"].feature_importances(metric="gini")["mean"].item() > 0
    np.testing.assert_allclose(
        runs["one"].train_scores["gini"],
        [metrics.gini(TRUTH[t], GUESS[t]) for t, _ in runs["one"].plan],
    )
