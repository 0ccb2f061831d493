import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import cvkernel as cvk
from tests.analysis.made import binary_result, labels, probabilities

COSTS = np.array([[0.0, 1.0], [5.0, -0.5]])


def plain_gains(name, tn, fp, fn, tp):
    total = tn + fp + fn + tp
    chance = ((tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)) / total
    with np.errstate(all="ignore"):
        f1, f1_of_rest = 2 * tp / (2 * tp + fp + fn), 2 * tn / (2 * tn + fp + fn)
        return {
            "f1": f1,
            "f1_macro": (f1 + f1_of_rest) / 2,
            "accuracy": (tp + tn) / total,
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "balanced_accuracy": (tp / (tp + fn) + tn / (tn + fp)) / 2,
            "cohen_kappa": (tp + tn - chance) / (total - chance),
            "matthews_corrcoef": (tp * tn - fp * fn)
            / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
            "cost": -np.tensordot(COSTS.ravel(), [tn, fp, fn, tp], 1) / total,
        }[name]


def plain_threshold(name, y, proba, weights=None):
    """Try every distinct score, and infinity, and take the highest of the best."""
    weights = np.ones(len(y)) if weights is None else weights
    cuts = np.append(np.inf, np.unique(proba[weights > 0])[::-1])
    called = proba >= cuts[:, None]
    cells = [(called == said) @ (weights * (y == true)) for true in (0, 1) for said in (0, 1)]
    gains = np.nan_to_num(plain_gains(name, *cells), nan=-np.inf)
    return cuts[np.argmax(gains >= gains.max() - 1e-12)]


def tune(result, name):
    return result.tune_threshold(costs=COSTS) if name == "cost" else result.tune_threshold(name)


NAMES = ["f1", "f1_macro", "accuracy", "precision", "recall", "balanced_accuracy", "cost"]
NAMES += ["cohen_kappa", "matthews_corrcoef"]


@pytest.mark.kernels
@pytest.mark.parametrize("name", NAMES)
@given(st.integers(0, 10**6), st.integers(30, 400), st.sampled_from([1, 9]), st.booleans())
def test_each_threshold_is_the_best_without_its_fold(name, seed, n_rows, digits, weighted):
    y = labels(n_rows, seed=seed)
    proba = probabilities(y, seed % 3, seed).round(digits)
    weights = (
        np.random.default_rng(seed).integers(0, 9, n_rows) / 7 if weighted else np.ones(n_rows)
    )
    plan = cvk.make_folds(n_rows, 3, stratify=y)
    options = {"sample_weight": weights} if weighted else {}
    tuned = tune(cvk.from_predictions(y, proba, plan, **options), name)
    assert tuned.threshold == plain_threshold(name, y, proba, weights)
    for train, valid in plan:
        cut = plain_threshold(name, y[train], proba[train], weights[train])
        assert (tuned.oof[valid] == (proba[valid] >= cut)).all()


def test_a_large_input_gets_the_threshold_of_a_full_sweep():
    y = labels(200_000)
    proba = probabilities(y).astype(np.float32)
    precision, recall, cuts = metrics.precision_recall_curve(y, proba)
    best = cuts[np.argmax((precision * recall / (precision + recall + 1e-300))[:-1])]
    assert cvk.from_predictions(y, proba, cvk.make_folds(len(y))).tune_threshold().threshold == best


