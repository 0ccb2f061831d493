"""`evaluate_many`, against scikit-learn and against a loop of `evaluate`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, mean_poisson_deviance
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from tests.engine.adapters import Recorder

X, Y = make_classification(160, 6, random_state=0)
MODELS = {
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(max_features=2),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "near": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "tuned": cvk.TunedModel(KNeighborsClassifier(), {"n_neighbors": [1, 15]}),
    "tuned too": cvk.TunedModel(DecisionTreeClassifier(random_state=0), {"max_depth": [9, 1]}),
}


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(list(MODELS)), min_size=1, unique=True),
    st.fixed_dictionaries(
        {"seed": st.integers(0, 9), "cv": st.integers(2, 4), "X_test": st.just(X[:5])},
        optional={
            "n_seeds": st.just(2),
            "final": st.just("refit"),
            "keep_models": st.just(False),
            "groups": st.just(np.arange(160) // 4),
        },
    ),
)
def test_each_result_is_that_of_evaluate(names, options):
    results = cvk.evaluate_many({name: MODELS[name] for name in names}, X, Y, **options)
    assert list(results) == names
    for name, result in results.items():
        alone = cvk.evaluate(MODELS[name], X, Y, **options)
        assert result.plan == alone.plan
        np.testing.assert_allclose(result.oof_proba, alone.oof_proba, atol=1e-6)
        np.testing.assert_allclose(result.test_proba, alone.test_proba, atol=1e-6)


def test_a_shared_step_is_fitted_once_per_fold():
    fits = []

    class Centre(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            fits.append(len(X))
            self.mean_ = X.mean(axis=0)
            return self

        def transform(self, X):
            return X - self.mean_

    ends = GaussianNB(), KNeighborsClassifier(), DecisionTreeClassifier(random_state=0)
    models = {type(end).__name__: make_pipeline(Centre(), end) for end in ends}
    results = cvk.evaluate_many(models, X, Y, cv=KFold(4), n_jobs=1)
    assert fits == [120] * 4
    for name, model in models.items():
        expected = cross_val_predict(model, X, Y, cv=KFold(4), method="predict_proba")
        np.testing.assert_allclose(results[name].oof_proba, expected)


@pytest.mark.parametrize(
    "options", [lambda: {"seed": None}, lambda: {"cv": KFold(3, shuffle=True).split(X)}]
)
def test_folds_that_are_drawn_once_feed_leaderboard_blend_and_stack(options):
    results = cvk.evaluate_many(
        {name: MODELS[name] for name in ("bayes", "near")}, X, Y, **options()
    )
    assert len(cvk.leaderboard(results)) == 2
    for joined in (cvk.blend(results), cvk.stack(results, LogisticRegression())):
        assert (joined.export().predict(X) == Y).mean() > 0.8


def test_the_default_metrics_suit_all():
    results = cvk.evaluate_many({"a": GaussianNB(), "b": RidgeClassifier()}, X, Y, train_score=True)
    for result in results.values():
        assert list(result.scores) == list(result.train_scores) == ["accuracy", "roc_auc"]
    assert results["a"].oof_proba is not None and results["b"].oof_decision is not None


def test_each_model_reads_text_as_it_would_alone():
    from lightgbm import LGBMClassifier
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder

    table = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "up", "down")})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]))
    booster = LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)
    models = {"bayes": make_pipeline(encoder, GaussianNB()), "booster": booster}
    results, strange = cvk.evaluate_many(models, table, Y), table.assign(kind="other")
    assert len(results["bayes"].predict(strange)) == len(table)
    with pytest.raises(ValueError, match="kind"):
        results["booster"].predict(strange)


def failing(error):
    def train(fold):
        raise error

    return train


def test_a_failed_model_is_left_out():
    models = {"a": GaussianNB(), "bad": failing(KeyError("lost")), "b": KNeighborsClassifier()}
    with pytest.warns(UserWarning, match="'bad' has no result.*lost") as caught:
        results = cvk.evaluate_many(models, X, Y)
    assert list(results) == ["a", "b"] and [w.filename for w in caught] == [__file__]
    with pytest.raises(cvk.FitError, match=r"Every model failed.*'bad'.*lost"):
        cvk.evaluate_many({"bad": models["bad"]}, X, Y)


def test_a_model_that_the_metric_refuses_is_left_out():
    models = {
        "low": lambda fold: lambda X: -np.ones(len(X)),
        "one": lambda fold: lambda X: X[:, 0] ** 2,
    }
    with pytest.warns(UserWarning, match="'low' has no result"):
        results = cvk.evaluate_many(models, X, Y + 0.5, scoring=make_scorer(mean_poisson_deviance))
    assert list(results) == ["one"]


def test_ctrl_c_keeps_the_finished_results():
    models = {"a": Recorder(), "b": failing(KeyboardInterrupt())}
    with pytest.raises(KeyboardInterrupt) as caught:
        cvk.evaluate_many(models, X, Y, n_jobs=1)
    assert list(caught.value.partial_result) == ["a"]


def test_a_checkpoint_serves_a_longer_list(tmp_path):
    cvk.evaluate(MODELS["bayes"], X, Y, checkpoint=tmp_path)
    results = cvk.evaluate_many(
        {n: MODELS[n] for n in ("tree", "bayes")}, X, Y, checkpoint=tmp_path
    )
    assert [result.record.training.resumed for result in results.values()] == [0, 5]


@pytest.mark.parametrize(
    ("other", "options", "cause"),
    [
        (GaussianNB, {}, "(?s)the class GaussianNB.*the model 'b'"),
        (Ridge(), {}, "'a' takes y for a binary task, and 'b' for a regression one"),
        (RidgeClassifier(), {"scoring": "log_loss"}, "the model 'b'"),
        (GaussianNB(), {"n_seed": 2}, "n_seeds"),
    ],
)
def test_refusals_come_before_any_fit(other, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        cvk.evaluate_many({"a": (recorder := Recorder()), "b": other}, X, Y, **options)
    assert not recorder.folds


@pytest.mark.parametrize("models", [{}, [GaussianNB()], GaussianNB()])
def test_models_need_names(models):
    with pytest.raises(TypeError, match="a name for each model"):
        cvk.evaluate_many(models, X, Y)
