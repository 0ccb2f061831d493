"""`calibrate` mends probabilities, gains nothing on noise, and composes with the rest."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn import datasets, metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from cvkernel.stats.calibrators import apply_curve, fit_curve
from tests.analysis.made import labels, probabilities

METHODS = pytest.mark.parametrize("method", ["sigmoid", "isotonic"])


def table(n_rows=600, n_classes=2):
    X, y = datasets.make_classification(
        n_rows, 12, n_informative=4, n_redundant=8, n_classes=n_classes, random_state=1
    )
    return pd.DataFrame(X, np.arange(n_rows) + 7), np.array(["a", "b", "c"])[y]


class Scores(ClassifierMixin, BaseEstimator):
    """Gives its input as decision values, for scikit-learn to calibrate."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0] if X.shape[1] == 1 else X

    def predict(self, X):
        return self.classes_[np.zeros(len(X), int)]


def by_scikit(method, scores, y, train, new, weights=None):
    scores = scores.reshape(len(scores), -1)
    model = CalibratedClassifierCV(FrozenEstimator(Scores().fit(scores, y)), method=method)
    model.fit(scores[train], y[train], sample_weight=None if weights is None else weights[train])
    return model.predict_proba(scores[new])


@pytest.mark.filterwarnings("ignore:Since FrozenEstimator")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_sigmoid_is_that_of_scikit_learn(n_classes, weighted):
    X, y = table(3000, n_classes)
    weights = np.where(y == "a", 0.7, 1.2) * (0.5 + X.index % 2) if weighted else None
    weights = None if weights is None else np.asarray(weights)
    result = cvk.evaluate(RidgeClassifier(), X, y, cv=3, sample_weight=weights)
    calibrated, scores = result.calibrate(), np.asarray(result.oof_decision)
    for train, valid in result.plan:
        expected = by_scikit("sigmoid", scores, y, train, valid, weights)
        np.testing.assert_allclose(calibrated.oof_proba.iloc[valid], expected, atol=3e-3)
    assert calibrated.oof.equals(calibrated.oof_proba.idxmax(axis=1).rename(None))
    assert calibrated.oof_decision is None and "log_loss" in calibrated.scores


@pytest.mark.kernels
@given(st.integers(0, 999), st.integers(6, 60), st.floats(-3, 30), st.sampled_from([1e-6, 1, 1e6]))
def test_the_sigmoid_minimises_its_loss(seed, n_rows, signal, unit):
    rng, y = np.random.default_rng(seed), labels(n_rows, seed=seed)
    scores, weights = signal * y + rng.normal(size=n_rows), 3 * rng.random(n_rows) + 1
    targets = np.where(y, 1 - 1 / (weights @ y + 2), 1 / (weights @ (1 - y) + 2))

    def loss(point):
        z = np.exp(point[0]) * scores + point[1]
        return weights @ (np.logaddexp(0, z) - targets * z) - point[0]

    best = optimize.minimize(loss, [0, 0]).x
    curve = fit_curve("sigmoid", scores * unit, y == 1, weights, 1)
    expected = special.expit(np.exp(best[0]) * scores + best[1])
    np.testing.assert_allclose(apply_curve("sigmoid", curve, scores * unit), expected, atol=2e-4)


def test_the_isotonic_knots_are_the_centres_of_scikit_learns_steps():
    y, weights = labels(2000), 1.0 + np.arange(2000) % 3
    scores = probabilities(y).round(3)
    steps = IsotonicRegression().fit(scores, y, weights).predict(scores).round(10)
    centres = {h: np.average(scores[steps == h], weights=weights[steps == h]) for h in set(steps)}
    knots, heights = fit_curve("isotonic", scores, y == 1, weights, 1)
    inner = sorted(centres)[2:-2]  # a short step at either end joins its neighbour
    found = np.interp([centres[height] for height in inner], knots, heights)
    np.testing.assert_allclose(found, inner, atol=1.5e-3)
    assert len(inner) > 10 and min(heights) > 0 and max(heights) < 1


