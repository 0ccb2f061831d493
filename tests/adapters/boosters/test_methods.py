"""A booster's own methods and settings decide, as they do in a plain loop."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn import model_selection
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from tests.adapters.boosters.test_boosters import PLAN, X, Y, boosters, classifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*eval_set")
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "random_seed": 0}
LIGHT = {"n_estimators": 8, "verbose": -1, "random_state": 0, "n_jobs": 1}
AMOUNTS, GRADES = X[:, 0] + Y + np.sin(np.arange(300)), Y + (X[:, 0] > 0.5)
WORDS = np.array(["no", "yes"])[Y]
TABLE = pd.DataFrame(X[:, :3], columns=list("abc")).assign(kind=np.where(X[:, 3] > 0, "up", "down"))


def plain_loop(make, X, y, method="predict"):
    def cut(data, rows):
        return data.iloc[rows] if hasattr(data, "iloc") else data[rows]

    parts = [getattr(make().fit(cut(X, t), cut(y, t)), method)(cut(X, v)) for t, v in PLAN]
    return np.concatenate(parts)[np.argsort(np.concatenate([valid for _, valid in PLAN]))]


def assert_same_scores(model, X, y, scoring=None, **options):
    ours, theirs = (
        side.cross_val_score(model, X, y, cv=list(PLAN), scoring=scoring, **options)
        for side in (cvk, model_selection)
    )
    assert np.isfinite(theirs).all()
    np.testing.assert_allclose(ours, theirs, 1e-6)


class OnLogs(LGBMRegressor):
    def fit(self, X, y):
        return super().fit(X, np.log(y))

    def predict(self, X):
        return np.exp(super().predict(X))


class Capped(CatBoostRegressor):
    def __init__(self, cap=9.0, **settings):
        super().__init__(**settings)
        self.cap = cap

    def predict(self, X):
        return super().predict(X).clip(max=self.cap)


class FixedSettings(LGBMRegressor):
    def __init__(self, n_estimators=3):
        super().__init__(n_estimators=n_estimators, num_leaves=4)


class EncodesForItself(XGBClassifier):
    """Needs the user's own text and labels."""

    def fit(self, X, y):
        return super().fit(X["kind"].str.len().to_frame().join(X["a"]), y.str.len() - 2)

    def predict_proba(self, X):
        return expit(
            np.outer(self.get_booster().inplace_predict(self._numbers(X)) - 0.5, [-4.0, 4.0])
        )

    def predict(self, X):
        return np.where(self.predict_proba(X)[:, 1] > 0.7, "yes", "no")

    def _numbers(self, X):
        return X["kind"].str.len().to_frame().join(X["a"])


def wary(kind):
    class Wary(kind):
        def predict(self, X):
            return np.asarray(self.classes_)[(self.predict_proba(X)[:, 1] > 0.6).astype(int)]

        def score(self, X, y):
            return float(np.sum(self.predict(X) == y))

    if kind is not CatBoostClassifier:  # the other two get their probabilities from predict

        def predict_proba(self, X):
            booster = self.booster_ if kind is LGBMClassifier else self.get_booster()
            ones = (booster.predict if kind is LGBMClassifier else booster.inplace_predict)(X)
            return np.column_stack([1 - ones, ones])

        Wary.predict_proba = predict_proba
    return Wary


@pytest.mark.parametrize(
    "make",
    [
        lambda: OnLogs(**LIGHT),
        lambda: Capped(1.5, iterations=5, **QUIET),
        FixedSettings,
        lambda: CatBoost({"iterations": 5, "loss_function": "Poisson", **QUIET}),
    ],
)
def test_a_regressors_own_predict_decides_also_once_saved(make, tmp_path):
    result = cvk.evaluate(make(), X, np.exp(AMOUNTS), cv=PLAN)
    np.testing.assert_allclose(result.oof, plain_loop(make, X, np.exp(AMOUNTS)))
    assert type(result.models[0]) is type(make())
    if not isinstance(make(), Capped):  # whose attribute CatBoost's own pickle leaves out
        result.save(tmp_path)
        np.testing.assert_array_equal(cvk.load(tmp_path, trust=True).predict(X), result.predict(X))


