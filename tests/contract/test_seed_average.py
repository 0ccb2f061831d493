"""`n_seeds`, against loops over the seeds."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_iris, make_regression
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import OneClassSVM
from sklearn.tree import ExtraTreeRegressor

import cvkernel as cvk
from tests.engine.adapters import Recorder

X, Y = make_regression(150, 5, noise=10, random_state=0)
PLAN = cvk.make_folds(150, 4)


def looped(models, X=X, y=Y, plan=PLAN, method="predict"):
    """Return the out-of-fold mean of some seeded models."""
    parts = [
        np.mean([getattr(clone(m).fit(X[a], y[a]), method)(X[b]) for m in models], axis=0)
        for a, b in plan
    ]
    return np.concatenate(parts)[np.concatenate([b for _, b in plan]).argsort()]


def trees(n_seeds, first=0, **params):
    return [ExtraTreeRegressor(random_state=first + step, **params) for step in range(n_seeds)]


@given(st.integers(1, 4), st.integers(0, 2**31), st.booleans())
def test_a_set_seed_counts_up(n_seeds, first, keep_models):
    models = trees(n_seeds, first, max_depth=3)
    result = cvk.evaluate(models[0], X, Y, cv=PLAN, n_seeds=n_seeds, keep_models=keep_models)
    np.testing.assert_allclose(result.oof, looped(models))


def test_every_seed_of_a_pipeline_counts_up():
    models = [
        make_pipeline(
            GaussianRandomProjection(3, random_state=5 + step),
            StandardScaler(),
            SGDRegressor(random_state=20 + step),
        )
        for step in range(3)
    ]
    result = cvk.evaluate(models[0], X, Y, cv=PLAN, n_seeds=3, X_test=X[:4], final="refit")
    np.testing.assert_allclose(result.oof, looped(models))
    on_all = [clone(model).fit(X, Y).predict(X[:4]) for model in models]
    np.testing.assert_allclose(result.test_pred, np.mean(on_all, axis=0))


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_unset_seeds_differ_and_start_with_the_plain_run(seed):
    model = ExtraTreeRegressor(random_state=seed)
    plain, result = (cvk.evaluate(model, X, Y, n_seeds=count) for count in (1, 3))
    assert result.plan == plain.plan
    for (_, valid), single, models in zip(plain.plan, plain.models, result.models, strict=True):
        said = [each.predict(X[valid]) for each in models]
        np.testing.assert_array_equal(said[0], single.predict(X[valid]))
        assert len(np.unique(said, axis=0)) == 3
        np.testing.assert_allclose(result.oof[valid], np.mean(said, axis=0))
    assert "averages 3 seeds" in result.summary() and "the same" not in result.summary()


@pytest.mark.parametrize("seed", [None, 4])
def test_a_shortcut_answers_each_seed_as_a_plain_fit_does(seed):
    X, y = load_iris(return_X_y=True)
    forest = RandomForestClassifier(10, random_state=seed)
    result = cvk.evaluate(forest, X, y, cv=PLAN, n_seeds=2)
    assert result.record.shortcut
    assert len({each.random_state for models in result.models for each in models}) == (
        8 if seed is None else 2
    )
    lean = cvk.evaluate(forest, X, y, cv=PLAN, n_seeds=2, keep_models=False)
    np.testing.assert_array_equal(lean.oof_proba, result.oof_proba)
    if seed is not None:
        forests = [forest, clone(forest).set_params(random_state=5)]
        expected = looped(forests, X, y, method="predict_proba")
        np.testing.assert_allclose(result.oof_proba, expected)


def test_decision_values_are_averaged():
    y, models = Y > 0, [SGDClassifier(random_state=seed) for seed in range(3)]
    result = cvk.evaluate(models[0], X, y, cv=PLAN, n_seeds=3)
    expected = looped(models, y=y, method="decision_function")
    np.testing.assert_allclose(result.oof_decision, expected)
    np.testing.assert_array_equal(result.oof, expected > 0)


def boosters(n_seeds):
    from lightgbm import LGBMRegressor

    shared = {"n_estimators": 60, "learning_rate": 0.5, "colsample_bytree": 0.5, "verbose": -1}
    return [
        LGBMRegressor(**shared, early_stopping_rounds=3, n_jobs=1, random_state=seed)
        for seed in range(n_seeds)
    ]


@pytest.mark.parametrize("stopping", ["auto", cvk.EarlyStopping(0.2, refit=False)])
def test_each_seed_stops_for_itself(stopping):
    options = {"cv": PLAN, "early_stopping": stopping}
    singles = [cvk.evaluate(model, X, Y, **options) for model in boosters(3)]
    result = cvk.evaluate(boosters(1)[0], X, Y, n_seeds=3, **options)
    np.testing.assert_allclose(result.oof, np.mean([each.oof for each in singles], axis=0))
    rounds = np.array([each.best_iterations for each in singles])
    assert np.ptp(rounds, axis=0).any()
    np.testing.assert_array_equal(result.best_iterations, rounds.mean(axis=0).round())


def test_a_refit_keeps_all_seeds_and_their_rounds():
    shipped = cvk.evaluate(trees(1)[0], X, Y, cv=PLAN, n_seeds=3).refit()
    expected = np.mean([tree.fit(X, Y).predict(-X) for tree in trees(3)], axis=0)
    np.testing.assert_allclose(shipped.export().predict(-X), expected)
    shipped = cvk.evaluate(boosters(1)[0], X, Y, cv=PLAN, n_seeds=2).refit()
    for model, refitted in zip(boosters(2), shipped.final_model, strict=True):
        rounds = refitted.booster_.current_iteration()
        assert rounds in cvk.evaluate(model, X, Y, cv=PLAN).best_iterations
        model.set_params(n_estimators=rounds, early_stopping_rounds=None).fit(X, Y)
        np.testing.assert_allclose(refitted.predict(X), model.predict(X))


def test_a_booster_is_saved_without_pickle_and_exported(tmp_path):
    result = cvk.evaluate(boosters(1)[0], X, Y, cv=PLAN, n_seeds=2)
    expected = np.mean([m.predict(X) for models in result.models for m in models], axis=0)
    result.save(tmp_path)
    loaded = cvk.load(tmp_path)
    for predictor in (result, loaded, pickle.loads(pickle.dumps(result.export()))):
        np.testing.assert_allclose(predictor.predict(X), expected)
    assert [*map(len, loaded.models)] == [2] * 4
    assert loaded.info["options"]["n_seeds"] == 2


def test_importances_and_the_report_cover_all_seeds(tmp_path):
    result = cvk.evaluate(ExtraTreesRegressor(3), X, Y, cv=PLAN, n_seeds=2)
    own = [m.feature_importances_ for models in result.models for m in models]
    found = result.feature_importances("model")["mean"].sort_index()
    np.testing.assert_allclose(found, np.mean(own, axis=0))
    assert result.feature_importances().index[0] == found.idxmax()
    result.report(tmp_path / "report.html")
    assert "2 seeds" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_threshold_and_a_calibration_apply_to_the_average():
    y = Y > 0
    result = cvk.evaluate(RandomForestClassifier(5), X, y, cv=PLAN, n_seeds=2).calibrate()
    tuned = result.tune_threshold("f1")
    called = tuned.export().predict(X)
    np.testing.assert_array_equal(called, result.predict_proba(X)[:, 1] >= tuned.threshold)


def test_a_checkpoint_tells_the_numbers_of_seeds_apart(tmp_path):
    for n_seeds, resumed in ((1, 0), (2, 0), (3, 0), (2, 4)):
        result = cvk.evaluate(trees(1)[0], X, Y, cv=PLAN, n_seeds=n_seeds, checkpoint=tmp_path)
        assert result.record.training.resumed == resumed
        np.testing.assert_allclose(result.oof, looped(trees(n_seeds)))
        assert result.predict(X[:2]).shape == (2,)


def test_a_search_averages_each_candidate():
    grid, options = {"max_depth": [1, 6]}, {"cv": PLAN, "n_seeds": 3}
    found = cvk.search(trees(1)[0], grid, X, Y, **options)
    np.testing.assert_allclose(found.best.oof, looped(trees(3, max_depth=6)))
    nested = cvk.evaluate(cvk.TunedModel(trees(1)[0], grid), X, Y, **options)
    np.testing.assert_allclose(nested.oof, found.best.oof)


def test_a_sampled_search_does_too():
    from scipy.stats import randint

    space = {"max_depth": randint(1, 8)}
    found = cvk.search(trees(1)[0], space, X, Y, cv=PLAN, n_seeds=2, n_trials=3)
    np.testing.assert_allclose(found.best.oof, looped(trees(2, **found.best_params)))


@dataclass
class Mean:
    models: list
    task = "regression"

    def fit(self, fold):
        return [clone(model).fit(fold.X, fold.y) for model in self.models]

    def predict(self, fitted, X):
        return np.mean([model.predict(X) for model in fitted], axis=0)


def test_a_stack_averages_its_inner_fits_too():
    ridge = cvk.evaluate(Ridge(100), X, Y, cv=PLAN)
    ours = cvk.evaluate(trees(1)[0], X, Y, cv=PLAN, n_seeds=2)
    plain = cvk.evaluate(Mean(trees(2)), X, Y, cv=PLAN)
    found, expected = (cvk.stack({"a": ridge, "b": b}, LinearRegression()) for b in (ours, plain))
    np.testing.assert_allclose(found.oof, expected.oof)
    np.testing.assert_allclose(found.export().predict(X), expected.predict(X))


def test_no_seed_sees_what_another_did_to_the_rows():
    recorder = Recorder(stops_early=True)
    cvk.evaluate(recorder, X, Y, cv=2, n_seeds=2, n_jobs=1, fit_params={"log": []})
    first, second = recorder.folds[:2]
    assert first.seed != second.seed and first.params["log"] is not second.params["log"]
    for a, b in ((first, second), (first.stop, second.stop)):
        np.testing.assert_array_equal(a.X, b.X)
        assert not np.shares_memory(a.X, b.X) and not np.shares_memory(a.y, b.y)


def test_the_summary_says_when_seeds_change_nothing():
    assert "predicted the same" in cvk.evaluate(Ridge(), X, Y, n_seeds=2).summary()


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (Ridge(), {"n_seeds": 0}, "n_seeds must be"),
        (Ridge(), {"n_seeds": [1, 2]}, "n_seeds must be"),
        (Ridge(), {"n_seeds": 10**9}, "limit"),
        (Ridge(), {"n_seeds": 2, "scoring": lambda model, X, y: 0}, "several models"),
        (
            OneClassSVM(),
            {"n_seeds": 2, "task": "custom", "scoring": lambda model, X, y: 0},
            "seeds",
        ),
    ],
)
def test_refusals(model, options, cause):
    with pytest.raises(ValueError, match=cause):
        cvk.evaluate(model, X, Y, **options)


@pytest.mark.parametrize("before", [(), ("passthrough",)])
def test_a_seed_inside_a_tuned_model_counts_up(before):
    def tuned(tree, **keywords):
        model = cvk.TunedModel(tree, {"max_depth": [3]}, **keywords)
        return make_pipeline(*before, model) if before else model

    models = trees(3, 7, max_depth=3)
    result = cvk.evaluate(tuned(models[0]), X, Y, cv=PLAN, n_seeds=3)
    np.testing.assert_allclose(result.oof, looped(models))
    ideas = {"drop": [0], "cv": PLAN, "max_seeds": 3}
    plain, nested = (cvk.ablate(m, X, Y, **ideas) for m in (models[0], tuned(models[0])))
    np.testing.assert_allclose(nested[["low", "high"]], plain[["low", "high"]])
    unset = tuned(ExtraTreeRegressor(), seed=1)
    one, two = (cvk.evaluate(unset, X, Y, cv=PLAN, n_seeds=n).oof for n in (1, 2))
    assert not np.allclose(one, two)