def test_the_isotonic_curve_is_level_where_the_classes_are_apart():
    scores = np.linspace(-1, 1, 200)
    curve = fit_curve("isotonic", scores, scores > 0, None, 1)
    found = apply_curve("isotonic", curve, np.array([-2, -0.03, 0, 0.03, 2]))
    np.testing.assert_allclose(found, [1 / 102, 1 / 102, 0.5, 101 / 102, 101 / 102], atol=1e-6)


def test_no_isotonic_knot_is_one_rows_score():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        scores, noise, weights = rng.normal(size=500), rng.normal(size=500), rng.random(500) + 0.5
        knots, _ = fit_curve("isotonic", scores, 4 * scores > noise, weights, 1)
        assert np.abs(np.subtract.outer(knots, scores)).min() > 1e-13


@METHODS
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_overconfident_probabilities_come_near_the_true_ones(task, method):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(4000, 2 if task == "binary" else 3))
    link = special.expit if task == "multilabel" else lambda z: special.softmax(z, axis=1)
    true, said = link(margins), link(3 * margins + np.arange(margins.shape[1]))
    draws = (margins + rng.gumbel(size=margins.shape)).argmax(axis=1)
    y = (rng.random(true.shape) < true).astype(int) if task == "multilabel" else draws
    plan = cvk.make_folds(4000)
    best, raw = (cvk.from_predictions(y, p, plan, scoring="log_loss") for p in (true, said))
    calibrated = raw.calibrate(method)
    assert np.abs(calibrated.oof_proba - true).mean() < 0.03 < 0.15 < np.abs(said - true).mean()
    assert calibrated.pooled["log_loss"] < 1.02 * best.pooled["log_loss"]
    assert raw.pooled["log_loss"] > 1.3 * best.pooled["log_loss"]


@METHODS
@pytest.mark.parametrize("model", [GaussianNB(), DecisionTreeClassifier()], ids=repr)
def test_a_model_that_gives_zeros_gains_also_on_new_rows(model, method):
    X, y = table(3000)
    result = cvk.evaluate(model, X[:1000], y[:1000], X_test=X[1000:], final="refit")
    calibrated = result.calibrate(method)
    before, after = (metrics.log_loss(y[1000:], r.test_proba) for r in (result, calibrated))
    assert after < 0.9 * before
    assert calibrated.pooled["log_loss"] == pytest.approx(after, rel=0.15)
    assert calibrated.scores["roc_auc"].tolist() == pytest.approx(result.scores["roc_auc"].tolist())


@METHODS
@pytest.mark.parametrize("n_folds", [2, 5])
def test_noise_gains_nothing(n_folds, method):
    """Each score is a linear model's, which has seen the other folds' targets."""
    y, losses, gaps, flipped = np.arange(100) % 2, [], [], []
    plan = cvk.make_folds(100, n_folds, stratify=y)
    for seed in range(100):
        X, scores = np.random.default_rng(seed).normal(size=(100, 20)), np.zeros(100)
        for train, valid in plan:
            scores[valid] = X[valid] @ X[train].T @ (y[train] - 0.5)
        raw = cvk.from_predictions(y, scores, plan, scoring="roc_auc")
        calibrated, auc = raw.calibrate(method), raw.scores["roc_auc"].to_numpy()
        losses.append(calibrated.pooled["log_loss"])
        gaps.append(calibrated.scores["roc_auc"] - auc)
        flipped.append(0.5 + np.sign(auc.sum() - auc - (n_folds - 1) / 2) * (auc - 0.5))
    assert np.abs(gaps).max() < 1e-9 and np.mean(losses) > np.log(2)
    assert np.mean(flipped) > 0.515  # which is what a curve that may fall would score


@METHODS
@pytest.mark.parametrize("cv", [cvk.LeaveOneOut(), cvk.KFold(3)], ids=["single", "thirds"])
def test_a_constant_model_stays_near_constant(cv, method):
    """Its scores fall as the fold's own targets rise, and hardly differ from fold to fold."""
    y = labels(120)
    result = cvk.evaluate(DummyClassifier(), np.zeros((120, 1)), y, cv=cv, scoring="log_loss")
    ratio = result.calibrate(method).pooled["log_loss"] / result.pooled["log_loss"]
    assert 0.995 < ratio < 1.1  # a slope of one standard error, which ends near the known scores


