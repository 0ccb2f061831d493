"""A booster inside a wrapper takes text, and passes the guards that it passes alone."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import lightgbm
import numpy as np
import pytest
import sklearn
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor
from imblearn.ensemble import BalancedBaggingClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingClassifier, VotingClassifier, VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from tests.adapters.plain import AMOUNTS, CODES, FOLDS, LABELS, TABLE, WEIGHTS, X, loop, run

CATEGORIES = TABLE.astype({"town": "category"})
LIGHT = {"n_estimators": 4, "min_child_samples": 3, "verbose": -1, "n_jobs": 1, "random_state": 0}
XGB = {"n_estimators": 4, "n_jobs": 1, "random_state": 0}
CAT = {"iterations": 4, "depth": 2, "verbose": 0, "thread_count": 1, "random_seed": 0}
CAT |= {"allow_writing_files": False}

# Each booster as a user writes it, and as a plain wrapper needs it for categories and codes.
BOOSTERS = {
    "lightgbm": (LGBMClassifier(**LIGHT), LGBMClassifier(**LIGHT)),
    "xgboost": (XGBClassifier(**XGB), XGBClassifier(**XGB, enable_categorical=True)),
    "catboost": (
        CatBoostClassifier(**CAT, cat_features=["town"]),
        CatBoostClassifier(**CAT, cat_features=("town",)),
    ),
}
WRAPPERS = {
    "calibrator": lambda m: CalibratedClassifierCV(m, cv=2),
    "one calibrator": lambda m: CalibratedClassifierCV(m, cv=2, ensemble=False),
    "vote": lambda m: VotingClassifier([("m", m)], voting="soft"),
    "stack": lambda m: StackingClassifier([("m", m)], cv=2),
    "search": lambda m: GridSearchCV(m, {"learning_rate": [0.01, 0.5]}, cv=2),
    "grid member": lambda m: GridSearchCV(Pipeline([("m", GaussianNB())]), {"m": [m]}, cv=2),
    "threshold": lambda m: FixedThresholdClassifier(m, threshold=0.4),
    "one against the rest": OneVsRestClassifier,
    "verbose pipeline": lambda m: Pipeline([("m", m)], verbose=True),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("booster", BOOSTERS)
def test_text_columns_and_labels_give_what_categories_and_codes_do(booster, wrapper):
    (ours, plain), wrap = BOOSTERS[booster], WRAPPERS[wrapper]
    result = run(wrap(ours), TABLE, LABELS)
    expected = loop(lambda: clone(wrap(plain)), CATEGORIES, CODES, "predict_proba")
    np.testing.assert_allclose(result.oof_proba, expected, atol=1e-6)
    valid = FOLDS[0][1]
    model = pickle.loads(pickle.dumps(result.models[0]))
    assert model.predict(TABLE.iloc[valid]).ravel().tolist() == result.oof[valid].tolist()


@pytest.mark.parametrize("booster", BOOSTERS)
def test_a_saved_wrapper_goes_on_converting(booster, tmp_path):
    result = run(WRAPPERS["calibrator"](BOOSTERS[booster][0]), TABLE, LABELS)
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    np.testing.assert_array_equal(loaded.predict_proba(TABLE), result.predict_proba(TABLE))


def test_a_missing_value_in_the_scored_rows_alone():
    table = TABLE.copy()
    table.loc[FOLDS[0][1][:3], "town"] = None
    model = VotingClassifier([("m", CatBoostClassifier(**CAT))], voting="soft")
    alone = run(CatBoostClassifier(**CAT), table, LABELS)
    np.testing.assert_allclose(run(model, table, LABELS).oof_proba, alone.oof_proba)


def test_class_weights_in_any_order_leave_the_classes_sorted():
    weighted = CatBoostClassifier(**CAT, class_weights={1: 3, 0: 1})
    vote = run(VotingClassifier([("m", weighted)], voting="soft"), X, CODES)
    np.testing.assert_allclose(vote.oof_proba, run(weighted, X, CODES).oof_proba)


def test_a_selector_around_catboost_still_predicts_after_any_pickle(tmp_path):
    selector = SelectFromModel(CatBoostRegressor(3, verbose=0, allow_writing_files=False))
    model, y = make_pipeline(selector, Ridge()), X[:, 0] + X[:, 1]
    result = cvk.evaluate(model, X, y, cv=2, n_jobs=1, checkpoint=tmp_path / "folds")
    result.save(tmp_path / "run")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        remote = cvk.evaluate(model, X, y, cv=2, n_jobs=1, executor=pool)
    resumed = cvk.evaluate(model, X, y, cv=2, n_jobs=1, checkpoint=tmp_path / "folds")
    for twin in (remote, resumed, cvk.load(tmp_path / "run", trust=True), result.export()):
        np.testing.assert_allclose(twin.predict(X), result.predict(X))


def test_several_outputs_and_weights():
    y = np.column_stack([AMOUNTS, X[:, 1]])
    result = run(MultiOutputRegressor(LGBMRegressor(**LIGHT)), TABLE, y, sample_weight=WEIGHTS)
    make = lambda: MultiOutputRegressor(LGBMRegressor(**LIGHT))  # noqa: E731
    np.testing.assert_allclose(result.oof, loop(make, CATEGORIES, y, sample_weight=WEIGHTS))


def test_a_selector_as_a_step():
    def make():
        selector = SelectFromModel(XGBRegressor(**XGB, enable_categorical=True), max_features=2)
        return make_pipeline(selector.set_output(transform="pandas"), LGBMRegressor(**LIGHT))

    result = run(make(), TABLE, AMOUNTS)
    np.testing.assert_allclose(result.oof, loop(make, CATEGORIES, AMOUNTS))


def test_a_bag_seeds_its_boosters_itself():
    def make():
        booster = XGBClassifier(**XGB, subsample=0.5)
        return BalancedBaggingClassifier(booster, n_estimators=2, random_state=0)

    found = run(make(), X, LABELS).oof_proba
    np.testing.assert_allclose(found, loop(make, X, LABELS, "predict_proba"))


def test_a_booster_that_needs_no_conversion_stays_the_frameworks_own():
    def make():
        encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
        steps = Pipeline([("encode", encoder), ("m", XGBClassifier(**XGB))])
        return GridSearchCV(steps, {"m": [XGBClassifier(**XGB)], "m__max_depth": [1, 2]}, cv=2)

    result = run(make(), TABLE, CODES)
    np.testing.assert_array_equal(result.oof_proba, loop(make, TABLE, CODES, "predict_proba"))
    search = result.models[0]
    found = [search.estimator[-1], search.best_estimator_[-1], search.best_params_["m"]]
    assert {type(m) for m in [*found, *search.cv_results_["param_m"]]} == {XGBClassifier}


def test_scikit_learns_names_take_text_too():
    ours, plain = (WRAPPERS["calibrator"](model) for model in BOOSTERS["xgboost"])
    options = {"cv": FOLDS, "scoring": "neg_log_loss"}
    expected = sklearn.model_selection.cross_val_score(plain, CATEGORIES, CODES, **options)
    np.testing.assert_allclose(cvk.cross_val_score(ours, TABLE, LABELS, **options), expected)


def test_catboosts_general_class_in_a_pipeline():
    model = make_pipeline(StandardScaler(), CatBoost(CAT))
    expected = make_pipeline(StandardScaler(), CatBoostRegressor(**CAT))
    assert run(model, X, AMOUNTS).oof.tolist() == run(expected, X, AMOUNTS).oof.tolist()


STOPS = XGBRegressor(**XGB, early_stopping_rounds=2)
ROWS = [(X, AMOUNTS)]


def search(model, **grid):
    return GridSearchCV(model, grid, cv=2)


@pytest.mark.parametrize(
    ("model", "params", "cause"),
    [
        (Pipeline([("m", STOPS)], verbose=True), {"m__eval_set": ROWS}, "eval_set, whose rows"),
        (search(Pipeline([("m", STOPS)])), {"m__eval_set": ROWS}, "eval_set, whose rows"),
        (cvk.GridSearchCV(STOPS, {}), {"eval_set": ROWS}, "eval_set, whose rows"),
        (
            Pipeline([("s", SelectFromModel(STOPS)), ("m", Ridge())]),
            {"s__eval_set": ROWS},
            "eval_set, whose rows",
        ),
        (search(XGBRegressor()), {"base_margin": AMOUNTS}, "base_margin, but"),
        (search(Pipeline([("m", LGBMRegressor())])), {"m__init_score": AMOUNTS}, "init_score, but"),
        (MultiOutputRegressor(CatBoostRegressor()), {"baseline": AMOUNTS}, "baseline, but"),
        (VotingRegressor([("m", CatBoostRegressor(od_wait=5))]), {}, "can't reach it inside Vot"),
        (make_pipeline(SelectFromModel(STOPS), Ridge()), {}, "can't reach it inside Select"),
        (search(Pipeline([("m", Ridge())]), m=[STOPS]), {}, "can't reach it"),
        (search(CatBoostRegressor(), early_stopping_rounds=[5]), {}, "can't reach it"),
        (search(LGBMRegressor()), {"callbacks": [lightgbm.early_stopping(2)]}, "can't reach it"),
        (search(CatBoostRegressor(cat_features=["age"])), {}, "'age', which is no column"),
    ],
)
def test_the_guards_hold_inside_wrappers(model, params, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        run(model, X, AMOUNTS, fit_params=params)
    assert not isinstance(caught.value, cvk.FitError)


class StopsItself(RegressorMixin, BaseEstimator):
    def __init__(self, booster):
        self.booster = booster

    def fit(self, X, y):
        assert type(self.booster) is XGBRegressor
        stop = [(X[:20], y[:20])]
        self.booster_ = clone(self.booster).fit(X[20:], y[20:], eval_set=stop, verbose=False)
        return self

    def predict(self, X):
        return self.booster_.predict(X)


def test_a_wrapper_that_finds_its_own_stop_rows_is_left_to_it():
    expected = loop(lambda: StopsItself(STOPS), X, AMOUNTS)
    assert run(StopsItself(STOPS), X, AMOUNTS).oof.tolist() == expected.tolist()
    nested = run(cvk.GridSearchCV(STOPS, {"max_depth": [2]}, cv=2), X, AMOUNTS)
    assert nested.models[0].best_params_ == {"max_depth": 2}


def test_steps_that_change_nothing_leave_the_partner_rule_as_it_is():
    steps = make_pipeline(FunctionTransformer(), XGBRegressor(early_stopping_rounds=2))
    alone = run(steps[-1], X, AMOUNTS, cv=4)
    wrapped = run(TransformedTargetRegressor(steps), X, AMOUNTS, cv=4)
    assert wrapped.oof.tolist() == alone.oof.tolist()


class Counted(StandardScaler):
    fits = 0

    def fit(self, X, y=None):
        Counted.fits += 1
        return super().fit(X)


def test_a_pipeline_with_a_cache_stops_early_and_uses_the_cache(tmp_path):
    plain = run(make_pipeline(StandardScaler(), STOPS), X, AMOUNTS)
    cached = make_pipeline(Counted(), STOPS, memory=str(tmp_path))
    first = run(cached, X, AMOUNTS)
    fits, again = Counted.fits, run(cached, X, AMOUNTS)
    assert first.oof.tolist() == again.oof.tolist() == plain.oof.tolist()
    assert Counted.fits == fits > 0


def test_a_wrapper_keeps_its_boosters_claim_on_the_machine():
    gpu = CatBoostClassifier(task_type="GPU", thread_count=3)
    for model in (CalibratedClassifierCV(gpu), make_pipeline(SelectFromModel(gpu), Ridge())):
        assert adapt(model).exclusive and adapt(model).threads == 3
    assert not adapt(CalibratedClassifierCV(CatBoostClassifier())).exclusive


def test_a_model_to_start_from_is_noted():
    start = LGBMRegressor(**LIGHT).fit(X, AMOUNTS)
    result = run(search(LGBMRegressor(**LIGHT)), X, AMOUNTS, fit_params={"init_model": start})
    assert "goes on from a given model" in " ".join(str(result.summary()).split())
