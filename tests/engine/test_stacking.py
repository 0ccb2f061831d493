import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRanker
from sklearn.datasets import load_iris
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from tests.tuning.made import FITS, NOISE, ROWS, Offset
from tests.tuning.test_inner_folds import PLANS, X, Y, booster

TABLE = pd.DataFrame(X, ROWS + 1000, list("abc"))
STACK_PLANS = PLANS | {
    "groups": cvk.make_folds(200, 4, groups=ROWS // 7),
    "time": cvk.make_time_folds(ROWS, 3, gap=2),
    "two": cvk.make_folds(200, 2),
    "some never scored": cvk.FoldPlan.from_ids(ROWS % 5 - 1),
}


def members(y=Y, **options):
    models = {"ridge": Ridge(), "near": KNeighborsRegressor(3)}
    return {name: cvk.evaluate(model, TABLE, y, **options) for name, model in models.items()}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_is_scikit_learns_stack_on_the_other_folds(n_classes):
    flowers, kinds = (part[-50 * n_classes :] for part in load_iris(return_X_y=True))
    names = np.array(["rose", "iris", "lily"])[kinds]
    models = {"bayes": GaussianNB(), "margins": RidgeClassifier()}
    options = {"final": "refit", "X_test": flowers[::9], "scoring": "accuracy"}
    results = {name: cvk.evaluate(m, flowers, names, **options) for name, m in models.items()}
    stacked = cvk.stack(results, LogisticRegression(tol=1e-9, max_iter=999))
    ids = stacked.plan.fold_ids

    def theirs(rows):
        top, cv = LogisticRegression(tol=1e-9, max_iter=999), cvk.PredefinedSplit(ids[rows])
        return StackingClassifier([*models.items()], top, cv=cv).fit(flowers[rows], names[rows])

    for train, valid in stacked.plan:
        expected = theirs(train).predict_proba(flowers[valid])
        np.testing.assert_allclose(stacked.oof_proba[valid], expected, atol=1e-5)
    expected = theirs(slice(None)).predict_proba(flowers[::9])
    np.testing.assert_allclose(stacked.predict_proba(flowers[::9]), expected, atol=1e-5)
    np.testing.assert_allclose(stacked.test_proba, expected, atol=1e-5)


def test_weights_and_extra_rows_reach_the_inner_fits():
    weights, extra = ROWS % 3 + 1.0, (X[:20] + 1, Y[:20] - 2)
    results = {
        "extra": cvk.evaluate(Ridge(), X, Y, sample_weight=weights, extra_rows=extra),
        "plain": cvk.evaluate(Ridge(99), X[:, :2], Y, sample_weight=weights),
    }
    stacked = cvk.stack(results, LinearRegression())
    train, valid = stacked.plan[3]
    options = {"cv": cvk.FoldPlan.from_ids(stacked.plan.fold_ids[train])}
    options["sample_weight"] = weights[train]
    inner = [
        cvk.evaluate(Ridge(), X[train], Y[train], extra_rows=extra, **options).oof,
        cvk.evaluate(Ridge(99), X[train, :2], Y[train], **options).oof,
    ]
    top = LinearRegression().fit(np.column_stack(inner), Y[train], weights[train])
    outer = np.column_stack([result.oof[valid] for result in results.values()])
    np.testing.assert_allclose(stacked.oof[valid], top.predict(outer))


def test_a_member_is_fitted_ten_more_times():
    results = {shift: cvk.evaluate(Offset(shift), ROWS, NOISE, n_jobs=1) for shift in (0, 1)}
    FITS.clear()
    cvk.stack(results, Ridge(), n_jobs=1)
    assert [len(fold.y) for _, fold in FITS] == [120] * 20


def leaks(plan, top, stops=False, **options):
    valid, changed = plan[1][1], Y.copy()
    changed[valid] = 5 - 3 * Y[valid]

    def outcome(y):
        results = members(y, cv=plan, n_jobs=1)
        if stops:
            results["trees"] = cvk.evaluate(booster(), TABLE, y, cv=plan, n_jobs=1)
        record = cvk.stack(results, top, n_jobs=1, **options).record
        return record.stored.values[slice(*record.scored.bounds[1:3])]

    return not np.array_equal(outcome(Y), outcome(changed))


@pytest.mark.parametrize("name", STACK_PLANS)
def test_a_folds_targets_never_reach_its_predictions(name):
    assert not leaks(STACK_PLANS[name], KNeighborsRegressor())


@pytest.mark.parametrize("name", ["five", "purged", "time"])
def test_nor_through_the_rounds_of_either_level(name):
    assert not leaks(STACK_PLANS[name], booster(), stops=True)


def test_they_do_without_nesting():
    assert leaks(PLANS["five"], KNeighborsRegressor(), nested=False)


def test_inner_fits_keep_groups_whole_and_go_forward():
    for name in ("groups", "time"):
        plan = STACK_PLANS[name]
        results = {shift: cvk.evaluate(Watcher(name), ROWS, NOISE, cv=plan) for shift in (0, 1)}
        assert np.isfinite(cvk.stack(results, Ridge()).scores).all(axis=None)


class Watcher:
    task = "regression"

    def __init__(self, plan):
        self.plan = plan

    def fit(self, fold):
        return fold.X

    def predict(self, rows, X):
        assert (
            X.min() > rows.max() + 2
            if self.plan == "time"
            else not np.isin(X // 7, rows // 7).any()
        )
        return np.sin(X)


@pytest.mark.parametrize(
    "top",
    [LogisticRegression(), LGBMClassifier(n_estimators=15, min_child_samples=5, verbose=-1)],
    ids=["linear", "booster"],
)
def test_on_shuffled_labels_it_scores_as_chance(top):
    """Each mean has a standard error of about 0.004."""
    scores = []
    for rng in map(np.random.default_rng, range(12)):
        rows, y = rng.normal(size=(3000, 2)), rng.permutation(3000) % 2
        models = {"near": KNeighborsClassifier(3), "bayes": GaussianNB()}
        results = {n: cvk.evaluate(m, rows, y, scoring="roc_auc") for n, m in models.items()}
        scores.append(cvk.stack(results, top, n_jobs=1).scores["roc_auc"].mean())
    assert np.mean(scores) == pytest.approx(0.5, abs=0.01)


@pytest.fixture(scope="module")
def classifier():
    y = pd.Series(np.where(Y > 0, "bad", "good"), TABLE.index)
    options = {"pos_label": "bad", "scoring": ["f1", "roc_auc"], "X_test": TABLE[:4]}
    results = {
        "<b>first</b>": cvk.evaluate(
            GaussianNB(), TABLE[["a"]], y, **options | {"X_test": TABLE[["a"]][:4]}
        ),
        "rest": cvk.evaluate(LogisticRegression(), TABLE, y, **options),
    }
    return cvk.stack(results, LogisticRegression())


def test_it_is_saved_and_exported_with_later_steps(classifier, tmp_path):
    for stacked in (classifier, classifier.calibrate().tune_threshold("f1")):
        stacked.save(tmp_path)
        loaded = cvk.load(tmp_path, trust=True)
        assert loaded.scores.equals(stacked.scores)
        assert loaded.info == stacked.info
        for twin in (loaded, pickle.loads(pickle.dumps(loaded.export()))):
            assert twin.predict_proba(TABLE).equals(stacked.predict_proba(TABLE))
            assert twin.predict(TABLE[:4]).equals(stacked.test_pred)
    assert b"Job" not in pickle.dumps(members()["ridge"])


def test_it_is_a_full_result(classifier, tmp_path):
    assert list(classifier.scores) == ["f1", "roc_auc"]
    assert classifier.oof.index.equals(TABLE.index)
    assert "positive class 'bad'" in str(classifier.summary())
    assert [member["name"] for member in classifier.info["members"]] == ["<b>first</b>", "rest"]
    assert classifier.feature_importances(X=TABLE).index[0] == "a"
    assert set(classifier.feature_importances("model").index) == {"<b>first</b>", "rest"}
    classifier.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "second-level model" in page
    assert "<b>first" not in page


def test_members_that_cant_be_fitted_again_give_no_scores(tmp_path):
    results = members(cv=STACK_PLANS["time"])
    for name, result in results.items():
        result.save(tmp_path / name)
    scored, loaded = cvk.stack(results, Ridge()), cvk.stack(tmp_path, Ridge(), trust=True)
    np.testing.assert_allclose(loaded.predict(TABLE), scored.predict(TABLE))
    blended = cvk.stack(results | {"mean": cvk.blend(results)}, Ridge())
    for unscored, why in [
        (loaded, "'near', 'ridge'"),
        (blended, "'mean'"),
        (cvk.stack(results, Ridge(), nested=False), "nested=False"),
    ]:
        assert unscored.scores.isna().all(axis=None)
        assert why in str(unscored.summary())
    with pytest.raises(ValueError, match="trust=True"):
        cvk.stack(tmp_path, Ridge()).predict(TABLE)


def test_a_calibrated_member_cant_be_fitted_again():
    result = cvk.evaluate(GaussianNB(), X, Y > 0)
    stacked = cvk.stack({"raw": result, "curved": result.calibrate()}, LogisticRegression())
    assert stacked.scores.isna().all(axis=None)


def test_several_outputs_and_rankings():
    wide = pd.DataFrame({"u": Y, "v": X[:, 1]}, TABLE.index)
    assert list(cvk.stack(members(wide), Ridge()).predict(TABLE)) == ["u", "v"]
    grades, queries = (Y > 0) + 1 * (Y > 1), ROWS // 10
    ranker = LGBMRanker(n_estimators=5, min_child_samples=5, verbose=-1)

    def runs(rows, cv):
        options = {"groups": queries[rows], "cv": cv}
        return {c: cvk.evaluate(ranker, X[rows][:, [c]], grades[rows], **options) for c in (0, 1)}

    results = runs(ROWS, 5)
    stacked = cvk.stack(results, ranker)
    train, valid = stacked.plan[0]
    inner = runs(train, cvk.FoldPlan.from_ids(stacked.plan.fold_ids[train]))
    learnt, scored = (np.column_stack([r.oof for r in side.values()]) for side in (inner, results))
    expected = ranker.fit(learnt, grades[train], group=[10] * 16).predict(scored[valid])
    np.testing.assert_allclose(stacked.oof[valid], expected)


def test_a_model_that_was_changed_after_its_run_is_refused():
    model, results = Offset(), {}
    for model.shift in (0, 1):
        results[model.shift] = cvk.evaluate(model, ROWS, NOISE)
    with pytest.raises(ValueError, match="of 0 has been changed"):
        cvk.stack(results, Ridge())


def test_bad_input_is_refused():
    results = members(cv=PLANS["purged"])
    with pytest.raises(TypeError, match="no keyword 'cv'"):
        cvk.stack(results, Ridge(), cv=3)
    with pytest.raises(ValueError, match="model for classification"):
        cvk.stack(results, LogisticRegression())
    with pytest.raises(ValueError, match="trained on other rows"):
        cvk.stack(results | {"whole": cvk.evaluate(Ridge(), TABLE, Y, cv=cvk.KFold())}, Ridge())
    large = {k: cvk.evaluate(KNeighborsRegressor(k), X, Y) for k in (5, 150)}
    with pytest.raises(cvk.FitError, match="150 failed in an inner fit"):
        cvk.stack(large, Ridge())


def test_members_may_be_pipelines_tuned_models_and_winners():
    grid, options = {"alpha": [1, 99]}, {"cv": PLANS["purged"], "n_jobs": 1}
    tuned = cvk.TunedModel(Ridge(), grid)
    results = {
        "tuned": cvk.evaluate(tuned, TABLE, Y, **options),
        "steps": cvk.evaluate(make_pipeline(StandardScaler(), tuned), TABLE, Y, **options),
        "winner": cvk.search(Ridge(), grid, TABLE, Y, **options).best,
    }
    stacked = cvk.stack(results, tuned, n_jobs=1)
    assert stacked.pooled["r2"] == pytest.approx(results["tuned"].pooled["r2"], abs=0.05)
    assert "other folds" in str(stacked.models[0].best.plan)
    assert "a search on the same folds" in str(stacked.summary())
    np.testing.assert_array_equal(stacked.export().predict(TABLE), stacked.predict(TABLE))
