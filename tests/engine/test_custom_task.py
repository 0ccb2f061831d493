"""A custom task hands `y` and the predictions to the user's metric as they are."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from xgboost import XGBRegressor

import cvkernel as cvk

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), index=np.arange(120) + 500).add_prefix("x")
AMOUNTS = X.x0.to_numpy() + RNG.normal(size=120)
LIVES = Surv.from_arrays(RNG.random(120) < 0.7, np.exp(-AMOUNTS))
PLAN = cvk.make_folds(120, 4)
LEVELS = np.array([0.1, 0.5, 0.9])


def concordance(y, risk):
    return concordance_index_censored(np.asarray(y["event"]), y["time"], risk)[0]


def pinball(y, quantiles):
    errors = y[:, None] - quantiles
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


C_INDEX, PINBALL = cvk.Metric(concordance, "value", True), cvk.Metric(pinball, "value", False)
CONSTANT = cvk.Metric(lambda y, predictions: 0.0, "value", True)


class Echo:
    """Predicts a function of the rows."""

    def __init__(self, function):
        self.function = function

    def fit(self, fold):
        return fold.y

    def predict(self, fitted, X):
        return self.function(np.asarray(X))


def custom(model, y, scoring, cv=PLAN, **options):
    return cvk.evaluate(model, X, y, cv=cv, task="custom", scoring=scoring, n_jobs=1, **options)


def quantile_model(**params):
    params = {"n_estimators": 5, "max_depth": 2, "n_jobs": 1, "random_state": 0} | params
    return XGBRegressor(objective="reg:quantileerror", quantile_alpha=LEVELS, **params)


def test_survival_equals_a_plain_loop(tmp_path):
    def cox():
        return make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis())

    scoring = {"c": C_INDEX, "own": lambda model, X, y: model.score(X, y)}
    result, risks = custom(cox(), LIVES, scoring, X_test=X), 0
    for fold, (train, valid) in enumerate(PLAN):
        model = cox().fit(X.iloc[train], LIVES[train])
        np.testing.assert_allclose(result.oof.iloc[valid], model.predict(X.iloc[valid]))
        np.testing.assert_allclose(
            result.scores.loc[fold], model.score(X.iloc[valid], LIVES[valid])
        )
        risks += model.predict(X) / 4
    np.testing.assert_allclose(result.test_pred, risks)
    assert "custom task" in result.summary()
    assert result.feature_importances(metric="c").index[0] == "x0"

    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    np.testing.assert_allclose(loaded.predict(X), risks)
    np.testing.assert_allclose(loaded.score(C_INDEX), result.scores["c"])
    assert loaded.interval("c") == result.interval("c")


def test_search_comparison_and_blending():
    found = cvk.search(
        quantile_model(),
        {"n_estimators": [1, 8]},
        X,
        AMOUNTS,
        cv=PLAN,
        task="custom",
        scoring=PINBALL,
        n_jobs=1,
    )
    assert found.best_params == {"n_estimators": 8}
    assert list(found.best.oof) == [0, 1, 2]

    truth = AMOUNTS[:, None] + np.zeros(3)
    results = {
        name: cvk.from_predictions(AMOUNTS, truth + shift, PLAN, task="custom", scoring=PINBALL)
        for name, shift in {"low": -1, "high": 3}.items()
    }
    assert cvk.compare(results)["difference"].item() == pytest.approx(-1)
    assert cvk.blend(results).weights["low"] == pytest.approx(0.75, abs=0.01)
    low, high = found.best.interval(method="bootstrap")[1:3]
    assert low < found.best.pooled["pinball"] < high
    narrow = cvk.from_predictions(AMOUNTS, truth[:, :1], PLAN, task="custom", scoring=PINBALL)
    with pytest.raises(ValueError, match="one shape"):
        cvk.blend(results | {"narrow": narrow})


def test_several_quantiles_stop_early_and_load_without_trust(tmp_path):
    result = custom(quantile_model(n_estimators=30, early_stopping_rounds=2), AMOUNTS, PINBALL)
    (train, valid), rounds = next(iter(PLAN)), result.best_iterations[0]
    model = quantile_model(n_estimators=rounds).fit(X.iloc[train], AMOUNTS[train])
    np.testing.assert_allclose(result.oof.iloc[valid], model.predict(X.iloc[valid]))
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run")
    np.testing.assert_allclose(loaded.predict(X), result.predict(X))
    with pytest.raises(ValueError, match="metric="):
        cvk.blend({"loaded": loaded, "fresh": result})
    blended = cvk.blend({"loaded": loaded, "fresh": result}, metric=PINBALL)
    np.testing.assert_allclose(blended.scores, result.scores, rtol=1e-6)


def test_an_outlier_detector_keeps_its_labels_and_scores():
    def forest():
        return IsolationForest(n_estimators=5, random_state=0)

    is_odd = (X.abs().max(axis=1) > 1.8).to_numpy(int)
    auc = cvk.Metric(lambda y, scores: roc_auc_score(y, -scores), "score", True)
    result = custom(forest(), is_odd, auc)
    for fold, (train, valid) in enumerate(PLAN):
        model, rows = forest().fit(X.iloc[train]), X.iloc[valid]
        np.testing.assert_array_equal(result.oof.iloc[valid], model.predict(rows))
        np.testing.assert_allclose(result.oof_decision.iloc[valid], model.decision_function(rows))
        expected = roc_auc_score(is_odd[valid], -model.decision_function(rows))
        assert result.scores.iloc[fold, 0] == pytest.approx(expected)
    signed = cvk.evaluate(forest(), X, 1 - 2 * is_odd, cv=PLAN, scoring="roc_auc", n_jobs=1)
    np.testing.assert_allclose(signed.scores, result.scores)
    for model in (forest(), make_pipeline(StandardScaler(), forest())):
        with pytest.raises(ValueError, match=r'labels \[-1, 1\].*task="custom"'):
            cvk.evaluate(model, X, is_odd, task="binary")


def test_a_detector_needs_one_model_for_the_test_rows():
    with pytest.raises(ValueError, match='final="refit"'):  # and not the fit's own error
        custom(IsolationForest(n_estimators=-1), AMOUNTS, CONSTANT, X_test=X)
    forest = IsolationForest(n_estimators=3, random_state=0)
    result = custom(forest, AMOUNTS, CONSTANT, X_test=X, final="refit")
    np.testing.assert_array_equal(result.test_pred, forest.fit(X).predict(X))


def test_labels_are_never_averaged():
    model, repeats = Echo(lambda X: (X[:, 0] > 0) * 7), cvk.make_folds(120, 2, repeats=2)
    result = custom(model, AMOUNTS, CONSTANT, repeats)
    assert set(result.oof_by_repeat[1]) == {0, 7}
    for attempt, advice in [
        (lambda: result.oof, "oof_by_repeat"),
        (lambda: result.predict(X), 'final="refit"'),
        (lambda: cvk.blend({"a": result, "b": result}), "can't be blended"),
    ]:
        with pytest.raises(ValueError, match=advice):
            attempt()
    assert set(custom(model, AMOUNTS, CONSTANT, final="refit", X_test=X).test_pred) == {0, 7}


def test_masks_with_missing_cells_over_repeats(tmp_path):
    def masks(X):
        return X[:, :, None] * X[:, None, :]

    y = masks(X.to_numpy()) + 1
    y[::2, 0, 0] = np.nan
    error = cvk.Metric(lambda y, p: np.nanmean(y - p), "value", False)
    result = custom(Echo(masks), y, error, cvk.make_folds(120, 3, repeats=2), X_test=X)
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run")
    for found in (result.oof, loaded.oof, loaded.test_pred, loaded.oof_by_repeat[:, 1]):
        np.testing.assert_allclose(found, masks(X.to_numpy()))
    assert cvk.blend({"a": result, "b": loaded}).pooled.item() == pytest.approx(1)


def test_a_table_of_targets_and_a_pair_of_predictions(tmp_path):
    y = pd.DataFrame({"seen": AMOUNTS > 0, 2: AMOUNTS, "site": ["a", "b"] * 60}, X.index)

    def score(y, predictions):
        assert (y["seen"].dtype, predictions.shape) == (bool, (len(y), 2))
        return (y[2] - predictions[:, 0])[y["site"] == "a"].mean()

    metric = cvk.Metric(score, "value", False)
    model = Echo(lambda X: (X[:, 0], X[:, 1] ** 2))
    result = custom(model, y, metric, extra_rows=(X[:3], y[:3]))
    assert [len(fitted) for fitted in result.models] == [93] * 4
    result.save(tmp_path / "run")
    np.testing.assert_allclose(cvk.load(tmp_path / "run").score(metric), result.scores["score"])
    assert result.pooled.item() == pytest.approx((AMOUNTS - X.x0)[::2].mean())


def test_rows_of_unequal_lengths(tmp_path):
    def tags(X):
        return [["tag"] * (1 + int(abs(x) * 3)) for x in X[:, 0]]

    same = cvk.Metric(
        lambda y, p: np.mean([a == b for a, b in zip(y, p, strict=True)]), "value", True
    )
    result = custom(Echo(tags), tags(X.to_numpy()), same)
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run")
    assert loaded.oof.tolist() == tags(X.to_numpy())
    assert cvk.compare({"a": result, "b": loaded}, same)["difference"].item() == 0


def test_objects_that_would_be_saved_as_text_are_refused(tmp_path):
    result = custom(Echo(lambda X: [object() for _ in X]), AMOUNTS, CONSTANT)
    with pytest.raises(TypeError, match="can't be saved"):
        result.save(tmp_path / "run")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (CoxPHSurvivalAnalysis(), LIVES),
        (Echo(abs), np.zeros((120, 2, 2))),
        (XGBRegressor(objective="survival:cox"), AMOUNTS),
        (quantile_model(), AMOUNTS),
        (CatBoostRegressor(loss_function="RMSEWithUncertainty"), AMOUNTS),
    ],
)
def test_a_wrong_reading_is_refused_before_any_fit(model, y):
    with pytest.raises(ValueError, match='task="custom"'):
        cvk.evaluate(model, X, y)


def test_other_refusals():
    with pytest.raises(ValueError, match="no default metric"):
        custom(Echo(abs), AMOUNTS, None)
    with pytest.raises(ValueError, match="this task is custom"):
        custom(Echo(abs), AMOUNTS, "mae")
    with pytest.raises(ValueError, match="model for classification"):
        custom(LogisticRegression(), AMOUNTS > 0, CONSTANT)
    with pytest.raises(cvk.FitError, match="array with 30 rows"):
        custom(Echo(np.transpose), AMOUNTS, CONSTANT)
    with pytest.raises(cvk.FitError, match='task="custom"'):
        cvk.evaluate(Echo(abs), X, AMOUNTS, n_jobs=1)