def test_a_folds_rows_are_left_out_of_every_repeat():
    y, plan = labels(60), cvk.make_folds(60, 3, repeats=3)
    proba = np.array([probabilities(y, seed=seed) for seed in range(3)])
    found = cvk.from_predictions(y, list(proba), plan).tune_threshold("f1").oof_by_repeat
    for fold, (train, valid) in enumerate(plan):
        cut = plain_threshold("f1", np.tile(y[train], 3), proba[:, train].ravel())
        assert (found[valid, fold // 3] == (proba[fold // 3, valid] >= cut)).all()


def test_time_folds_learn_from_the_past_alone():
    y, plan = labels(300), cvk.make_time_folds(np.arange(300), gap=10)
    proba = probabilities(y)
    tuned = cvk.from_predictions(y, proba, plan).tune_threshold("f1")
    for train, valid in plan:
        past = train[tuned.oof_mask[train]]
        cut = plain_threshold("f1", y[past], proba[past]) if len(past) else 0.5
        assert (tuned.oof[valid] == (proba[valid] >= cut)).all()


def test_a_fold_with_no_threshold_has_no_score_for_its_labels(tmp_path):
    y, plan = labels(300), cvk.make_time_folds(np.arange(300))
    result = cvk.from_predictions(y, probabilities(y) / 4, plan)  # 0.5 would call no row
    result.tune_threshold("f1").save(tmp_path)
    later = np.concatenate([valid for _, valid in list(plan)[1:]])
    for tuned in (result.tune_threshold("f1"), cvk.load(tmp_path)):
        assert tuned.scores.loc[0].dropna().index.tolist() == ["roc_auc", "log_loss"]
        assert tuned.score("recall").isna().tolist() == [True, False, False, False, False]
        expected = metrics.f1_score(y[later], tuned.oof[later])
        assert tuned.pooled["f1"] == pytest.approx(expected)
        assert tuned.score("f1", by=y * 0)["score"].item() == pytest.approx(expected)
        assert tuned.interval("f1").estimate == pytest.approx(tuned.scores["f1"].mean())
        assert "Metrics of labels leave out fold 0" in tuned.summary()
    gaps = tuned.scores["accuracy"] - result.scores["accuracy"]
    found = cvk.compare({"tuned": tuned, "plain": result}, "accuracy")["difference"].item()
    assert found == pytest.approx(gaps.mean())
    assert tuned.at_threshold(0.1).scores.notna().all(axis=None)


def test_a_single_split_gets_a_threshold_but_no_score_for_it(tmp_path):
    y = labels(100)
    result = cvk.from_predictions(y, probabilities(y), [(np.arange(50), np.arange(50, 100))])
    tuned = result.tune_threshold("f1")
    assert 0 < tuned.threshold < 1 and np.isnan(tuned.pooled["f1"])
    assert "No fold has a score" in tuned.report(tmp_path / "page.html").read_text("utf-8")


def test_on_noise_a_tuned_threshold_is_no_better_than_chance():
    honest, flattered = [], []
    for seed in range(200):
        y = labels(100, 0.5, seed)
        proba = probabilities(y, 0, seed + 1000)
        result = cvk.from_predictions(y, proba, cvk.make_folds(100, stratify=y), scoring="accuracy")
        tuned = result.tune_threshold("balanced_accuracy")
        honest.append(tuned.scores["balanced_accuracy"].mean())
        called = proba >= tuned.threshold
        flattered.append((called[y == 1].mean() + 1 - called[y == 0].mean()) / 2)
    assert np.mean(honest) < 0.51 < 0.54 < np.mean(flattered)


def own_f1(y, called):
    return 2 * np.sum(y & called) / (np.sum(y) + np.sum(called))


@pytest.mark.parametrize(
    "metric",
    [
        cvk.Metric(own_f1, "label", True),
        cvk.Metric(cvk.metrics.f1_score),
        metrics.make_scorer(cvk.metrics.f1_score),
    ],
    ids=["no weights", "Metric", "scorer"],
)
def test_a_users_counting_metric_is_tuned_as_a_built_in_one(metric):
    result = binary_result(400)
    assert (result.tune_threshold(metric).oof == result.tune_threshold("f1").oof).all()


def test_a_metric_that_more_hits_can_lower_is_tried_everywhere():
    result = binary_result(700)
    quota = cvk.Metric(lambda y, called: abs(called.sum() - 123), "label", False)
    assert (result.oof_proba[:, 1] >= result.tune_threshold(quota).threshold).sum() == 123


@pytest.mark.parametrize("names", [["no", "yes"], [1, 2], [False, True]])
@pytest.mark.parametrize("model", [LogisticRegression(), SVC()], ids=["proba", "decision"])
def test_the_result_predicts_with_the_threshold(model, names):
    X, codes = make_classification(200, weights=[0.75], flip_y=0.2, random_state=0)
    X, y = pd.DataFrame(X, index=np.arange(200) + 7), np.array(names)[codes]
    result = cvk.evaluate(
        model,
        X,
        y,
        X_test=X[:80],
        scoring=["accuracy", "roc_auc"],
        pos_label=1 if names[0] == 1 else None,
    )
    before = result.scores, result.oof
    tuned = result.tune_threshold("balanced_accuracy").tune_threshold("f1")
    side = 0 if names[0] == 1 else 1
    if isinstance(model, SVC):
        scores = np.mean([m.decision_function(X[:80]) for m in result.models], 0) * (2 * side - 1)
    else:
        scores = result.test_proba[names[side]]
    expected = np.where(scores >= tuned.threshold, names[side], names[1 - side])
    assert tuned.test_pred.tolist() == tuned.predict(X[:80]).tolist() == expected.tolist()
    assert tuned.oof.index.equals(X.index)
    assert tuned.pooled["f1"] == pytest.approx(
        metrics.f1_score(y, tuned.oof, pos_label=names[side])
    )
    assert tuned.pooled["accuracy"] == pytest.approx(np.mean(tuned.oof == y))
    assert tuned.summary().count("Threshold:") == 1
    assert result.scores.equals(before[0]) and result.oof.equals(before[1])
    assert result.threshold is None


def test_costs_may_be_named_by_class():
    codes = labels(200)
    y, proba = np.array(["stay", "leave"])[codes], 1 - probabilities(codes)
    result = cvk.from_predictions(y, proba, cvk.make_folds(200))
    named = {"stay": {"stay": 0, "leave": 1}, "leave": {"stay": 4, "leave": 0}}
    forms = named, pd.DataFrame(named).T, [[0, 4], [1, 0]]
    tuned = [result.tune_threshold(costs=costs) for costs in forms]
    assert len({other.threshold for other in tuned}) == 1
    paid = [named[true][called] for true, called in zip(y, tuned[0].oof, strict=True)]
    assert tuned[0].pooled["cost"] == pytest.approx(np.mean(paid))


def test_a_tuned_result_survives_saving(tmp_path):
    X, y = make_classification(100, flip_y=0.5, random_state=0)
    result = cvk.evaluate(LogisticRegression(), X, y)
    for number, costs in enumerate(([[0, 1], [3, 0]], [[0, 1], [0, 0]])):
        tuned = result.tune_threshold(costs=costs)
        tuned.save(tmp_path / str(number))
        loaded = cvk.load(tmp_path / str(number), trust=True)
        assert loaded.threshold == tuned.threshold and loaded.scores.equals(tuned.scores)
        assert (loaded.predict(X) == tuned.predict(X)).all()
    assert tuned.threshold == np.inf and not tuned.predict(X).any()


def test_what_cannot_be_tuned_says_why():
    y, plan, result = labels(30), cvk.make_folds(30), binary_result()
    three = np.arange(30) % 3
    for call, reason in [
        (cvk.from_predictions(y, y, plan, scoring="f1").tune_threshold, "only labels"),
        (cvk.from_predictions(three, np.eye(3)[three], plan).tune_threshold, "two classes"),
        (lambda: result.tune_threshold("roc_auc"), "No threshold changes 'roc_auc'"),
        (lambda: result.tune_threshold(costs=[1, 5]), "2 × 2"),
        (lambda: result.tune_threshold(costs={"a": 1}), r"classes \[0, 1\]"),
        (lambda: result.tune_threshold(costs=np.eye(2)), "cheaper than the right answer"),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()


@pytest.mark.parametrize("model", [LogisticRegression(), make_pipeline(StandardScaler(), SVC())])
def test_the_models_of_a_tuned_result_use_its_threshold(model):
    X, y = make_classification(300, weights=[0.85], flip_y=0.1, class_sep=0.6, random_state=0)
    plain = cvk.evaluate(model, X, np.array(["no", "yes"])[y], final="last")
    tuned = plain.tune_threshold(costs=[[0, 1], [10, 0]])
    assert (tuned.predict(X) != plain.predict(X)).any()
    for fitted in (
        tuned.final_model,
        tuned.models[-1],
        pickle.loads(pickle.dumps(tuned.final_model)),
    ):
        assert fitted.predict(X).tolist() == tuned.predict(X).tolist()
        assert fitted.score(X, tuned.predict(X)) == 1
        assert fitted.n_features_in_ == 20
    assert tuned.pooled.index.tolist() == list(tuned.scores)


@pytest.mark.parametrize("pos_label", ["No", "Yes"])
def test_decision_values_and_their_thresholds_are_for_the_positive_class(pos_label):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = np.where(X[:, 0] + rng.normal(size=200) > 0, "Yes", "No")
    svm, logistic = (
        cvk.evaluate(model, X, y, scoring="roc_auc", pos_label=pos_label)
        for model in (SVC(), LogisticRegression())
    )
    ranks = cvk.blend({"svm": svm, "logistic": logistic}, method="rank")
    assert 0 <= ranks.oof_decision.min() < 0.1 < 0.9 < ranks.oof_decision.max() <= 1
    for result in (svm, ranks):
        scores = result.oof_decision
        assert metrics.roc_auc_score(y == pos_label, scores) == pytest.approx(
            result.pooled["roc_auc"]
        )
        np.testing.assert_array_equal(result.to_frame()["decision"], scores)
        np.testing.assert_array_equal(result.at_threshold(0.5).oof == pos_label, scores >= 0.5)
        assert 0.2 < np.mean(result.at_threshold(0.5).predict(X) == pos_label) < 0.6
