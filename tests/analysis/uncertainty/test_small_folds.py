"""Where the mean of the fold scores is not the metric, another estimate takes its place."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

import cvkernel as cvk
from cvkernel.metrics.names import BUILT_IN
from cvkernel.stats.bootstrap import resampled_scores
from tests.analysis.made import labels, probabilities
from tests.analysis.test_summary import line_of

RNG = np.random.default_rng(0)
Y = RNG.normal(size=120)
SAID = Y + RNG.laplace(size=120)
CENTRES = np.repeat(["large", "middling", "small", "tiny"], [400, 160, 37, 3])


def rmse(y, said):
    return np.sqrt(np.mean((y - said) ** 2))


def pair_share(y, said, ids, weights):
    counted = np.outer(weights * y, weights * (1 - y)) * (ids[:, None] == ids)
    return np.average(np.sign(said[:, None] - said) / 2 + 0.5, weights=counted)


@pytest.mark.parametrize("metric", ["rmse", cvk.Metric(rmse, "value", False)], ids=["ours", "own"])
def test_leave_one_out_reports_the_rmse_and_not_the_mae(metric, tmp_path):
    result = cvk.from_predictions(Y, SAID, cvk.LeaveOneOut(), scoring=[metric, "mae"])
    result.save(tmp_path)
    for each in (result, cvk.load(tmp_path)):
        found, expected = each.interval("rmse"), rmse(Y, SAID)
        assert found.estimate == pytest.approx(expected) and found == result.interval("rmse")
        assert line_of(each, "rmse")[1] == f"{expected:.3f} pooled" and f"{expected:.4g}" in repr(
            each
        )
    # The delta method's error, with the variance doubled for the shared training rows.
    plain = stats.sem((Y - SAID) ** 2) / (2 * expected) * np.sqrt(2)
    assert found.std_error == pytest.approx(plain, rel=0.1)
    assert result.plot.scores().lines[1].get_ydata()[0] == pytest.approx(expected)
    assert f"rmse {expected:.3f} on the pooled" in result.report(tmp_path / "a.html").read_text(
        "utf-8"
    )


def test_other_plans_of_few_rows_are_pooled_too():
    daily = cvk.FoldPlan.from_pairs(
        [(np.arange(t), [t]) for t in range(60, 120)], times=np.arange(120)
    )
    found = cvk.from_predictions(Y, SAID, daily).interval("rmse")
    assert found.estimate == pytest.approx(rmse(Y[60:], SAID[60:]))
    pairs = cvk.evaluate(
        DummyRegressor(strategy="constant", constant=0), Y[:12, None], Y[:12], cv=cvk.LeavePOut(2)
    )
    assert pairs.pooled["rmse"] == pytest.approx(rmse(Y[:12], 0)) == pairs.interval("rmse").estimate
    subjects = np.arange(120) // 12  # each with one target
    result = cvk.from_predictions(Y[subjects], SAID / 9, cvk.FoldPlan.from_ids(subjects))
    assert result.interval("r2").estimate == pytest.approx(metrics.r2_score(Y[subjects], SAID / 9))


def test_the_constant_is_pooled_too():
    y = labels(100, 0.3)
    result = cvk.from_predictions(y, probabilities(y), cvk.LeaveOneOut(), scoring="f1")
    assert line_of(result, "f1")[-1] == f"{metrics.f1_score(y, y * 0 + 1):.4f}"


def test_a_metric_may_need_more_rows_than_a_fold_has():
    def spread(y, said):
        assert len(y) > 5
        return np.std(y - said)

    options = {"cv": cvk.LeaveOneOut(), "scoring": cvk.Metric(spread, "value", False)}
    found = cvk.search(Ridge(), {"alpha": [1e6, 1]}, SAID[:30, None], Y[:30], **options)
    assert found.best_params == {"alpha": 1}
    assert found.best_score == pytest.approx(np.std(Y[:30] - found.best.oof))


@pytest.mark.parametrize("race", [False, True])
def test_the_pooled_score_picks_a_searchs_winner(race):
    y = np.random.default_rng(0).permutation(np.repeat([0.0, 10.0], [28, 12]))
    grid, options = {"constant": [0, 3]}, {"cv": cvk.LeaveOneOut(), "race": race}
    found = cvk.search(
        DummyRegressor(strategy="constant"), grid, y[:, None], y, scoring=["rmse", "mae"], **options
    )
    assert found.best_params == {"constant": 3} and found.best_score == pytest.approx(rmse(y, 3))
    assert "rmse, pooled" in found.summary()


def test_a_comparison_goes_by_the_pooled_scores():
    runs = {n: cvk.from_predictions(Y, Y + n * (SAID - Y), cvk.LeaveOneOut()) for n in (1, 2)}
    row = cvk.compare(runs, "rmse").iloc[0]
    assert row["difference"] == pytest.approx(-rmse(Y, SAID)) and row["p_value"] < 0.001
    assert cvk.leaderboard(runs, "rmse")["score"].tolist() == pytest.approx(
        rmse(Y, SAID) * np.r_[1, 2]
    )


@pytest.mark.parametrize(
    "metric", ["roc_auc", "average_precision", cvk.Metric(metrics.roc_auc_score)]
)
@pytest.mark.filterwarnings("ignore:Only one class")
def test_ranks_are_refused_where_no_fold_has_a_pair(metric):
    y = labels(40)
    result = cvk.from_predictions(y, probabilities(y), cvk.LeaveOneOut(), scoring=[metric, "f1"])
    assert result.summary().table[1][1:4] == [
        "none",
        f"{result.pooled.iloc[0]:.4f} (biased)",
        "none",
    ]
    runs = {"a": result, "b": result}
    calls = [
        partial(f, runs, method=m)
        for f, m in product((cvk.compare, cvk.leaderboard), ("corrected_t", "bootstrap"))
    ]
    calls.append(partial(result.interval, method="bootstrap"))
    calls.append(
        partial(
            cvk.search,
            LogisticRegression(),
            {"C": [1]},
            y[:, None],
            y,
            cv=result.plan,
            scoring=metric,
        )
    )
    for call in calls:
        with pytest.raises(ValueError, match="Use stratified folds"):
            call()


@pytest.mark.parametrize("method", ["corrected_t", "bootstrap"])
@pytest.mark.parametrize("n_folds", [5, 35])
def test_a_shift_of_each_folds_scores_is_no_difference_in_auc(method, n_folds):
    y = (np.arange(100) < 35) * 1
    plan, said = cvk.make_folds(100, n_folds, stratify=y), probabilities(y)
    runs = {
        n: cvk.from_predictions(y, said + 2 + n * plan.fold_ids, plan, scoring="roc_auc")
        for n in (0, 1)
    }
    assert runs[1].pooled.item() < runs[0].pooled.item() - 0.1
    row = cvk.compare(runs, method=method).iloc[0]
    assert (row["difference"], row["p_value"]) == (0, 1)


@pytest.mark.kernels
@given(st.integers(0, 999), st.booleans())
def test_resamples_compare_only_the_rows_of_one_fold(seed, weighted):
    rng, y, ids = np.random.default_rng(seed), labels(48, seed=seed), np.arange(48) // 8
    said, weights = probabilities(y, seed=seed).round(1), rng.random(48) + 0.1 if weighted else None
    scored = cvk.from_predictions(
        y, said, cvk.FoldPlan.from_ids(ids), sample_weight=weights
    ).record.scored
    drawn = []
    spy = cvk.Metric(
        lambda y, p, sample_weight=None, row=None: drawn.extend(row) or 0,
        "proba",
        True,
        columns={"row": np.arange(48)},
    )
    resampled_scores(
        cvk.from_predictions(y, said, cvk.KFold(2)).record.scorer_for(spy),
        scored,
        np.arange(48),
        48,
        1,
        seed,
    )
    counts = np.bincount(drawn, minlength=48) * (1 if weights is None else weights)
    for name, (scale, shift) in {"roc_auc": (1, 0), "gini": (2, -1)}.items():
        found = resampled_scores(BUILT_IN[name], scored, np.arange(48), 48, 1, seed)
        assert found.item() == pytest.approx(scale * pair_share(y, said, ids, counts) + shift)


def test_a_tiny_centre_does_not_weigh_as_much_as_a_large_one():
    y = np.append(labels(597), [0, 1, 1])
    said = np.append(probabilities(y[:597]), [0.9, 0.1, 0.2])
    result = cvk.from_predictions(y, said, cvk.LeaveOneGroupOut(), groups=CENTRES)
    assert result.interval("accuracy").estimate == pytest.approx(np.mean((said > 0.5) == y))
    assert result.interval("roc_auc").estimate == pytest.approx(
        pair_share(y, said, CENTRES, np.ones(600))
    )
    assert "Folds of 3 to 400 rows are too uneven" in result.summary()

    def hits(model, X, y):
        return model.score(X, y)

    live = cvk.evaluate(LogisticRegression(), said[:, None], y, cv=result.plan, scoring=hits)
    assert live.interval().estimate == pytest.approx(np.mean(live.oof == y))


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy"])
def test_a_slice_that_is_one_group_gets_an_interval_over_its_rows(metric):
    y = labels(600)
    result = cvk.from_predictions(y, probabilities(y), cvk.LeaveOneGroupOut(), groups=CENTRES)
    table = result.score(metric, by=np.where(CENTRES == "large", "large", "others"))
    assert table["interval_over"].tolist() == ["rows", "groups"]
    low, high, score = table.loc["large", ["low", "high", "score"]]
    plain = 2 * 1.96 * np.sqrt(score * (1 - score) / 400)  # near enough for an AUC too
    assert low < score < high and high - low == pytest.approx(plain, rel=0.4)
    names = [text.get_text() for text in result.plot.slices(CENTRES, metric).get_yticklabels()]
    assert "large (over its rows)" in names


def test_log_loss_has_no_interval_beside_probabilities_of_zero():
    y = labels(200)
    result = cvk.evaluate(KNeighborsClassifier(), probabilities(y)[:, None], y)
    for metric, method in product(("log_loss", cvk.Metric(metrics.log_loss)), (None, "bootstrap")):
        with pytest.raises(ValueError, match="probabilities of zero"):
            result.interval(metric, method=method)
    assert pd.isna(result.score("log_loss", by=y)["low"]).all()
    assert result.interval("brier").low > 0 and result.calibrate().interval("log_loss").low > 0


def test_leave_one_out_keeps_the_weights_of_a_mean_over_rows():
    weights = np.abs(Y - SAID) ** 2
    result = cvk.from_predictions(Y, SAID, cvk.LeaveOneOut(), sample_weight=weights, scoring="mae")
    expected = metrics.mean_absolute_error(Y, SAID, sample_weight=weights)
    assert result.interval().estimate == pytest.approx(expected)


def test_folds_of_one_subject_do_not_judge_r2_by_the_little_that_it_varies():
    subjects = np.arange(120) // 12
    y, said = subjects + Y / 10, subjects + SAID / 2
    result = cvk.from_predictions(y, said, cvk.LeaveOneGroupOut(), groups=subjects, scoring="r2")
    assert result.interval().estimate == pytest.approx(metrics.r2_score(y, said))
    assert "Folds of 12 rows vary too little in their target" in result.summary()

    in_time = cvk.from_predictions(y, said, cvk.make_time_folds(subjects, 9), scoring="r2")
    assert in_time.interval().estimate == pytest.approx(in_time.scores["r2"].mean())


def test_noise_does_not_beat_the_constant_by_the_average_precision_of_tiny_folds():
    y = np.tile([1, 0, 0, 0, 0], 24)
    plan = cvk.FoldPlan.from_ids(np.arange(120) // 5)
    result = cvk.from_predictions(y, stats.norm.cdf(Y), plan, scoring="average_precision")
    assert result.scores["average_precision"].mean() > 1.5 * y.mean()
    assert line_of(result, "average_precision")[-2:] == ["none", "none"]
    assert "small folds inflate it" in result.summary() and "within folds" not in result.summary()


def test_the_summary_names_a_rare_class_and_the_folds_that_lack_it():
    y = np.isin(np.arange(120), [0, 1, 50]).astype(int)
    plan = cvk.FoldPlan.from_ids(np.arange(120) // 40)
    summary = cvk.from_predictions(y, stats.norm.cdf(Y), plan, scoring="roc_auc").summary()
    assert "Folds of 40 rows have too few of some class" in summary
    assert "roc_auc is undefined (NaN) in fold 2" in summary
