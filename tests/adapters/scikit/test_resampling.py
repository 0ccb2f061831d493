"""imbalanced-learn's pipelines."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from imblearn import FunctionSampler
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline, make_pipeline
from imblearn.under_sampling import InstanceHardnessThreshold, RandomUnderSampler
from imblearn.utils.testing import all_estimators
from lightgbm import LGBMClassifier
from sklearn import model_selection
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import cvkernel as cvk
from cvkernel_adapters.scikit.pipelines.resampling import traces_rows
from tests.adapters.leaks import sees_scored_targets
from tests.adapters.plain import AMOUNTS, CODES, FOLDS, LABELS, TABLE, WEIGHTS, X, loop, run


def balanced(last, sampler=SMOTE):
    return make_pipeline(StandardScaler(), sampler(random_state=0), StandardScaler(), last)


def test_it_is_the_plain_loop():
    table, y = TABLE.iloc[:, :3], pd.Series(LABELS)
    result = run(balanced(LogisticRegression()), table, y)
    expected = loop(lambda: balanced(LogisticRegression()), table, y, "predict_proba")
    np.testing.assert_allclose(result.oof_proba, expected)
    model, valid = result.models[0], FOLDS[0][1]
    assert type(model) is Pipeline
    np.testing.assert_allclose(model.predict_proba(table.iloc[valid]), expected[valid])
    assert sorted(result.feature_importances().index) == ["a", "b", "c"]


@pytest.mark.parametrize("last", [LogisticRegression(), XGBClassifier(n_estimators=2)], ids=type)
def test_a_saved_pipeline_predicts_the_same(last, tmp_path):
    result = run(balanced(last), X, LABELS)
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    np.testing.assert_array_equal(loaded.predict_proba(X), result.predict_proba(X))


def test_a_search_gives_scikit_learns_scores():
    given = balanced(LogisticRegression()), {"logisticregression__C": [0.01, 1]}
    ours, theirs = (
        module.GridSearchCV(*given, cv=FOLDS, scoring="neg_log_loss").fit(X, LABELS).cv_results_
        for module in (cvk, model_selection)
    )
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])


class Witness:
    """Keeps the fold that it is fitted on."""

    task, stops_early = "classification", True

    def fit(self, fold):
        _ = fold.sample_weight
        return fold

    def predict(self, fold, X):
        return np.full((len(X), len(fold.classes)), 1 / len(fold.classes))

    def best_iteration(self, fold):
        return 1


def test_weights_and_groups_follow_the_rows_and_stop_rows_are_not_resampled():
    rows, groups = np.arange(150.0)[:, None], np.arange(150) // 5
    model = make_pipeline(RandomOverSampler(), Witness())
    result = cvk.evaluate(model, rows, LABELS, cv=2, groups=groups, sample_weight=WEIGHTS, n_jobs=1)
    fold = result.models[0][-1].model
    train, stop = (part[:, 0].astype(int) for part in (fold.X, fold.stop.X))
    assert (fold.y == "yes").mean() == 0.5 and len(set(train)) < len(train)
    assert fold.y.tolist() == LABELS[train].tolist()
    assert fold.sample_weight.tolist() == WEIGHTS[train].tolist()
    assert fold.groups.tolist() == groups[train].tolist()
    assert len(set(stop)) == len(stop) and not set(stop) & set(train)
    assert fold.stop.sample_weight.tolist() == WEIGHTS[stop].tolist()


def test_every_sampler_that_says_so_traces_its_rows():
    kinds = [kind for _, kind in all_estimators("sampler") if kind.__name__ != "SMOTENC"]
    samplers = [sampler for kind in kinds if traces_rows(sampler := kind())]
    assert len(samplers) > 5
    for sampler in samplers:
        if "Hardness" in type(sampler).__name__:
            sampler.set_params(estimator=LogisticRegression(), cv=2)
        rows = sampler.fit_resample(X[:30], CODES[:30])[0]
        assert rows.tolist() == X[sampler.sample_indices_].tolist()


@pytest.mark.parametrize(
    "booster",
    [
        CatBoostClassifier(100, learning_rate=0.5, depth=2, early_stopping_rounds=2),
        LGBMClassifier(learning_rate=0.5, min_child_samples=3, early_stopping_round=2),
        XGBClassifier(learning_rate=0.5, early_stopping_rounds=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_booster_stops_early_and_takes_text(booster):
    model = make_pipeline(RandomUnderSampler(), booster)
    result = run(model, TABLE, LABELS)
    assert max(result.best_iterations) < 50 and set(result.oof) == {"no", "yes"}
    assert not sees_scored_targets(balanced(booster), X, LABELS, n_jobs=1)


def without_low(X, y):
    return X[y != "low"], y[y != "low"]


@pytest.mark.parametrize(
    "last", [LogisticRegression(), XGBClassifier(n_estimators=5, early_stopping_rounds=2)], ids=type
)
def test_a_class_that_a_sampler_drops_has_no_probability(last):
    y = np.array(["low", "middle", "high"])[np.digitize(AMOUNTS, [-0.5, 0.5])]
    model = make_pipeline(FunctionSampler(func=without_low), last)
    plan = cvk.make_folds(150, 4)
    result, valid = run(model, X, y, cv=plan, scoring="accuracy"), plan[0][1]
    assert not result.oof_proba[:, 1].any() and set(result.oof) == {"high", "middle"}
    np.testing.assert_allclose(
        result.oof_proba[valid][:, [0, 2]], result.models[0].predict_proba(X[valid])
    )


def test_weights_are_refused_where_rows_are_made_up_or_cannot_be_followed():
    picks = balanced(LogisticRegression(), RandomOverSampler)
    for model, cause in (
        (balanced(LogisticRegression()), "SMOTE makes rows"),
        (VotingClassifier([("m", balanced(LogisticRegression()))]), "SMOTE makes rows"),
        (model_selection.GridSearchCV(picks, {}), "can't follow the rows"),
    ):
        with pytest.raises(ValueError, match=cause):
            run(model, X, CODES, sample_weight=WEIGHTS)
    vote = run(VotingClassifier([("m", picks)], voting="soft"), X, CODES, sample_weight=WEIGHTS)
    np.testing.assert_allclose(
        vote.oof_proba, run(picks, X, CODES, sample_weight=WEIGHTS).oof_proba
    )


@pytest.mark.parametrize(("sampler", "is_noted"), [(SMOTE, True), (RandomOverSampler, False)])
def test_inner_folds_keep_the_groups_where_rows_can_be_traced(sampler, is_noted):
    model = balanced(model_selection.GridSearchCV(LogisticRegression(), {}, cv=2), sampler)
    result = run(model, X, CODES, cv=2, groups=np.arange(150) // 5)
    assert ("ignore the groups" in " ".join(str(result.summary()).split())) is is_noted
    assert isinstance(result.models[0][-1].cv, int) is is_noted


def test_a_sampler_keeps_its_own_number_of_folds():
    sampler = InstanceHardnessThreshold(estimator=LogisticRegression(), cv=2)
    model = make_pipeline(sampler, LogisticRegression())
    assert run(model, X, CODES, cv=2, groups=np.arange(150) // 5).models[0][0].cv == 2