def test_a_subclass_gets_the_users_own_table_and_labels():
    def make():
        return EncodesForItself(n_estimators=5)

    y = pd.Series(WORDS)
    result = cvk.evaluate(make(), TABLE, y, cv=PLAN)
    np.testing.assert_array_equal(result.oof, plain_loop(make, TABLE, y))
    np.testing.assert_allclose(result.oof_proba, plain_loop(make, TABLE, y, "predict_proba"))
    with pytest.raises(ValueError, match=r"sample_weight, which EncodesForItself\.fit"):
        cvk.evaluate(make(), TABLE, y, sample_weight=np.ones(300))
    with pytest.raises(ValueError, match="eval_set"):
        cvk.evaluate(make().set_params(early_stopping_rounds=2), TABLE, y)


@boosters
@pytest.mark.parametrize("patience", [None, 3])
def test_a_subclass_that_cannot_take_text_gets_it_converted(name, patience):
    model = classifier(name, 9, patience)
    own, usual = (
        cvk.evaluate(each, TABLE, WORDS, cv=PLAN)
        for each in (wary(type(model))(**model.get_params()), model)
    )
    np.testing.assert_allclose(own.oof_proba, usual.oof_proba, 1e-6)
    expected = np.where(usual.oof_proba["yes"] > 0.6, "yes", "no")
    assert own.oof.tolist() == expected.tolist() != usual.oof.tolist()
    valid = PLAN[0][1]
    assert own.models[0].predict(TABLE.iloc[valid]).tolist() == expected[valid].tolist()
    assert own.models[0].score(TABLE.iloc[valid], WORDS[valid]) == (expected == WORDS)[valid].sum()


def test_a_subclass_survives_text_in_a_polars_table():
    loaded, usual = (
        cvk.evaluate(OnLogs(**LIGHT), table, np.exp(AMOUNTS), cv=PLAN).oof
        for table in (pl.from_pandas(TABLE), TABLE)
    )
    np.testing.assert_array_equal(loaded, usual)


@boosters
def test_a_subclass_scores_as_under_scikit_learn(name):
    model = classifier(name, 9)
    for scoring in ("recall", "roc_auc", None):
        assert_same_scores(wary(type(model))(**model.get_params()), X, Y, scoring)


class Jittered(XGBRegressor):
    def fit(self, X, y):
        return super().fit(X, y + np.random.normal(size=len(y)))


def test_a_subclass_that_draws_numbers_is_seeded():
    first, second = (cvk.evaluate(Jittered(n_estimators=2), X, AMOUNTS, cv=PLAN) for _ in range(2))
    np.testing.assert_array_equal(first.oof, second.oof)


def logistic(y, margin):
    return expit(margin) - y, expit(margin) * expit(-margin)


