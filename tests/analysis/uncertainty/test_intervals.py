import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.datasets import make_moons
from sklearn.svm import SVC
from statsmodels.stats.multitest import multipletests

import cvkernel as cvk
from bench import coverage
from cvkernel.kernels.metrics.resampling import resampled_rows
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.stats.intervals import NoIntervalError, holm
from tests.analysis.made import binary_result, labels, probabilities
from tests.real_data import real_file


def regression_result(plan, seed=0, **options):
    y = np.random.default_rng(0).normal(size=plan.n_rows)
    guesses = y + np.random.default_rng(seed + 1).normal(size=(plan.n_repeats, len(y)))
    return cvk.from_predictions(
        y, list(guesses) if len(guesses) > 1 else guesses[0], plan, **options
    )


def plain_influence_error(table, tie):
    share, variances = table.y.mean(), []
    for _, fold in table.groupby("fold"):
        gaps = np.subtract.outer(*(fold.pred[fold.y == label].to_numpy() for label in (1, 0)))
        wins = (gaps > 0) + tie * (gaps == 0) - metrics.roc_auc_score(fold.y, fold.pred)
        curve = np.append(wins.mean(axis=1) / share, wins.mean(axis=0) / (1 - share))
        variances.append(np.mean(curve**2))
    return np.sqrt(np.mean(variances) / len(table))


def test_the_influence_interval_is_that_of_cvauc():
    table = pd.read_csv(real_file("admissions_oof.csv"))
    result = cvk.from_predictions(table.y, table.pred, cvk.FoldPlan.from_ids(table.fold))
    found = result.interval("roc_auc", method="influence")
    assert found.estimate == pytest.approx(0.9046473, abs=1e-7)
    assert found[1:4] == pytest.approx((0.8728913, 0.9364034, 0.01620238), abs=2e-5)
    # All that is left is the tied pairs, which cvAUC counts as nothing and we count as a half.
    assert plain_influence_error(table, tie=0) == pytest.approx(0.01620238, abs=1e-8)
    assert plain_influence_error(table, tie=0.5) == pytest.approx(found.std_error)


def test_the_influence_interval_with_groups_is_that_of_cvauc():
    table = pd.read_csv(real_file("adherence_oof.csv"))
    plan = cvk.FoldPlan.from_ids(table.fold)
    result = cvk.from_predictions(table.y, table.pred, plan, groups=table.id)
    found = result.interval("roc_auc", method="influence")
    assert (found.estimate, found.std_error) == pytest.approx((0.8648046, 0.01551888), abs=1e-7)


def test_compare_gives_the_figures_of_scikit_learns_example():
    X, y = make_moons(100, noise=0.352, random_state=1)
    cv = cvk.RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    results = {
        kernel: cvk.evaluate(SVC(kernel=kernel, random_state=0), X, y, cv=cv, scoring="roc_auc")
        for kernel in ("rbf", "linear")
    }
    row = cvk.compare(results, "roc_auc").loc["rbf", "linear"]
    assert (row["t"], row["p_value"] / 2) == pytest.approx((0.750, 0.227), abs=5e-4)


@pytest.mark.parametrize(("n_rows", "repeats", "freedom"), [(60, 1, 4), (300, 3, 14), (60, 3, 4)])
def test_the_default_is_the_corrected_t_interval(n_rows, repeats, freedom):
    result = regression_result(cvk.make_folds(n_rows, repeats=repeats))
    scores = result.scores["mae"]
    error = np.sqrt(scores.var() * (1 / len(scores) + 1 / 4))
    ends = stats.t.interval(0.9, freedom, scores.mean(), error)
    found = result.interval("mae", level=0.9)
    assert found[:4] == pytest.approx((scores.mean(), *ends, error))
    assert found.method == "corrected_t"


@pytest.mark.parametrize(
    "metric",
    ["accuracy", cvk.Metric(lambda y, p: np.mean(y == p), "label", True)],
    ids=["built-in", "own"],
)
def test_stratified_folds_do_not_hide_the_error_in_the_class_shares(metric):
    y = np.repeat([0, 1], [900, 100])
    never = cvk.from_predictions(y, 0 * y, cvk.make_folds(1000, stratify=y), scoring=metric)
    assert never.scores.std().item() == pytest.approx(0, abs=1e-12)
    assert never.interval().std_error == pytest.approx(np.sqrt(0.9 * 0.1 / 1000), rel=0.1)


