"""The built-in adapters as scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import model_selection
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from cvkernel.adapters import LightGBMAdapter, SklearnAdapter
from cvkernel.contract.seeds import global_seed
from tests.adapters.networks.torch.test_adapter import AMOUNTS, FLAGS, NAMES, X, quick

RAW = 500 + 100 * X
WORDS = np.array(["no", "yes"])[FLAGS]


@pytest.fixture(autouse=True)
def _seeded():
    with global_seed(0):
        yield


def scaled(**settings):
    return Pipeline(
        [("scale", StandardScaler()), ("net", quick(**{"learning_rate": 0.08} | settings))]
    )


def test_an_adapter_fits_rows_as_its_model_does():
    weights, trees = 1 + FLAGS, {"n_estimators": 5, "min_child_samples": 5, "verbose": -1}
    for kind, model in (
        (SklearnAdapter, LogisticRegression()),
        (LightGBMAdapter, LGBMClassifier(**trees)),
    ):
        adapter = kind(model).fit(X, NAMES, sample_weight=weights)
        model.fit(X, NAMES, sample_weight=weights)
        np.testing.assert_allclose(adapter.predict_proba(X), model.predict_proba(X))
        assert adapter.predict(X).tolist() == model.predict(X).tolist()
        assert adapter.classes_.tolist() == model.classes_.tolist()
        assert is_classifier(adapter) and adapter.score(X, NAMES) == model.score(X, NAMES)
        with pytest.raises(NotFittedError):
            clone(adapter).predict(X)


def test_a_booster_s_adapter_takes_text_stops_early_and_is_searched():
    table = pd.DataFrame({"name": NAMES})
    adapter = LightGBMAdapter(LGBMRegressor(n_estimators=900, early_stopping_round=2, verbose=-1))
    grid = model_selection.GridSearchCV(adapter, {"min_child_samples": [99, 5]}, cv=2)
    assert grid.fit(table, AMOUNTS).best_params_ == {"min_child_samples": 5}
    assert grid.best_estimator_.estimator_.n_estimators_ < 900
    assert adapter.get_params()["min_child_samples"] == 20 and is_regressor(adapter)


def test_a_network_learns_its_task_from_the_targets():
    network = pickle.loads(pickle.dumps(quick().fit(X, WORDS)))
    assert is_classifier(network) and network.score(X, WORDS) > 0.85
    assert not hasattr(network.fit(X, AMOUNTS), "predict_proba")
    assert network.score(X, AMOUNTS) > 0.8
    assert (quick().fit(X, X[:, :2] > 0).predict(X) == (X[:, :2] > 0)).mean() > 0.85
    with pytest.raises(ValueError, match="classes or amounts"):
        quick().fit(X, np.arange(120) % 3)


def test_a_subclass_keeps_both_protocols():
    class Halved(SklearnAdapter):
        def predict_fitted(self, fitted, X):
            return super().predict_fitted(fitted, X) / 2

    expected = Ridge().fit(X, AMOUNTS).predict(X) / 2
    adapter = Halved(Ridge())
    fitted = adapter.fit_fold(cvk.TrainingFold(X, AMOUNTS))
    np.testing.assert_allclose(adapter.predict_fitted(fitted, X), expected)
    np.testing.assert_allclose(adapter.fit(X, AMOUNTS).predict(X), expected)


def test_a_search_over_a_subclass_keeps_its_methods():
    class Halved(SklearnAdapter):
        def predict_fitted(self, fitted, X):
            return super().predict_fitted(fitted, X) / 2

    found = cvk.search(Halved(Ridge()), {"alpha": [2.0]}, X, AMOUNTS, cv=cvk.KFold(2))
    expected = model_selection.cross_val_predict(Ridge(2.0), X, AMOUNTS, cv=2) / 2
    np.testing.assert_allclose(found.best.oof, expected)


@pytest.mark.parametrize(("name", "instead"), [("fit", "fit_fold"), ("predict", "predict_fitted")])
def test_an_override_that_a_run_would_not_call_is_refused(name, instead):
    kind = type("Own", (SklearnAdapter,), {name: lambda self, *arguments: None})
    with pytest.raises(TypeError, match=f"Own overrides {name}.*{instead}"):
        cvk.evaluate(kind(Ridge()), X, AMOUNTS)


def test_a_scaled_network_is_searched_by_its_step_s_name():
    found = cvk.search(scaled(), {"net__epochs": [1, 8], "net__hidden": [16]}, RAW, FLAGS, cv=2)
    expected = cvk.evaluate(scaled(hidden=16), RAW, FLAGS, cv=2)
    np.testing.assert_allclose(found.best.oof_proba, expected.oof_proba, atol=1e-5)


@pytest.mark.parametrize("names", [cvk, model_selection])
def test_scikit_learn_s_functions_give_a_scaled_network_its_labels(names):
    assert names.cross_val_score(scaled(), RAW, FLAGS, cv=2).min() > 0.75
    assert set(names.cross_val_predict(scaled(), RAW, FLAGS, cv=2).tolist()) == {0, 1}
    grid = names.GridSearchCV(scaled(), {"net__hidden": [16]}, cv=2, scoring="roc_auc")
    assert grid.fit(RAW, FLAGS).best_score_ > 0.85
    assert set(grid.predict(RAW).tolist()) == {0, 1}


@pytest.mark.parametrize(
    ("model", "y", "metric"),
    [
        (cvk.GridSearchCV(scaled(), {"net__hidden": [8]}, cv=2), FLAGS, "accuracy"),
        (model_selection.GridSearchCV(scaled(), {"net__hidden": [8]}, cv=2), AMOUNTS, "r2"),
        (CalibratedClassifierCV(scaled(), cv=2), WORDS, "roc_auc"),
        (StackingClassifier([("net", scaled())], cv=2), WORDS, "roc_auc"),
        (VotingRegressor([("net", scaled(output="values"))]), AMOUNTS, "r2"),
    ],
    ids=["our search", "search", "calibrated", "stacked", "voting"],
)
def test_a_wrapped_network_learns_repeats_and_is_saved(model, y, metric, tmp_path):
    result, again = (cvk.evaluate(model, RAW, y, cv=2, scoring=metric) for _ in range(2))
    assert result.pooled.item() > 0.7
    assert result.pooled.item() == again.pooled.item()
    result.save(tmp_path)
    np.testing.assert_array_equal(cvk.load(tmp_path, trust=True).predict(RAW), result.predict(RAW))