PLANS = {
    "repeats": cvk.make_folds(120, 3, repeats=3),
    "groups": cvk.make_folds(120, 4, groups=np.arange(120) % 15, repeats=2),
    "time": cvk.make_time_folds(np.arange(120), 4, gap=5),
    "pairs": cvk.FoldPlan.from_pairs(cvk.ShuffleSplit(4, random_state=0).split(range(120)), 120),
}


@METHODS
@pytest.mark.parametrize("name", PLANS)
def test_a_fold_learns_from_its_training_rows_alone(name, method):
    plan, y = PLANS[name], labels(120)
    said = [probabilities(y, seed=seed) for seed in range(plan.n_repeats)]
    said = said if plan.n_repeats > 1 else said[0]

    def last_fold(truth):
        stored = cvk.from_predictions(truth, said, plan).calibrate(method).stored
        return stored.proba[-len(plan[-1][1]) :]

    others = 1 - y
    others[plan[-1][0]] = y[plan[-1][0]]
    np.testing.assert_array_equal(last_fold(others), last_fold(y))
    assert np.abs(last_fold(np.roll(y, 1)) - last_fold(y)).max() > 0.05


@METHODS
def test_repeats_and_the_unit_of_fractional_weights_add_no_evidence(method):
    y, ids, weights = labels(90), np.arange(90) % 3, np.sqrt(np.arange(90) % 4) / 7
    said, plan = probabilities(y), cvk.FoldPlan.from_ids(ids)
    once = cvk.from_predictions(y, said, plan, sample_weight=weights).calibrate(method)
    twice = cvk.from_predictions(
        y, [said, said], cvk.FoldPlan.from_ids([ids, ids]), sample_weight=weights / 1e6
    )
    np.testing.assert_allclose(twice.calibrate(method).oof_proba, once.oof_proba, atol=1e-8)
    flipped = cvk.from_predictions(np.where(weights, y, 1 - y), said, plan, sample_weight=weights)
    np.testing.assert_array_equal(flipped.calibrate(method).oof_proba, once.oof_proba)


def test_the_first_time_fold_has_nothing_to_learn_from():
    (X, y), plan = table(200), cvk.make_time_folds(np.arange(200), 3)
    train, valid = plan[0]
    bayes, ridge = (cvk.evaluate(m, X, y, cv=plan) for m in (GaussianNB(), RidgeClassifier()))
    assert bayes.calibrate().oof_proba.iloc[valid].equals(bayes.oof_proba.iloc[valid])
    assert "Only metrics of order score fold 0" in bayes.calibrate().summary()
    shares = ridge.calibrate()
    assert np.abs(shares.oof_proba["b"].iloc[valid] - np.mean(y[train] == "b")).max() < 0.01
    assert shares.scores.loc[0].dropna().to_dict() == {"roc_auc": ridge.scores["roc_auc"][0]}
    later = np.concatenate([plan[1][1], plan[2][1]])
    loss = metrics.log_loss(y[later], shares.oof_proba.iloc[later])
    assert shares.pooled["log_loss"] == pytest.approx(loss)


@METHODS
@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()], ids=repr)
def test_a_class_that_a_fold_never_saw(model, method):
    X, y = table(200, 3)
    y[0] = "d"
    proba = cvk.evaluate(model, X, y, cv=cvk.KFold(4)).calibrate(method).oof_proba
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert (proba > 0).all(axis=None) and proba["d"].iloc[:50].max() < 0.05


@METHODS
def test_several_labels_from_decision_values(method):
    X, y = datasets.make_multilabel_classification(400, n_classes=3, random_state=0)
    result = cvk.evaluate(OneVsRestClassifier(RidgeClassifier()), X, y, X_test=X[:9])
    calibrated = result.calibrate(method)
    for k in range(3):
        alone = cvk.from_predictions(y[:, k], result.oof_decision[:, k], result.plan)
        np.testing.assert_allclose(
            calibrated.oof_proba[:, k], alone.calibrate(method).oof_proba[:, 1]
        )
    np.testing.assert_array_equal(calibrated.test_pred, calibrated.predict_proba(X[:9]) > 0.5)


