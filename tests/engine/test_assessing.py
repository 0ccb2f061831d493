"""`assess` gives scikit-learn's scores of the model's own predictions, with bootstrap intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRanker
from scipy import stats
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk

VALUES, CODES = make_classification(700, 5, weights=[0.7], flip_y=0.1, random_state=0)
TABLE, LABELS = pd.DataFrame(VALUES).add_prefix("x"), pd.Series(np.where(CODES, "churn", "stay"))
X, Y, NEW, TRUTH = TABLE[:300], LABELS[:300], TABLE[300:], LABELS[300:]
ROWS, AMOUNTS = make_regression(600, 3, n_targets=2, noise=30, random_state=0)


@pytest.fixture(scope="module")
def run():
    return cvk.evaluate(LogisticRegression(), X, Y, pos_label="churn")


@pytest.fixture(scope="module")
def ridge():
    return cvk.evaluate(Ridge(), ROWS[:200], AMOUNTS[:200, 0])


@settings(max_examples=10)
@given(st.floats(0.1, 0.9), st.booleans(), st.booleans())
def test_the_scores_are_those_of_the_served_model(run, threshold, is_weighted, is_exported):
    result = run.calibrate().at_threshold(threshold).refit()
    served = pickle.loads(pickle.dumps(result.export())) if is_exported else result
    weights = {"sample_weight": np.linspace(1, 5, 400)} if is_weighted else {}
    found = cvk.assess(served, NEW, TRUTH, scoring=["f1", "roc_auc", "brier"], **weights)
    proba, churns = served.predict_proba(NEW)["churn"], TRUTH == "churn"
    expected = [
        metrics.f1_score(churns, proba >= threshold, **weights),
        metrics.roc_auc_score(churns, proba, **weights),
        metrics.brier_score_loss(churns, proba, **weights),
    ]
    np.testing.assert_allclose([found.pooled, found.scores.iloc[0]], [expected] * 2)
    pd.testing.assert_series_equal(found.oof, served.predict(NEW))
    assert found.threshold == threshold


def test_the_default_metrics_are_the_results_own(run):
    found = cvk.assess(tuned := run.tune_threshold(costs=[[0, 5], [1, 0]]), NEW, TRUTH)
    wrong = tuned.predict(NEW) != TRUTH
    assert found.pooled["cost"] == pytest.approx(np.mean(wrong * np.where(TRUTH == "churn", 5, 1)))
    assert list(found.scores) == list(tuned.scores)


def test_intervals_and_comparisons_follow_the_errors_of_the_rows(ridge):
    new, truth = ROWS[200:], AMOUNTS[200:, 0]
    models = {"served": ridge, "challenger": cvk.evaluate(Ridge(20), ROWS[:200], AMOUNTS[:200, 0])}
    found = {name: cvk.assess(model, new, truth) for name, model in models.items()}
    errors = [np.abs(model.predict(new) - truth) for model in models.values()]
    interval = found["served"].interval()
    ends = stats.ttest_1samp(errors[0], 0).confidence_interval()
    assert interval.method == "bootstrap"
    np.testing.assert_allclose(interval[1:3], ends, atol=0.25 * stats.sem(errors[0]))
    row, paired = cvk.compare(found).iloc[0], stats.ttest_rel(*errors)
    assert row["difference"] == pytest.approx(errors[0].mean() - errors[1].mean())
    assert row["t"] == pytest.approx(paired.statistic, rel=0.1)
    assert cvk.leaderboard(found)["p_value"].max() == pytest.approx(row["p_value"])
    with pytest.raises(ValueError, match="no folds to compare"):
        cvk.compare(found, method="corrected_t")
    with pytest.raises(ValueError, match="Assess both on the same rows"):
        cvk.compare(found | {"other": cvk.assess(ridge, new[:300], truth[:300])})
    elsewhere = cvk.from_predictions(truth, models["challenger"].predict(new), found["served"].plan)
    assert cvk.compare(found | {"challenger": elsewhere}).iloc[0].equals(row)


def test_groups_are_drawn_whole(ridge):
    once = cvk.assess(ridge, ROWS[200:260], AMOUNTS[200:260, 0]).interval()
    copies = np.arange(200, 260).repeat(9)
    grouped = cvk.assess(ridge, ROWS[copies], AMOUNTS[copies, 0], groups=copies).interval()
    assert grouped.std_error == pytest.approx(once.std_error, rel=0.1)
    loose = cvk.assess(ridge, ROWS[copies], AMOUNTS[copies, 0]).interval()
    assert loose.std_error < once.std_error / 2
    by_group = cvk.evaluate(Ridge(), ROWS[:200], AMOUNTS[:200, 0], groups=np.arange(200) // 4)
    assert "Pass groups" in str(cvk.assess(by_group, ROWS[200:], AMOUNTS[200:, 0]).summary())


def test_the_rest_of_a_result_works(run, tmp_path):
    best = cvk.search(LogisticRegression(), {"C": [1, 2]}, X, Y, pos_label="churn").best
    found = cvk.assess(best.calibrate().tune_threshold("f1"), NEW, TRUTH)
    summary = str(found.summary())
    assert "optimistic" not in summary and "nan" not in summary and "none " in summary
    page = found.report(tmp_path / "report.html").read_text("utf-8")
    assert "on 400 new rows" in page and "bootstrap of the rows" in page
    assert "cross-validation" not in page and "For each fold" not in page
    assert "stratify" not in page
    found.save(tmp_path / "run")
    assert cvk.load(tmp_path / "run", trust=True).interval() == found.interval()
    by_sign = found.score("accuracy", by=NEW["x0"] > 0)["score"]
    np.testing.assert_allclose(by_sign, (found.oof == TRUTH).groupby(NEW["x0"] > 0).mean())
    pairs = NEW.index // 2
    assert found.feature_importances()["mean"].max() > 0.1
    bayes = cvk.evaluate(GaussianNB(), X, Y, pos_label="churn")
    blend = cvk.blend({"a": cvk.assess(run, NEW, TRUTH), "b": cvk.assess(bayes, NEW, TRUTH)})
    mean = (run.predict_proba(NEW) + bayes.predict_proba(NEW)) / 2
    pd.testing.assert_frame_equal(blend.oof_proba, mean)
    assert blend.interval().method == "bootstrap"
    subjects = cvk.assess(run, NEW, TRUTH).aggregate([pairs, TRUTH])
    assert subjects.interval().method == "bootstrap"


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC()])
def test_what_is_fitted_on_the_new_rows_is_not_scored_on_them(model):
    found = cvk.assess(cvk.evaluate(model, X, Y, pos_label="churn"), NEW, TRUTH)
    assert np.isnan(found.tune_threshold("f1").pooled["f1"])
    calibrated = found.calibrate()
    assert np.isnan(calibrated.pooled["log_loss"])
    assert calibrated.pooled["roc_auc"] == pytest.approx(found.pooled["roc_auc"])
    share = calibrated.predict_proba(NEW)["churn"].mean()
    assert share == pytest.approx(np.mean(TRUTH == "churn"), abs=0.01)
    assert "no fold has a score" in str(calibrated.summary())


def test_a_month_with_one_class(run):
    stays = TRUTH == "stay"
    found = cvk.assess(run, NEW[stays], TRUTH[stays])
    assert found.pooled["accuracy"] == pytest.approx(np.mean(run.predict(NEW[stays]) == "stay"))
    assert "roc_auc is undefined" in str(found.summary())


def test_several_outputs_are_matched_by_name():
    y = pd.DataFrame(AMOUNTS, columns=["a", "b"])
    result = cvk.evaluate(Ridge(), ROWS[:200], y[:200])
    found = cvk.assess(result, ROWS[200:], y[200:][["b", "a"]])
    expected = metrics.mean_absolute_error(y[200:], result.predict(ROWS[200:]))
    assert found.pooled["mae"] == pytest.approx(expected)


def test_a_ranker_needs_its_queries():
    queries, grades = np.arange(600) // 10, np.digitize(AMOUNTS[:, 0], [-50, 0, 50])
    model = LGBMRanker(n_estimators=5, verbose=-1)
    result = cvk.evaluate(model, ROWS[:300], grades[:300], groups=queries[:300], scoring="ndcg")
    found = cvk.assess(result, ROWS[300:], grades[300:], groups=queries[300:])
    scores = result.predict(ROWS[300:]).reshape(-1, 10)
    expected = metrics.ndcg_score(grades[300:].reshape(-1, 10), scores)
    assert found.interval().estimate == pytest.approx(expected)
    with pytest.raises(ValueError, match="needs its queries"):
        cvk.assess(result, ROWS[300:], grades[300:])


def test_training_rows_are_refused_where_they_are_at_hand(run):
    tree = cvk.evaluate(DecisionTreeClassifier(), X, Y, pos_label="churn").refit()
    mixed = TABLE[250:].sample(frac=1, random_state=0).index
    for result in (
        tree,
        cvk.blend({"a": tree, "b": run}),
        cvk.stack({1: tree, 2: run}, LinearSVC()),
    ):
        with pytest.raises(ValueError, match="repeats 50 of the evaluated rows"):
            cvk.assess(result, TABLE.loc[mixed, ::-1], LABELS[mixed])
    unchecked = cvk.assess(tree.export(), X, Y)
    assert unchecked.pooled["accuracy"] == 1
    assert "nothing checks that these are new" in str(unchecked.summary())
    coarse = (TABLE > 0).astype(int)  # whose rows repeat by chance
    result = cvk.evaluate(DummyClassifier(), coarse[:300], Y)
    assert "nothing checks" not in str(cvk.assess(result, coarse[300:], TRUTH).summary())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": NEW.rename(columns={"x1": "z"})}, "lacks 'x1' and also has 'z'"),
        ({"X": NEW.assign(x2="n/a")}, "'x2' holds text"),
        ({"X": NEW[:0], "y": TRUTH[:0]}, "no rows"),
        ({"y": TRUTH[:9]}, "9"),
        ({"y": None}, "y is None"),
        ({"y": TRUTH[::-1]}, "different order"),
        ({"y": TRUTH.replace("stay", "left")}, r"\['left'\], which y lacked"),
        ({"y": TRUTH.where(TRUTH.index != 310)}, "missing"),
        ({"scoring": "mae"}, "this task is binary"),
        ({"scoring": lambda model, X, y: 0}, "takes the model"),
        ({"predictor": LogisticRegression()}, "CVResult or its export"),
        ({"predictor": cvk.from_predictions([0.5] * 2, [1, 2], cvk.KFold(2))}, "no models"),
    ],
)
def test_bad_input(run, changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        cvk.assess(**{"predictor": run.export(), "X": NEW, "y": TRUTH} | changes)