def test_a_stratified_amount_does_not_hide_its_spread():
    y = np.random.default_rng(0).normal(size=2000)
    flat = cvk.from_predictions(y, 0 * y, cvk.make_folds(2000, stratify=y), scoring="mae")
    assert flat.interval().std_error == pytest.approx(stats.sem(np.abs(y)), rel=0.2)


@pytest.mark.parametrize(
    ("task", "plan"), [("10% class", "5 folds"), ("regression", "groups"), ("even classes", "time")]
)
def test_a_short_simulation_covers_the_truth(task, plan):
    covered, alarms, _ = coverage.measure(task, 100, plan, 60)
    assert np.mean(np.concatenate(list(covered.values()))) >= 0.93
    assert np.mean(np.concatenate(list(alarms.values()))) <= 0.07


@pytest.mark.parametrize("share", [0.1, None])
def test_the_simulations_closed_forms_match_a_large_sample(share):
    X, y, _ = coverage.simulate(np.random.default_rng(0), 200_000, share, "groups")
    X = X[:, : coverage.WIDTH]
    slopes, intercept = coverage.fit(X[:100], y[:100], share)
    guesses = X @ slopes + intercept
    guesses = guesses if share is None else 1 / (1 + np.exp(-guesses))
    names = coverage.METRICS[share is not None]
    pooled = cvk.from_predictions(y, guesses, cvk.make_folds(len(y)), scoring=names).pooled
    expected = coverage.population_scores(slopes, intercept, share)
    assert pooled.tolist() == pytest.approx(expected, rel=0.03)


@given(st.integers(0, 10**6), st.integers(10, 60), st.sampled_from([0.5, 4.0]))
def test_intervals_hold_their_estimate_and_stay_in_range(seed, n_rows, signal):
    result = binary_result(n_rows, signal=signal, seed=seed)
    cases = [("roc_auc", "influence", 0, 1), ("f1", "bootstrap", 0, 1), ("f1", None, 0, 1)]
    for metric, method, least, most in [*cases, ("neg_log_loss", None, -np.inf, 0)]:
        try:
            found = result.interval(metric, method=method)
        except NoIntervalError:
            continue
        assert least <= found.low <= found.estimate <= found.high <= most


@pytest.mark.parametrize(("share", "overlap"), [(0.5, 1 / 4), (0.1, 2 / 4)])
def test_repeats_narrow_the_auc_but_not_f1(share, overlap):
    y = labels(2000, share)
    repeats = [probabilities(y, seed=seed) for seed in range(4)]
    result = cvk.from_predictions(y, repeats, cvk.make_folds(2000, repeats=4))
    for metric, factor in ("f1", 1 / 5 + overlap), ("roc_auc", 1 / 20 + 1 / 4):
        least = result.score(metric).std() * np.sqrt(factor)
        assert result.interval(metric).std_error == pytest.approx(least, rel=0.1)


def test_few_positives_widen_the_interval_away_from_the_limit():
    result = binary_result(100, share=0.12, signal=2.2)
    found = result.interval("roc_auc")
    assert found.estimate - found.low > 1.2 * stats.t.ppf(0.975, 4) * found.std_error


@pytest.mark.kernels
@given(st.integers(0, 10**6), st.integers(1, 40), st.booleans(), st.booleans())
def test_resampled_scores_are_those_of_the_drawn_rows(seed, n_units, weighted, out_of_bag):
    rng = np.random.default_rng(seed)
    y, units = labels(40, seed=seed), rng.integers(0, n_units, 40)
    proba, weights = probabilities(y).round(1), rng.random(40) + 0.1 if weighted else None
    plan = cvk.make_folds(40, 2, shuffle=False)
    result = cvk.from_predictions(y, proba, plan, sample_weight=weights)
    seeds = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    rows, bounds = resampled_rows(units, n_units, seeds, out_of_bag)
    for name, function in (("roc_auc", metrics.roc_auc_score), ("brier", metrics.brier_score_loss)):
        scorer, whole = result.record.by_fold(name)[0], result.record.scored.take(slice(None))
        found = resampled_scores(scorer, whole, units, n_units, 2, seed, out_of_bag=out_of_bag)
        for score, drawn in zip(found, np.split(rows, bounds[1:-1]), strict=True):
            times = np.bincount(drawn, minlength=40)
            assert (pd.Series(times).groupby(units).nunique() == 1).all()
            if len(set(y[drawn])) == 2:
                mass = times * (1 if weights is None else weights)
                assert score == pytest.approx(function(y, proba, sample_weight=mass))


