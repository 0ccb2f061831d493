"""A metric that is best at a value is ordered by its distance or refused, and decision curves."""

from functools import partial

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.special import expit, logit
from sklearn.datasets import make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression

import cvkernel as cvk
from cvkernel.analysis.report.methods import methods
from cvkernel.contract.monitor import read_monitor
from tests.analysis.made import MARKUP
from tests.metrics.test_risks import benefit, recalibration, risks

SLOPE = "calibration_slope"
Y, PROBA = risks(2000, slope=1, shift=0)
PLAN = cvk.make_folds(2000, stratify=Y)
X_SMALL, Y_SMALL = make_classification(120, 4, flip_y=0.3, random_state=0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def with_slope(slope):
    return cvk.from_predictions(Y, expit(logit(PROBA) / slope), PLAN, scoring=SLOPE)


def test_a_leaderboard_puts_the_nearest_first(tmp_path):
    for slope in (0.3, 0.8, 1, 1.5, 3):
        with_slope(slope).save(tmp_path / str(slope))
    table = cvk.leaderboard(tmp_path)
    assert table.index.tolist() == ["1", "0.8", "1.5", "0.3", "3"]
    np.testing.assert_allclose(
        table["score"], table.index.astype(float) * recalibration(Y, PROBA)[0]
    )
    assert cvk.plot_leaderboard(table).get_xlabel().endswith("(best at 1)")


def test_a_comparison_is_of_the_slopes_themselves():
    line = cvk.compare({"bold": with_slope(0.5), "timid": with_slope(1.5)}).iloc[0]
    assert line["difference"] == pytest.approx(-recalibration(Y, PROBA)[0])
    assert line["low"] < -1 < line["high"] < 0


def test_the_worst_slices_are_the_furthest():
    slopes = np.resize([1, 0.3, 4, 1.4], 2000)
    result = cvk.from_predictions(Y, expit(logit(PROBA) / slopes), PLAN, scoring=SLOPE)
    ax = result.plot.slices(slopes, top=2)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["4.0", "0.3"]
    table = result.score(by=slopes)
    assert (table["low"] < table.index).all() and (table.index < table["high"]).all()
    assert table["constant"].isna().all()


def test_the_pooled_slope_leads_since_small_folds_steepen_it():
    result = cvk.from_predictions(Y, PROBA, cvk.make_folds(2000, 100, stratify=Y), scoring=SLOPE)
    assert result.scores[SLOPE].mean() > 1.15 * recalibration(Y, PROBA)[0]
    assert result.interval().estimate == pytest.approx(recalibration(Y, PROBA)[0])
    assert "constant baseline" not in result.summary()


@pytest.mark.parametrize(
    "choose",
    [
        lambda: cvk.search(LogisticRegression(), {"C": [-1]}, X_SMALL, Y_SMALL, scoring=SLOPE),
        lambda: cvk.search(
            LogisticRegression(), {"C": [-1, -2]}, X_SMALL, Y_SMALL, scoring=SLOPE, race=True
        ),
        lambda: cvk.evaluate(
            cvk.TunedModel(LogisticRegression(), {"C": [-1]}, scoring=SLOPE), X_SMALL, Y_SMALL
        ),
        lambda: cvk.blend({"a": with_slope(1), "b": with_slope(2)}),
        lambda: cvk.evaluate(LogisticRegression(), X_SMALL, Y_SMALL).feature_importances(
            metric=SLOPE
        ),
        lambda: cvk.permutation_test_score(LogisticRegression(), X_SMALL, Y_SMALL, scoring=SLOPE),
        lambda: cvk.ablate(LogisticRegression(C=-1), X_SMALL, Y_SMALL, drop="each", scoring=SLOPE),
        lambda: read_monitor(SLOPE),
    ],
)
def test_nothing_is_chosen_by_it(choose):
    """A negative C fails in any fit, so these refusals come first."""
    with pytest.raises(ValueError, match="can't be judged by calibration_slope, which is best at"):
        choose()


def test_it_may_follow_the_metric_that_chooses():
    found = cvk.search(
        LogisticRegression(), {"C": [0.01, 1]}, X_SMALL, Y_SMALL, scoring=["brier", SLOPE]
    )
    slope = found.table[f"mean_{SLOPE}"][found.table["rank"].idxmin()]
    assert slope == pytest.approx(recalibration(Y_SMALL, found.best.oof_proba[:, 1])[0])
    assert SLOPE in cvk.blend({"a": with_slope(1), "b": with_slope(2)}, "brier").pooled
    with pytest.raises(ValueError, match="No threshold changes"):
        found.best.tune_threshold(SLOPE)


def test_a_permutation_test_counts_lower_losses_as_better():
    run = partial(cvk.permutation_test_score, LinearRegression(), X_SMALL, X_SMALL[:, 0] + Y_SMALL)
    assert run(scoring="mae", n_permutations=19)[2] == 1 / 20


def test_a_report_led_by_the_slope(tmp_path):
    result = cvk.evaluate(
        LogisticRegression(), X_SMALL, Y_SMALL, scoring=[SLOPE, "net_benefit@0.2"]
    )
    page = result.report(tmp_path / "page.html").read_text("utf-8")
    assert "best at 1" in page and "Decision curve" in page and "drop in net_benefit" in page


def test_the_methods_state_the_one_standard_error_rule():
    search = partial(cvk.search, LogisticRegression(), {"C": [0.1, 1]}, X_SMALL, Y_SMALL)
    runs = search().best, search(select="one_se", simpler={"C": "low"}).best
    assert ["one standard error" in methods(r.record, r.info) for r in runs] == [False, True]


@pytest.mark.parametrize("threshold", [0.1, 0.4, 0.7])
def test_the_constant_of_net_benefit_treats_all_or_none(threshold):
    table = with_slope(1).score(f"net_benefit@{threshold}", by=np.zeros(2000))
    assert table["constant"].item() == pytest.approx(max(benefit(Y, np.ones(2000), threshold), 0))


@pytest.mark.parametrize("weights", [None, np.arange(2000) % 3 / 2])
def test_the_decision_curve_is_the_formula(weights):
    proba = PROBA.round(2).clip(0.01, 0.99)  # so that some risks equal a threshold
    result = cvk.from_predictions(Y, proba, PLAN, sample_weight=weights)
    for label, y, said in ((None, Y, proba), (0, 1 - Y, 1 - proba)):
        ax = result.plot.decision_curve(thresholds=np.arange(100)[::-1] / 100, label=label)
        everyone, no_one, model = (line.get_xydata() for line in ax.lines)
        for line, risk in ((model, said), (everyone, np.ones(2000))):
            plain = [benefit(y, risk, threshold, weights) for threshold in line[:, 0]]
            np.testing.assert_allclose(line[:, 1], plain, atol=1e-10)
        assert len(model) == 100 and not no_one[:, 1].any()


def test_decision_curves_share_axes_that_suit_a_rare_event():
    y, proba = risks(2000, slope=1, shift=-5)
    low, high = (cvk.from_predictions(y, proba * scale, PLAN) for scale in (0.02, 0.05))
    ax = low.plot.decision_curve(high.plot.decision_curve(name="high"), name=MARKUP)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert names == ["treat all", "treat none", "high", MARKUP]
    assert ax.get_xlim() == pytest.approx((0, 0.05 * proba.max()))
    assert y.mean() < ax.get_ylim()[1] < 2 * y.mean()


@pytest.mark.parametrize(
    ("y", "said", "options", "message"),
    [
        (PROBA, PROBA, {}, "is for classes"),
        (Y, Y, {}, "needs probabilities"),
        (np.array(["a", "b"])[Y], PROBA, {}, "needs a positive class"),
        (np.arange(2000) % 3, np.full((2000, 3), 1 / 3), {}, "Name it with label="),
        (Y, PROBA, {"thresholds": [5, 10]}, "from 0 to under 1"),
        (Y, PROBA, {"thresholds": [0.1, np.nan]}, "from 0 to under 1"),
        (Y, PROBA, {"thresholds": [0.2]}, "two or more"),
    ],
)
def test_a_decision_curve_is_refused(y, said, options, message):
    result = cvk.from_predictions(y, said, PLAN)
    with pytest.raises(ValueError, match=message):
        result.plot.decision_curve(**options)
