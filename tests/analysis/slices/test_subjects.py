"""`aggregate`, against a groupby of the rows' predictions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GroupShuffleSplit

import cvkernel as cvk

N = 150
RNG = np.random.default_rng(0)
CODES = RNG.permutation(np.r_[np.arange(40), RNG.integers(0, 40, N - 40)])
PATIENTS = pd.Series([f"P{code:02}" for code in CODES], name="patient")
Y = pd.Series(np.where(CODES % 3 == 0, "ill", "well"))
X = pd.DataFrame({"a": RNG.normal(size=N) + (Y == "ill"), "b": RNG.normal(size=N)})
AMOUNTS, GUESSES = CODES / 4, RNG.normal(size=N) + CODES / 4
PLAN = cvk.make_folds(N, 4, groups=PATIENTS)


@pytest.fixture(scope="module")
def scans():
    return cvk.evaluate(LogisticRegression(), X, Y, cv=PLAN, X_test=X, pos_label="well")


def test_a_subject_gets_its_rows_mean_probabilities(scans):
    patients, means = scans.aggregate(PATIENTS), scans.oof_proba.groupby(PATIENTS).mean()
    pd.testing.assert_frame_equal(patients.oof_proba, means)
    assert patients.oof.tolist() == means.idxmax(axis=1).tolist()
    truth, folds = Y.groupby(PATIENTS).first(), pd.Series(PLAN.fold_ids).groupby(PATIENTS).first()
    expected = [metrics.log_loss(truth[folds == k], means[folds == k]) for k in range(4)]
    np.testing.assert_allclose(patients.scores["log_loss"], expected)
    assert "Each row is a subject" in patients.summary() and patients.info["aggregated"]
    assert patients.test_pred is None and not patients.models
    with pytest.raises(ValueError, match="its rows are subjects"):
        patients.predict(X)


def test_subjects_can_be_compared_blended_thresholded_sliced_and_saved(scans, tmp_path):
    first = scans.aggregate([PATIENTS, Y])
    second = cvk.evaluate(LogisticRegression(C=0.1), X, Y, cv=PLAN, pos_label="well").aggregate(
        [PATIENTS, Y]
    )
    runs = {"first": first, "second": second}
    gap = (first.scores - second.scores)["log_loss"].mean()
    assert cvk.compare(runs, "log_loss")["difference"].item() == pytest.approx(gap)
    np.testing.assert_allclose(
        cvk.blend(runs, method="mean").oof_proba, (first.oof_proba + second.oof_proba) / 2
    )
    cut = first.at_threshold(0.7)
    assert ((cut.oof == "well") == (first.oof_proba["well"] >= 0.7)).all()
    tuned = first.tune_threshold("balanced_accuracy")
    tuned.save(tmp_path)
    pd.testing.assert_frame_equal(cvk.load(tmp_path).to_frame(), tuned.to_frame())
    assert first.score(by="patient")["rows"].tolist() == [1] * 40


def test_decision_values_are_averaged_and_bare_labels_vote():
    ridge = cvk.evaluate(RidgeClassifier(), X, Y, cv=PLAN)
    means = ridge.oof_decision.groupby(PATIENTS).mean()
    np.testing.assert_allclose(ridge.aggregate(PATIENTS).oof_decision, means)
    plan, subjects = cvk.FoldPlan.from_ids([0, 0, 0, 1, 1, 1]), list("aaabbb")
    voted = cvk.from_predictions(list("xxxyyy"), list("yxyyyx"), plan).aggregate(subjects)
    assert voted.oof.to_dict() == {"a": "y", "b": "y"}


PLANS = {
    "repeats": cvk.make_folds(N, 3, groups=CODES, repeats=2),
    "larger groups": cvk.make_folds(N, 4, groups=CODES // 2),
    "unscored rows": cvk.FoldPlan.from_ids(CODES % 4 - 1),
    "random splits": cvk.FoldPlan.from_pairs(
        GroupShuffleSplit(3, test_size=0.4, train_size=0.5, random_state=0).split(X, Y, CODES), N
    ),
    "time": cvk.make_time_folds(CODES, 3, gap=2),
    "overlapping time": cvk.make_time_folds(CODES, 3, horizon=10, step=4),
}


@pytest.mark.parametrize("name", PLANS)
def test_the_subjects_keep_their_rows_folds(name, tmp_path):
    plan = PLANS[name]
    guesses = [GUESSES + repeat for repeat in range(plan.n_repeats)]
    rows = cvk.from_predictions(AMOUNTS, guesses if guesses[1:] else guesses[0], plan)
    subjects, frame = rows.aggregate(CODES), rows.to_frame()
    expected = frame.groupby(["repeat", CODES[frame["row"]]])[
        ["fold", "truth", "prediction"]
    ].mean()
    np.testing.assert_allclose(subjects.to_frame()[expected.columns], expected)
    for ours, theirs in zip(subjects.plan, plan, strict=True):
        assert [side.tolist() for side in ours] == [sorted(set(CODES[side])) for side in theirs]
    assert subjects.plan.is_forward == plan.is_forward
    if name == "larger groups":
        assert subjects.plan.groups.codes.tolist() == (np.arange(40) // 2).tolist()
    subjects.save(tmp_path)
    assert cvk.load(tmp_path).summary() == subjects.summary()


@given(
    st.lists(st.integers(0, 7), min_size=N, max_size=N), st.sampled_from(["sum", "mean", "equal"])
)
def test_weighted_outputs_equal_a_groupby(parts, rule):
    weights, by = 1.0 + CODES % 5, PLAN.fold_ids * 8 + np.array(parts)
    y, guesses = np.c_[AMOUNTS, -AMOUNTS], np.c_[GUESSES, -GUESSES / 2]
    rows = cvk.from_predictions(y, guesses, PLAN, sample_weight=weights, scoring="mse")
    subjects = rows.aggregate(by, targets="mean", weights=rule)
    masses = None if rule == "equal" else pd.Series(weights).groupby(by).agg(rule)
    means = (pd.DataFrame(side).groupby(by).mean() for side in (y, guesses))
    expected = metrics.mean_squared_error(*means, sample_weight=masses)
    assert subjects.pooled["mse"] == pytest.approx(expected)
    links = pd.DataFrame(
        {"patient": CODES, "group": subjects.plan.groups.codes[pd.factorize(by, sort=True)[0]]}
    )
    assert links.drop_duplicates()["patient"].is_unique  # no patient is resampled in parts


def test_labels_of_a_multilabel_task_follow_their_mean_probabilities():
    y, shares = np.c_[CODES % 2, CODES % 3 == 0], np.random.default_rng(1).random((N, 2))
    subjects = cvk.from_predictions(y, shares, PLAN).aggregate(CODES)
    np.testing.assert_array_equal(subjects.oof, pd.DataFrame(shares).groupby(CODES).mean() > 0.5)


def test_passages_become_documents_within_their_queries():
    queries, y = CODES // 5, CODES % 3
    plan = cvk.make_folds(N, 4, groups=queries)
    passages = cvk.from_predictions(y, GUESSES, plan, scoring="ndcg")
    scores = pd.Series(GUESSES).groupby(CODES).mean().to_numpy().reshape(8, 5)
    expected = metrics.ndcg_score((np.arange(40) % 3).reshape(8, 5), scores)
    assert passages.aggregate(CODES).pooled["ndcg"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="nothing to rank"):
        passages.aggregate(queries, targets="mean")
    with pytest.raises(ValueError, match="is in several queries"):
        passages.aggregate(plan.fold_ids, targets="mean")


def test_a_metric_of_single_rows_is_left_out_and_another_can_be_given():
    def price(amounts):
        def function(y, p, amount):
            return np.mean(amount * abs(y - p))

        return cvk.Metric(function, "value", False, "price", {"amount": amounts})

    rows = cvk.from_predictions(AMOUNTS, GUESSES, PLAN, scoring=[price(CODES), "mae"])
    subjects = rows.aggregate(CODES)
    assert subjects.scores.columns.tolist() == ["mae"] and "only: price" in subjects.summary()
    expected = np.mean(np.arange(40) * abs(np.arange(40) / 4 - subjects.oof))
    custom = cvk.from_predictions(AMOUNTS, GUESSES, PLAN, scoring=price(CODES), task="custom")
    for result in (rows, custom):
        found = result.aggregate(CODES, scoring=price(np.arange(40)))
        assert found.pooled["price"] == pytest.approx(expected)
    with pytest.raises(ValueError, match="Pass a Metric as scoring="):
        custom.aggregate(CODES)
    with pytest.raises(ValueError, match="40 rows but the column 'amount'"):
        rows.aggregate(CODES, scoring=price(CODES))


@pytest.mark.parametrize(
    ("plan", "advice"),
    [
        (cvk.make_folds(N), "groups="),
        (cvk.FoldPlan.from_ids(np.where(np.arange(N) < 20, -1, CODES % 3)), "groups="),
        (cvk.FoldPlan.from_pairs([(np.arange(50), np.arange(60, N))], N), "groups="),
        (cvk.make_time_folds(np.arange(N)), "Add the period to the keys"),
    ],
)
def test_a_subject_that_was_trained_on_is_refused(plan, advice):
    with pytest.raises(ValueError, match=rf"subject 'P\d\d' is not held out whole.*{advice}"):
        cvk.from_predictions(AMOUNTS, GUESSES, plan).aggregate(PATIENTS)


def test_what_is_ambiguous_is_refused(scans):
    amounts = cvk.from_predictions(GUESSES, AMOUNTS, PLAN)
    weighted = cvk.from_predictions(AMOUNTS, GUESSES, PLAN, sample_weight=CODES + 1)
    same = cvk.Metric(lambda y, p: np.mean(y == p), "label", True)
    tags = cvk.from_predictions(Y, Y, PLAN, scoring=same, task="custom")
    for result, by, options, message in [
        (scans, PLAN.fold_ids, {}, r"different targets.*by=\[subjects, y\]"),
        (scans, PATIENTS, {"targets": "mean"}, "is for amounts"),
        (amounts, CODES, {}, 'different targets.*targets="mean"'),
        (weighted, CODES, {}, "say what a subject weighs"),
        (weighted, CODES, {"weights": "max"}, "weights must be one of"),
        (scans.at_threshold(0.3), CODES, {}, "Aggregate first"),
        (scans, PATIENTS.mask(CODES == 3), {}, "missing value.*Give every row a subject"),
        (scans, PATIENTS[::-1], {}, "in a different order"),
        (tags, CODES, {}, "averages only floats"),
    ]:
        with pytest.raises(ValueError, match=message):
            result.aggregate(by, **options)


def test_the_error_points_at_the_rows_whose_targets_differ():
    plan = cvk.FoldPlan.from_ids([0, 1, 0, 1, 1])
    result = cvk.from_predictions([0.5, 2, 0.5, 2, 3], np.zeros(5), plan)
    with pytest.raises(ValueError, match="'b' has different targets, at rows 1 and 4"):
        result.aggregate(list("ababb"))