@METHODS
@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()], ids=repr)
def test_new_rows_get_the_calibration_and_then_the_threshold(model, method, tmp_path):
    X, y = table()
    options = {"final": "refit", "pos_label": "a", "share_work": False}
    result = cvk.evaluate(model, X, y, X_test=X[:200], **options)
    tuned = result.calibrate(method).tune_threshold(costs=[[0, 4], [1, 0]])
    assert 0.1 < tuned.threshold < 0.4  # on the probability of "a", which is costly to miss
    tuned.save(tmp_path)
    for each in (tuned, cvk.load(tmp_path, trust=True)):
        proba, final = each.predict_proba(X[:200]), each.final_model
        np.testing.assert_allclose(proba, each.test_proba, atol=1e-12)
        np.testing.assert_allclose(final.predict_proba(X[:200]), proba, atol=1e-12)
        expected = np.where(proba["a"] >= each.threshold, "a", "b")
        for said in (each.test_pred, each.predict(X[:200]), final.predict(X[:200])):
            np.testing.assert_array_equal(said, expected)
        assert not hasattr(final, "decision_function") and each.info["calibration"] == method
        valid = each.plan[1][1]
        own, target = each.record.predictors_by_fold[1], each.record.scored_rows.target
        again = own.predict(X.iloc[valid], target).proba
        np.testing.assert_allclose(again, tuned.oof_proba.iloc[valid], atol=1e-12)


@METHODS
@pytest.mark.parametrize("options", [{"metric": "f1"}, {"costs": [[0, 1], [3, 0]]}], ids=str)
def test_calibration_leaves_a_tuned_threshold_s_labels_as_they_were(options, method, tmp_path):
    y = labels(2000)
    timid = probabilities(y) / 50  # the first time fold keeps these, and the others don't
    result = cvk.from_predictions(y, timid, cvk.make_time_folds(np.arange(2000), 4))
    result.calibrate(method).save(tmp_path)
    later = np.arange(2000) >= 800
    expected = result.tune_threshold(**options).oof[later]
    for calibrated in (result.calibrate(method), cvk.load(tmp_path)):
        # A row between two training scores may fall on either side of their middle.
        assert np.mean(calibrated.tune_threshold(**options).oof[later] != expected) < 0.01


def test_blends_are_calibrated_before_or_after(tmp_path):
    X, y = table()
    bayes, ridge = (cvk.evaluate(m, X, y, X_test=X[:50]) for m in (GaussianNB(), RidgeClassifier()))
    members = {"bayes": bayes.calibrate("isotonic"), "ridge": ridge.calibrate()}
    mixed = cvk.blend(members, "log_loss")
    expected = sum(mixed.weights[name] * own.predict_proba(X) for name, own in members.items())
    np.testing.assert_allclose(mixed.predict_proba(X), expected)
    ranked = cvk.blend({"bayes": bayes, "ridge": ridge}, method="rank").calibrate()
    for result in (ranked, mixed.calibrate()):
        assert result.pooled["log_loss"] < bayes.pooled["log_loss"]
        result.save(tmp_path)
        loaded = cvk.load(tmp_path, trust=True)
        np.testing.assert_allclose(loaded.predict_proba(X[:50]), result.test_proba, atol=1e-9)
    for predictor, (_, valid) in zip(loaded.record.predictors_by_fold, loaded.plan, strict=True):
        said = predictor.predict(X.iloc[valid], loaded.record.scored_rows.target)
        np.testing.assert_allclose(said.proba, result.oof_proba.iloc[valid], atol=1e-9)


def test_no_score_outlives_the_predictions_that_it_was_for(tmp_path):
    X, y = table(200)
    own = cvk.Metric(lambda y, p: np.mean(y == p), "label", True, "own")
    scoring = {"own": own, "whole": lambda model, X, y: model.score(X, y), "brier": "brier"}
    result = cvk.evaluate(GaussianNB(), X, y, scoring=scoring, train_score=True)
    calibrated = result.calibrate()
    assert list(calibrated.scores) == ["own", "brier"] and calibrated.train_scores is None
    assert calibrated.pooled["own"] == np.mean(calibrated.oof == y)
    result.save(tmp_path)
    assert list(cvk.load(tmp_path).calibrate().scores) == ["brier"]
    by_model = cvk.evaluate(GaussianNB(), X, y, scoring=scoring["whole"]).calibrate()
    assert by_model.pooled.to_dict() == {
        "log_loss": pytest.approx(metrics.log_loss(y, by_model.oof_proba))
    }