def test_margins_are_decision_values():
    def light():
        return LGBMClassifier(objective=logistic, **LIGHT)

    def raw():
        return XGBClassifier(n_estimators=8, objective="binary:logitraw")

    for make, margins, labels in (
        (light, plain_loop(light, X, Y), plain_loop(light, X, Y) > 0),
        (raw, plain_loop(raw, X, Y, "predict_proba")[:, 1], plain_loop(raw, X, Y)),
    ):
        result = cvk.evaluate(make(), X, WORDS, cv=PLAN, scoring="roc_auc")
        assert result.pooled["roc_auc"] == pytest.approx(roc_auc_score(Y, margins))
        assert result.oof.tolist() == np.where(labels, "yes", "no").tolist()
        with pytest.raises(ValueError, match="probabilit"):
            cvk.evaluate(make(), X, Y, scoring="log_loss")
    assert_same_scores(raw(), X, Y, "roc_auc")
    assert_same_scores(raw(), X, Y, "accuracy")
    if hasattr(light(), "decision_function"):
        assert_same_scores(light(), X, Y, "roc_auc")


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (
            LGBMClassifier(
                pred_early_stop=True, pred_early_stop_margin=0.2, pred_early_stop_freq=2, **LIGHT
            ),
            Y,
            "neg_log_loss",
        ),
        (LGBMClassifier(objective="multiclassova", **LIGHT), GRADES, "neg_log_loss"),
        (
            CatBoostClassifier(5, loss_function="MultiClassOneVsAll", **QUIET),
            GRADES,
            "neg_log_loss",
        ),
        (XGBClassifier(n_estimators=4, objective="multi:softmax"), GRADES, "neg_log_loss"),
        (XGBClassifier(n_estimators=4, objective="binary:hinge"), Y, "roc_auc"),
        (CatBoostRegressor(20, eval_fraction=0.2, early_stopping_rounds=2, **QUIET), AMOUNTS, None),
        (CatBoostRegressor(5, loss_function="RMSEWithUncertainty", **QUIET), AMOUNTS, None),
        (CatBoostRegressor(5, loss_function="MultiRMSE", **QUIET), X[:, :2] * [99, 1], None),
        (
            LGBMRegressor(
                colsample_bytree=0.5, **LIGHT | {"random_state": np.random.RandomState(0)}
            ),
            AMOUNTS,
            None,
        ),
    ],
)
def test_narrow_settings_score_as_under_scikit_learn(model, y, scoring):
    assert_same_scores(model, X, y, scoring)


def test_a_ranker_scores_itself_and_loads(tmp_path):
    table = TABLE[["a", "b"]].assign(qid=np.arange(300) // 10)
    assert_same_scores(XGBRanker(n_estimators=3), table, GRADES)
    result = cvk.evaluate(XGBRanker(n_estimators=3), table, GRADES, groups=table["qid"])
    result.save(tmp_path)
    np.testing.assert_array_equal(cvk.load(tmp_path).predict(table), result.predict(table))


def test_softmax_with_two_classes_predicts_labels():
    def make():
        return XGBClassifier(n_estimators=3, objective="multi:softmax", num_class=2)

    train, valid = PLAN[0]
    expected = make().fit(X[train], Y[train]).predict(X[valid])
    result = cvk.evaluate(make(), X, Y, cv=PLAN)
    np.testing.assert_array_equal(
        [result.oof[valid], result.models[0].predict(X[valid])], [expected] * 2
    )


@pytest.mark.parametrize("kind", [LGBMRegressor, XGBRegressor])
def test_a_generator_is_neither_shared_nor_advanced(kind):
    model = kind(n_estimators=4, colsample_bytree=0.4, random_state=np.random.RandomState(0))
    first, second = (cvk.evaluate(model, X, AMOUNTS, cv=4).oof for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert model.random_state.rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LGBMRegressor(n_estimators=1), "random_state"),
        (XGBRegressor(n_estimators=1), "random_state"),
        (CatBoostRegressor(1), "random_seed"),
    ],
)
def test_each_fold_has_its_own_seed_unless_the_user_set_one(model, name):
    def seeds(model):
        return {
            fitted.get_params()[name] for fitted in cvk.evaluate(model, X, AMOUNTS, cv=3).models
        }

    assert len(seeds(model)) == 3
    assert seeds(type(model)(**model.get_params() | {name: 7})) == {7}