@pytest.mark.kernels
def test_the_bootstrap_draws_groups_whole():
    rng = np.random.default_rng(0)
    groups, errors = np.arange(100).repeat(25), rng.exponential(size=100)
    y, plan = rng.normal(size=2500), cvk.make_folds(2500, groups=groups)
    grouped = cvk.from_predictions(y, y + errors[groups], plan)
    ungrouped = cvk.from_predictions(y, y + errors[groups], cvk.make_folds(2500))
    found = [r.interval("mae", method="bootstrap").std_error for r in (grouped, ungrouped)]
    assert found == pytest.approx([stats.sem(errors), stats.sem(errors) / 5], rel=0.1)


def test_no_interval_says_why():
    y = labels(50)
    perfect = cvk.from_predictions(y, y, cvk.make_folds(50), scoring="accuracy")
    in_time = cvk.from_predictions(y, probabilities(y), cvk.make_time_folds(np.arange(50)))
    one_fold = regression_result(cvk.FoldPlan.from_ids(np.arange(50) % 2 - 1))
    for call, reason in [
        (perfect.interval, "same score"),
        (one_fold.interval, "fewer than two folds"),
        (lambda: in_time.interval(method="bootstrap"), "series in time"),
        (lambda: in_time.interval("roc_auc", method="influence"), "series in time"),
        (lambda: binary_result().interval("f1", method="influence"), "roc_auc"),
        (lambda: perfect.interval(method="jackknife"), "method must be one of"),
        (lambda: perfect.interval(level=95), "level must be between"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()


def test_holm_matches_statsmodels():
    p_values = [0.03, 0.001, 0.9, 0.03, 0.011, 0.012, 0.6]
    expected = multipletests(p_values, method="holm")[1]
    assert holm(np.array(p_values)) == pytest.approx(expected)


def test_compare_pairs_every_two_results():
    plan = cvk.make_folds(80)
    results = {name: regression_result(plan, seed) for seed, name in enumerate("abc")}
    table = cvk.compare(results, "mse")
    assert table.index.tolist() == [("a", "b"), ("a", "c"), ("b", "c")]
    plain = stats.ttest_rel(results["b"].score("mse"), results["c"].score("mse"))
    assert table.loc[("b", "c"), "t"] == pytest.approx(plain.statistic / np.sqrt(1 + 5 / 4))
    assert ((table["p_value"] < 0.05) == (table["low"] * table["high"] > 0)).all()
    assert table["p_adjusted"].min() == pytest.approx(min(3 * table["p_value"].min(), 1))


def test_compare_tells_a_good_model_from_a_poor_one_but_not_from_itself():
    good, poor = binary_result(600, signal=2), binary_result(600, signal=0.2, seed=2)
    table = cvk.compare({"good": good, "poor": poor, "again": good}, "roc_auc")
    assert table.loc[("good", "poor"), "p_adjusted"] < 0.05
    assert table.loc[("good", "again"), ["difference", "p_value"]].tolist() == [0, 1]


@pytest.mark.parametrize("function", [cvk.compare, cvk.blend])
def test_results_that_cannot_be_paired_are_refused(function):
    plan = cvk.make_folds(40)
    first = regression_result(plan)
    for other, reason in [
        (regression_result(cvk.make_folds(40, seed=1)), "different fold plans"),
        (cvk.from_predictions(np.arange(40) / 3, np.zeros(40), plan), "different targets"),
        (regression_result(plan, sample_weight=np.arange(40)), "different sample weights"),
    ]:
        with pytest.raises(ValueError, match=f"'a' and 'b' have {reason}"):
            function({"a": first, "b": other}, "mae")
    with pytest.raises(ValueError, match="at least two"):
        function({"a": first}, "mae")
    with pytest.raises(TypeError, match="dict"):
        function([first, first], "mae")