def test_a_blend_that_withholds_its_scores_gets_none_afterwards():
    X, y = table(200)
    mixed = cvk.search(
        LogisticRegression(), "auto", X, y, n_trials=3, race=False, pos_label="b"
    ).blend()
    for later in (mixed.calibrate(), mixed.tune_threshold("f1"), mixed.at_threshold(0.3)):
        assert later.scores.isna().all(axis=None) and later.pooled.isna().all()
        assert set(later.predict(X)) == {"a", "b"}


def test_what_cannot_be_calibrated_says_why():
    X, y = table(90, 3)
    result = cvk.evaluate(GaussianNB(), X, y == "a")
    weightless = cvk.from_predictions(
        y == "a", result.oof_proba.to_numpy(), result.plan, sample_weight=y != "a"
    )
    for call, reason in [
        (lambda: result.calibrate("beta"), "method must be one of"),
        (result.calibrate().calibrate, "already calibrated"),
        (result.at_threshold(0.2).calibrate, "Calibrate first"),
        (weightless.calibrate, "two classes among"),
        (cvk.evaluate(Ridge(), X, X[0]).calibrate, "task is regression"),
        (cvk.evaluate(OutputCodeClassifier(GaussianNB()), X, y).calibrate, "only labels"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()


@pytest.mark.parametrize("unit", [1, 1 / 200], ids=["counts", "fractions"])
def test_weights_do_not_inflate_a_rare_class(unit):
    rng = np.random.default_rng(0)
    truth = special.expit(1.5 * rng.normal(size=200_000) - 8)
    y = rng.random(len(truth)) < truth
    kept = y | (rng.random(len(y)) < 1 / 200)
    y, weights = y[kept], np.where(y[kept], 1, 200) * unit
    plan = cvk.make_folds(len(y), stratify=y)
    result = cvk.from_predictions(y, truth[kept], plan, sample_weight=weights).calibrate()
    rate = np.average(result.oof_proba[:, 1], weights=weights)
    assert rate == pytest.approx(np.average(y, weights=weights), rel=0.1)


@METHODS
@given(st.integers(0, 999))
def test_whole_weights_act_as_repeated_rows(method, seed):
    y, ids = labels(60, seed=seed), np.arange(60) % 3
    said, counts = probabilities(y, seed=seed + 1), np.random.default_rng(seed).integers(0, 8, 60)
    rows, plan = np.arange(60).repeat(counts), cvk.FoldPlan.from_ids
    weighted = cvk.from_predictions(y, said, plan(ids), sample_weight=counts)
    repeated = cvk.from_predictions(y[rows], said[rows], plan(ids[rows]))
    ours, theirs = weighted.calibrate(method), repeated.calibrate(method)
    np.testing.assert_allclose(ours.oof_proba[rows], theirs.oof_proba, atol=1e-7)
    for pair in ((weighted, repeated), (ours, theirs)):
        one, other = (each.tune_threshold("f1") for each in pair)
        assert one.threshold == pytest.approx(other.threshold, abs=1e-7)
        assert one.pooled["f1"] == pytest.approx(other.pooled["f1"])


@pytest.mark.parametrize("how", ["mean", "fitted"])
def test_a_threshold_on_a_blend_of_calibrated_time_folds_uses_one_scale(how, tmp_path):
    y, plan = labels(600, 0.15), cvk.make_time_folds(np.arange(600), 3)
    member = cvk.from_predictions(y, probabilities(y) ** 0.1, plan).calibrate()
    alone, blend = member.tune_threshold("f1"), cvk.blend({"a": member, "b": member}, method=how)
    blend.save(tmp_path)
    for tuned in (blend.tune_threshold("f1"), cvk.load(tmp_path).tune_threshold("f1")):
        assert tuned.threshold == pytest.approx(alone.threshold)
        pd.testing.assert_frame_equal(tuned.scores, alone.scores)