@pytest.mark.parametrize(
    "weights", [{"1": 1, "2": 2, "10": 9}, {"10": 9, "1": 1, "2": 2}, [1, 2, 9]], ids=str
)
def test_catboost_weighs_digits_as_it_would_by_itself(weights):
    def make():
        return CatBoostClassifier(5, class_weights=weights, **QUIET)

    y = np.array(["1", "2", "10"], object)[GRADES]
    result = cvk.evaluate(make(), X, y, cv=PLAN)
    assert result.oof.tolist() == plain_loop(make, X, y).ravel().tolist()
    order = np.argsort(make().fit(X, y).classes_)
    np.testing.assert_allclose(result.oof_proba, plain_loop(make, X, y, "predict_proba")[:, order])


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(objective="multiclass", **LIGHT),
        LGBMClassifier(metric="multi_logloss", early_stopping_round=2, **LIGHT),
        XGBClassifier(n_estimators=8, eval_metric="mlogloss", early_stopping_rounds=2),
        XGBClassifier(n_estimators=8, objective="multi:softprob"),
        CatBoostClassifier(8, eval_metric="MultiClass", **QUIET),
    ],
)
def test_multiclass_settings_hold_in_a_fold_with_two_classes(model):
    y, valid = Y * 2, PLAN[0][1]
    y[valid[0]] = 1
    result = cvk.evaluate(model, X, y, cv=PLAN)
    assert (result.oof_proba[valid, 1] == 0).all()
    assert result.pooled["accuracy"] > 0.7
    np.testing.assert_array_equal(np.ravel(result.models[0].predict(X[valid])), result.oof[valid])


@boosters
def test_a_refit_adds_only_the_new_rounds_to_a_starting_model(name, tmp_path):
    def size(model):
        if name == "catboost":
            return model.tree_count_
        return (
            model.n_estimators_ if name == "lightgbm" else model.get_booster().num_boosted_rounds()
        )

    start, file = classifier(name, 12).fit(X[::-1], Y), str(tmp_path / "start.ubj")
    getattr(start, "booster_", start).save_model(file)
    for given in (start, file):
        params = {"xgb_model" if name == "xgboost" else "init_model": given}
        result = cvk.evaluate(classifier(name, 9, 3), X, Y, cv=PLAN, fit_params=params)
        assert list(map(size, result.models)) == result.best_iterations
        assert all(12 < rounds <= 21 for rounds in result.best_iterations)


def test_a_refit_follows_a_listed_schedule():
    rates = np.linspace(0.9, 0.3, 40).tolist()
    params = {"callbacks": [lightgbm.reset_parameter(learning_rate=rates)]}
    result = cvk.evaluate(classifier("lightgbm", 40, 2), X, Y, cv=PLAN, fit_params=params)
    (train, valid), rounds = PLAN[0], result.best_iterations[0]
    schedule = lightgbm.reset_parameter(learning_rate=rates[:rounds])
    again = classifier("lightgbm", rounds).fit(X[train], Y[train], callbacks=[schedule])
    np.testing.assert_allclose(result.oof_proba[valid], again.predict_proba(X[valid]))


def test_a_refit_keeps_catboosts_least_number_of_trees():
    model = classifier("catboost", 60, 30, best_model_min_trees=25).set_params(learning_rate=0.9)
    stopped, refitted = (
        cvk.evaluate(model, X, Y, cv=PLAN, early_stopping=cvk.EarlyStopping(refit=flag)).models
        for flag in (False, True)
    )
    assert [each.tree_count_ for each in refitted] == [each.tree_count_ for each in stopped]
    assert min(each.tree_count_ for each in refitted) >= 25


def test_a_fit_on_a_gpu_is_exclusive():
    on_gpu = LGBMRegressor(device="cuda"), XGBRegressor(device="cuda:1")
    assert all(adapt(m).exclusive for m in (*on_gpu, CatBoostRegressor(task_type="GPU")))
    assert not any(adapt(m).exclusive for m in (LGBMRegressor(), XGBRegressor(device="cpu")))


@pytest.mark.parametrize("kind", [LGBMRegressor, XGBRegressor])
def test_a_search_refuses_a_misspelt_name_and_takes_an_alias(kind):
    with pytest.raises(ValueError, match=r"no parameter 'lerning_rate'.*'learning_rate'"):
        cvk.search(kind(), {"lerning_rate": [0.1, 1]}, X, AMOUNTS)
    found = cvk.search(kind(n_estimators=5), {"lambda": [1e6, 0]}, X, AMOUNTS, cv=2)
    assert set(found.best_params) == {"lambda"}
