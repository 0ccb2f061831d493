"""`leaderboard`, and `compare` by the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import Ridge

import cvkernel as cvk
from cvkernel.stats.intervals import holm
from cvkernel.stats.selection import against_the_best
from tests.analysis.made import binary_result, labels, probabilities

N = 200
Y = np.random.default_rng(0).normal(size=N)
PLAN = cvk.make_folds(N, 10)
PAIR = ["difference", "low", "high", "p_value"]


def run(error, seed, plan=PLAN, **options):
    noise = np.random.default_rng(seed).normal(size=N)
    return cvk.from_predictions(Y, Y + error * noise, plan, **options)


RUNS = {"poor": run(3, 1), "good": run(1, 2), "fair": run(1, 3), "bad": run(6, 4)}


@pytest.mark.parametrize("method", ["corrected_t", "bootstrap"])
@pytest.mark.parametrize("metric", ["mae", "r2"])
def test_each_run_is_compared_with_the_best(metric, method):
    board = cvk.leaderboard(RUNS, metric, method=method, level=0.9)
    assert board.index.tolist() == ["good", "fair", "poor", "bad"]
    assert board.attrs["reference"] == "good"
    assert board.loc["good"].isna().tolist() == [False, False, True, True, True, True]
    for name, result in RUNS.items():
        own = result.pooled[metric] if method == "bootstrap" else result.scores[metric].mean()
        assert board.loc[name, "score"] == pytest.approx(own)
        pair = cvk.compare({name: result, "best": RUNS["good"]}, metric, method=method, level=0.9)
        if name != "good":
            np.testing.assert_allclose(board.loc[name, PAIR], pair[PAIR].iloc[0])
    assert (board["p_adjusted"] < 0.05).tolist() == [False, False, True, True]


def test_a_baseline_was_not_selected_and_so_gets_holms_correction():
    board = cvk.leaderboard(RUNS, "mae", baseline="poor")
    assert board.index[0] == "good" and board.loc["poor", "difference"] == 0
    others = board.drop("poor").sort_values("p_value")
    np.testing.assert_allclose(others["p_adjusted"], (others["p_value"] * [3, 2, 1]).cummax())


@pytest.mark.parametrize("n_folds", [5, 30])
def test_thirty_equal_runs_raise_few_false_alarms_where_holms_correction_raises_many(n_folds):
    scores = np.random.default_rng(0).normal(size=(4000, 30, n_folds))
    best = scores[np.arange(len(scores)), scores.mean(axis=2).argmax(axis=1)]
    gaps = scores - best[:, None]
    t = np.sort(gaps.mean(axis=2) / (stats.sem(gaps, axis=2) + 1e-300))[:, :-1]
    freedom = np.full(29, n_folds - 1)
    clearest = t[np.argsort(t[:, 0])]
    # The adjusted p-value falls with t, so these two boards bracket the share of alarms.
    assert against_the_best(clearest[len(t) * 5 // 100], freedom).min() > 0.05
    assert against_the_best(clearest[len(t) * 2 // 100], freedom).min() < 0.05
    assert holm(2 * stats.t.cdf(clearest[len(t) * 12 // 100], freedom)).min() < 0.05


@given(st.lists(st.floats(-1e3, 0) | st.just(-np.inf), min_size=1, max_size=8), st.integers(1, 500))
def test_the_adjustment_lies_between_none_and_bonferronis_for_all_pairs(t, freedom):
    t = np.sort(t)
    plain, adjusted = 2 * stats.t.cdf(t, freedom), against_the_best(t, np.full(len(t), freedom))
    n_pairs = len(t) * (len(t) + 1) / 2
    assert (adjusted >= plain * (1 - 1e-9)).all() and (adjusted <= plain * n_pairs + 1e-12).all()
    assert (np.diff(adjusted) >= -1e-12).all()


def test_a_folder_gives_the_same_table_without_its_models(tmp_path):
    X, worst = np.c_[Y + np.sin(np.arange(N))], cvk.Metric(metrics.max_error, name="worst")
    runs = {
        f"alpha {a}": cvk.evaluate(Ridge(a), X, Y, scoring=[worst, "mae"]) for a in (1, 90, 900)
    }
    for name, result in runs.items():
        result.save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("other files are ignored")
    (tmp_path / "figures").mkdir()
    kept = ("result.json", "document.json", "arrays.npz")
    models = [f for f in tmp_path.glob("alpha*/data-*/**/*") if f.is_file() and f.name not in kept]
    assert models
    for file in models:
        file.unlink()
    for metric in (None, "worst", worst, "r2"):
        pd.testing.assert_frame_equal(
            cvk.leaderboard(str(tmp_path), metric), cvk.leaderboard(runs, metric)
        )
    with pytest.raises(ValueError, match="can't be resampled"):
        cvk.leaderboard(tmp_path, "worst", method="bootstrap")
    cvk.evaluate(Ridge(), X, Y).save(tmp_path / "a plain one")
    with pytest.raises(ValueError, match="'a plain one' has no scores for 'worst'"):
        cvk.leaderboard(tmp_path, "worst")
    with pytest.raises(ValueError, match=r"different metrics, \['mae', 'worst'\]. Pass metric="):
        cvk.leaderboard(tmp_path)
    with pytest.raises(ValueError, match="is one saved result"):
        cvk.leaderboard(tmp_path / "alpha 1")
    for name, message in (("figures", "No subfolder"), ("absent", "is not a folder")):
        with pytest.raises(FileNotFoundError, match=message):
            cvk.leaderboard(tmp_path / name)


def test_runs_that_cannot_be_tested_are_still_ranked():
    assert cvk.leaderboard({("one", 1): RUNS["good"]}).index.tolist() == [("one", 1)]
    holdout = cvk.FoldPlan.from_ids(np.arange(N) % 2 - 1)
    board = cvk.leaderboard({"far": run(2, 1, holdout), "near": run(1, 2, holdout)}, "mae")
    assert board.index.tolist() == ["near", "far"] and board["p_adjusted"].isna().all()
    runs = {
        "never": binary_result().at_threshold(1),
        "a": binary_result(),
        "b": binary_result(seed=2),
    }
    board = cvk.leaderboard(runs, "precision")
    assert board.index[-1] == "never" and board["p_value"].notna().tolist() == [False, True, False]


def test_bad_input_is_refused():
    bare = cvk.from_predictions(labels(200), labels(200), binary_result().plan)
    for runs, options, message in [
        ({}, {}, "at least one result"),
        (RUNS, {"baseline": "god"}, "'god' is not one of"),
        (RUNS, {"method": "sign"}, "method must be one of"),
        (RUNS | {"other": run(1, 1, cvk.make_folds(N))}, {}, "'other' have different fold plans"),
        ({"a": binary_result(), "bare": bare}, {"metric": "log_loss"}, "'bare' can't be scored"),
    ]:
        with pytest.raises(ValueError, match=message):
            cvk.leaderboard(runs, **options)


def test_the_bootstrap_pools_a_metric_of_labels():
    y = labels(80)
    shares = {"good": probabilities(y, 3), "poor": probabilities(y, 0.3, seed=2)}
    runs = {name: cvk.from_predictions(y, p, cvk.LeaveOneOut()) for name, p in shares.items()}
    row = cvk.compare(runs, "f1", method="bootstrap").iloc[0]
    good, poor = (metrics.f1_score(y, p > 0.5) for p in shares.values())
    assert row["difference"] == pytest.approx(good - poor) and row["p_value"] < 0.001
    same = cvk.compare({"a": runs["good"], "b": runs["good"]}, "f1", method="bootstrap")
    assert same[PAIR].iloc[0].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_bootstrap_of_a_mean_is_the_paired_t_test_of_the_groups(repeats):
    groups, rng = np.arange(N) // 10, np.random.default_rng(0)
    errors = rng.normal(size=(2, N)) + 2 * rng.normal(size=(2, 20))[:, groups]
    plan = cvk.make_folds(N, groups=groups, repeats=repeats)
    given = [[Y + own] * repeats if repeats > 1 else Y + own for own in errors]
    runs = {  # only the second knows of the groups
        "a": cvk.from_predictions(Y, given[0], cvk.FoldPlan.from_ids(plan.fold_ids)),
        "b": cvk.from_predictions(Y, given[1], plan),
    }
    row = cvk.compare(runs, "mae", method="bootstrap").iloc[0]
    plain = stats.ttest_rel(*abs(errors).reshape(2, 20, 10).mean(axis=2))
    assert row["t"] == pytest.approx(plain.statistic, rel=0.06)
    assert row["high"] - row["low"] == pytest.approx(np.ptp(plain.confidence_interval()), rel=0.06)


def test_the_bootstrap_refuses_time_folds_and_groups_that_differ():
    plan = cvk.make_time_folds(np.arange(N))
    with pytest.raises(ValueError, match="not a series in time"):
        cvk.compare({"a": run(1, 1, plan), "b": run(1, 2, plan)}, method="bootstrap")
    plan = cvk.make_folds(N, shuffle=False)
    runs = {size: run(1, size, plan, groups=np.arange(N) // size) for size in (2, 4)}
    with pytest.raises(ValueError, match="4 has other groups"):
        cvk.compare(runs, method="bootstrap")


@pytest.mark.parametrize("method", ["corrected_t", "bootstrap"])
def test_a_blend_that_withholds_its_scores_gets_none_by_another_way(method, tmp_path):
    X, space = np.c_[Y + np.sin(np.arange(N))], {"alpha": stats.loguniform(1, 100)}
    found = cvk.search(Ridge(), space, X, Y, cv=PLAN, scoring="mae", n_trials=4, race=False)
    found.blend().save(tmp_path)
    for blend in (found.blend(), cvk.load(tmp_path)):
        runs = {"blend": blend, "best": found.best, "bad": RUNS["bad"]}
        for metric in ("mae", "r2"):
            board = cvk.leaderboard(runs, metric, method=method)
            assert board.index.tolist() == ["best", "bad", "blend"]
            assert board.loc["blend"].isna().all() and board.loc["bad"].notna().all()
        with pytest.raises(ValueError, match="'blend' has no scores to compare"):
            cvk.compare(runs, method=method)
        with pytest.raises(ValueError, match="'blend' has no scores to compare"):
            cvk.leaderboard(runs, baseline="blend", method=method)
        assert blend.aggregate(np.arange(N)).pooled.isna().all()
        assert blend.score("r2").isna().all()
        assert cvk.blend({"blend": blend, "best": found.best}).pooled.isna().all()
        with pytest.raises(ValueError, match="has no scores"):
            blend.interval("r2", method="bootstrap")
        assert blend.score(by=Y > 0)["low"].isna().all()
    with pytest.raises(TypeError, match=r"A search's is its \.best"):
        cvk.leaderboard({"search": found})
