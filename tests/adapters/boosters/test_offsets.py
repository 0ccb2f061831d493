"""A booster's offset column reaches the fit, the stop rows and every prediction."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import cvkernel as cvk
from cvkernel_adapters.boosters.catboost import CatBoostAdapter
from cvkernel_adapters.boosters.lightgbm import LightGBMAdapter
from cvkernel_adapters.boosters.xgboost import XGBoostAdapter

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 4)), columns=["a", "shift", "b", "c"])
FEATURES, SHIFT = X.drop(columns="shift"), X["shift"].to_numpy()
COUNTS = RNG.poisson(np.exp(SHIFT + X.a.to_numpy() / 2))
PLAN = cvk.make_folds(300, 4)
ADAPTERS = {"lightgbm": LightGBMAdapter, "xgboost": XGBoostAdapter, "catboost": CatBoostAdapter}
each_booster = pytest.mark.parametrize("name", ADAPTERS)


def make(name, classifies=False, rounds=8, **params):
    params = {"n_estimators": rounds, "max_depth": 2, "learning_rate": 0.4, **params}
    if name == "catboost":
        params |= {"thread_count": 1, "silent": True, "allow_writing_files": False}
        if classifies:
            return CatBoostClassifier(random_state=0, **params)
        return CatBoostRegressor(random_state=0, loss_function="Poisson", **params)
    params |= {"n_jobs": 1, "random_state": 0}
    if name == "xgboost":
        kind = XGBClassifier if classifies else XGBRegressor
        return kind(objective="binary:logistic" if classifies else "count:poisson", **params)
    kind = LGBMClassifier if classifies else LGBMRegressor
    return kind(**{"objective": "binary" if classifies else "poisson", "verbose": -1} | params)


def fit(name, model, y, train, stop=None):
    params = {ADAPTERS[name].offset_name: SHIFT[train]}
    if stop is not None and name == "catboost":
        params["eval_set"] = Pool(FEATURES.iloc[stop], y[stop], baseline=SHIFT[stop])
    elif stop is not None:
        params["eval_set"] = [(FEATURES.iloc[stop], y[stop])]
        params["eval_init_score" if name == "lightgbm" else "base_margin_eval_set"] = [SHIFT[stop]]
    return model.fit(FEATURES.iloc[train], y[train], **params)


def margins(name, model, rows):
    """Add the offset by hand to what the trees say."""
    options = {
        "lightgbm": {"raw_score": True},
        "xgboost": {"output_margin": True, "base_margin": np.zeros(len(rows))},
        "catboost": {"prediction_type": "RawFormulaVal"},
    }
    return model.predict(FEATURES.iloc[rows], **options[name]) + SHIFT[rows]


def run(name, model, data=X, y=COUNTS, offset="shift", **options):
    adapter = ADAPTERS[name](model, offset=offset)
    return cvk.evaluate(adapter, data, y, cv=PLAN, n_jobs=1, **options)


@each_booster
def test_counts_equal_a_plain_loop_before_and_after_saving(name, tmp_path):
    result, everywhere = run(name, make(name), X_test=X), 0
    for fold, (train, valid) in enumerate(PLAN):
        expected = np.exp(margins(name, fit(name, make(name), COUNTS, train), np.arange(300)))
        np.testing.assert_allclose(result.oof.iloc[valid], expected[valid], rtol=1e-5)
        np.testing.assert_allclose(result.models[fold].predict(X), expected, rtol=1e-5)
        everywhere += expected / 4
    result.save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run")
    for found in (result.test_pred, loaded.predict(X.iloc[:, ::-1])):
        np.testing.assert_allclose(found, everywhere, rtol=1e-5)
    assert loaded.feature_importances("model")["mean"].to_dict()["shift"] == 0
    assert loaded.feature_importances("model").index[0] == "a"


@each_booster
def test_two_classes_add_it_to_the_log_odds(name, tmp_path):
    labels = np.where(COUNTS > 0, "claim", "all clear")
    result = run(name, make(name, True), y=labels, final="last")
    train, valid = list(PLAN)[-1]
    model = fit(name, make(name, True), (COUNTS > 0).astype(int), train)
    expected = expit(margins(name, model, valid))
    result.save(tmp_path / "run")
    np.testing.assert_allclose(result.oof_proba["claim"].iloc[valid], expected, rtol=1e-5)
    for found in (result.final_model, cvk.load(tmp_path / "run")):
        proba = np.asarray(found.predict_proba(X.iloc[valid]))
        np.testing.assert_allclose(proba[:, 1], expected, rtol=1e-5)
        np.testing.assert_array_equal(found.predict(X.iloc[valid]) == "claim", expected > 0.5)


@each_booster
@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_the_stop_rows_have_their_offsets(name):
    def stopping():
        return make(name, rounds=60, early_stopping_rounds=3)

    result, folds = run(name, stopping()), [valid for _, valid in PLAN]
    for fold, rounds in enumerate(result.best_iterations):
        train = np.setdiff1d(np.arange(300), [*folds[fold], *folds[fold ^ 1]])
        model = fit(name, stopping(), COUNTS, train, folds[fold ^ 1])
        best = model.best_iteration if name == "xgboost" else model.best_iteration_
        assert rounds == best + (name != "lightgbm")


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "regression"},
        {"objective": "l2", "reg_sqrt": True},
        {"objective": "tweedie"},
        {"objective": "binary", "sigmoid": 0.5},
        {"objective": "xentropy"},
        {"objective": "xentlambda"},
        {"objective": lambda y, raw: (raw - y, np.ones(len(y)))},
    ],
)
def test_each_link_is_the_one_that_lightgbm_applies(params):
    model = make("lightgbm", boost_from_average=False, **params)
    y, zeros = (COUNTS > 0).astype(float), X.assign(shift=0.0)
    plain = cvk.evaluate(model, FEATURES, y, cv=PLAN, n_jobs=1)
    np.testing.assert_allclose(run("lightgbm", model, zeros, y).oof, plain.oof, rtol=1e-6)


@pytest.mark.parametrize(
    ("data", "offset"),
    [
        (X.to_numpy(), 1),
        (X.to_numpy().tolist(), -3),
        (scipy.sparse.csr_array(X.to_numpy()), 1),
        (pl.DataFrame(X.to_dict("list")), "shift"),
    ],
    ids=["array", "list", "sparse", "polars"],
)
def test_any_container(data, offset):
    found = run("lightgbm", make("lightgbm"), data, offset=offset)
    np.testing.assert_allclose(found.oof, run("lightgbm", make("lightgbm")).oof)


@each_booster
def test_text_columns_beside_it(name):
    table = X.assign(b=np.where(X.b > 0, "up", "down"), c=X.c.astype(str).mask(X.index == 7, "?"))
    doubled = table.assign(shift=SHIFT + np.log(2))
    result = run(name, make(name), table)
    np.testing.assert_allclose(result.predict(doubled), 2 * result.predict(table), rtol=1e-5)


@each_booster
def test_a_search_and_scikit_learns_names_keep_it(name):
    adapter = ADAPTERS[name](make(name), offset="shift")
    found = cvk.search(adapter, {"n_estimators": [2, 8]}, X, COUNTS, cv=PLAN, n_jobs=1)
    expected = run(name, make(name)).oof
    assert found.best_params == {"n_estimators": 8}
    np.testing.assert_allclose(found.best.oof, expected)
    np.testing.assert_allclose(cvk.cross_val_predict(adapter, X, COUNTS, cv=PLAN), expected, 1e-5)


def test_at_the_end_of_a_pipeline(tmp_path):
    scale = make_column_transformer(
        (StandardScaler(), ["a"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas")
    pipeline = make_pipeline(scale, XGBoostAdapter(make("xgboost"), offset="shift"))
    cvk.evaluate(pipeline, X, COUNTS, cv=PLAN, n_jobs=1).save(tmp_path / "run")
    expected = run("xgboost", make("xgboost")).predict(X)
    np.testing.assert_allclose(cvk.load(tmp_path / "run", trust=True).predict(X), expected, 1e-5)


def test_inside_a_wrapper(tmp_path):
    voting = VotingRegressor([("only", XGBoostAdapter(make("xgboost"), offset="shift"))])
    cvk.evaluate(voting, X, COUNTS, cv=PLAN, n_jobs=1).save(tmp_path / "run")
    loaded = cvk.load(tmp_path / "run", trust=True)
    np.testing.assert_allclose(loaded.predict(X), run("xgboost", make("xgboost")).predict(X), 1e-5)
    assert loaded.models[0].estimators_[0].offset == "shift"
    assert repr(voting.estimators[0][1]).endswith("), offset='shift')")


def test_a_checkpoint_tells_offsets_apart(tmp_path):
    first, second = (
        run("lightgbm", make("lightgbm"), offset=column, checkpoint=tmp_path)
        for column in ("shift", "b")
    )
    assert first.pooled["mae"] < second.pooled["mae"]


def test_bad_input():
    model, holed = make("lightgbm"), X.assign(shift=X["shift"].mask(X.index == 5))
    for options, cause in [
        ({"offset": "shfit"}, "no column of X.*'shift'"),
        ({"data": holed}, "offset column 'shift' of X has 1 missing value, at row 5"),
        ({"data": X.assign(shift=-np.inf)}, "infinite"),
        ({"data": X.assign(shift="x")}, "real numbers"),
        ({"X_test": holed}, "offset column 'shift' of X_test has 1 missing value"),
    ]:
        with pytest.raises(ValueError, match=cause):
            run("lightgbm", model, **options)
    with pytest.raises(ValueError, match="multiclass"):
        run("lightgbm", LGBMClassifier(), y=COUNTS.clip(0, 2))
    with pytest.raises(ValueError, match="random forest"):
        run("lightgbm", make("lightgbm", boosting_type="rf"))
    with pytest.raises(TypeError, match="Put the values in X"):
        LightGBMAdapter(model, offset=SHIFT)

    class Clipped(LGBMRegressor):
        def predict(self, X):
            return super().predict(X).clip(0)

    with pytest.raises(TypeError, match="its own predict"):
        LightGBMAdapter(Clipped(), offset="shift")


@pytest.mark.parametrize(
    ("model", "parameter"),
    [
        (XGBRegressor(), "base_margin"),
        (make_pipeline(StandardScaler(), LGBMRegressor()), "lgbmregressor__init_score"),
        (GridSearchCV(XGBRegressor(), {"max_depth": [1]}), "base_margin"),
    ],
)
def test_scikit_learns_names_refuse_an_offset_that_predictions_would_lack(model, parameter):
    with pytest.raises(ValueError, match=r"predicted without it.*offset="):
        cvk.cross_val_score(model, FEATURES, COUNTS, params={parameter: SHIFT})
