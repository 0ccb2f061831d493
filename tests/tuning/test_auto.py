import json

import numpy as np
import optuna
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor, basic, early_stopping
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor, XGBRFRegressor

import cvkernel as cvk
from cvkernel.contract.plugins import adapt
from cvkernel.tuning.sampling.auto import PORTFOLIOS, RANGES, auto_portfolio, auto_ranges
from cvkernel_adapters.scikit.settings import settings_of

X, Y = load_diabetes(return_X_y=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=3, verbose=-1),
        XGBRegressor(n_estimators=3),
        CatBoostRegressor(n_estimators=3),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        ensemble.GradientBoostingRegressor(n_estimators=3),
        ensemble.ExtraTreesClassifier(3),
        tree.DecisionTreeClassifier(),
        make_pipeline(StandardScaler(), linear_model.LogisticRegression()),
        linear_model.RidgeClassifier(),
        linear_model.Lasso(),
        linear_model.ElasticNet(),
        linear_model.SGDClassifier(),
        svm.SVC(),
        svm.LinearSVR(),
        neighbors.KNeighborsRegressor(),
    ],
    ids=type,
)
def test_auto_has_valid_ranges_and_keeps_what_was_set(model):
    found = cvk.search(model, "auto", X[:60], (Y[:60] > 140) * 1, cv=2, n_trials=2, n_jobs=1)
    assert found.table["error"].isna().all()
    assert found.best_params
    assert not {"n_estimators", "iterations", "max_iter"} & found.best_params.keys()


def test_lightgbms_settings_are_read_as_it_gives_them():
    model = LGBMRegressor(num_leaves=3, max_bin=9, _odd_=1).set_params(extra_trees=True, n_jobs=1)
    assert settings_of(model) == model.get_params()


def test_auto_leaves_out_what_would_be_overruled():
    def names(model):
        return set(auto_ranges(adapt(model), 1000))

    assert names(LGBMRegressor()) - names(LGBMRegressor(lambda_l2=1)) == {"reg_lambda"}
    assert "n_estimators" not in names(XGBRegressor(early_stopping_rounds=5))
    assert names(svm.SVC(kernel="linear")) == {"C"}
    for model in (linear_model.Ridge(3), linear_model.LogisticRegressionCV(), GaussianNB()):
        with pytest.raises(ValueError, match='"auto"'):
            names(model)


def test_auto_keeps_a_setting_under_any_of_lightgbms_names():
    aliases = basic._ConfigAliases._get_all_param_aliases().values()
    for name in auto_ranges(adapt(LGBMRegressor()), 1000):
        for alias in next(group for group in aliases if name in group):
            assert name not in auto_ranges(adapt(LGBMRegressor(**{alias: 7})), 1000), alias


def test_auto_leaves_the_rate_of_xgboosts_forest_alone():
    found = cvk.search(XGBRFRegressor(n_estimators=5), "auto", X, Y, cv=2, n_trials=1, scoring="r2")
    assert "learning_rate" not in found.best_params
    assert found.best_score > 0.25


def test_auto_leaves_the_rounds_to_a_callback_that_stops():
    model, params = LGBMRegressor(), {"callbacks": [early_stopping(1, verbose=False)]}
    found = cvk.search(model, "auto", X[:99], Y[:99], cv=2, n_trials=1, fit_params=params)
    assert "n_estimators" not in found.best_params


def test_auto_finds_a_booster_inside_its_adapter_and_other_wrappers():
    adapter = cvk.adapters.LightGBMAdapter(LGBMRegressor(n_estimators=3), offset=0)
    for model, prefix in (
        (adapter, ""),
        (Pipeline([("same", "passthrough"), ("last", adapter)]), "last__"),
        (TransformedTargetRegressor(adapter), "regressor__"),
    ):
        found = cvk.search(model, "auto", X, Y, cv=2, n_trials=1)
        alone = cvk.evaluate(clone(model).set_params(**found.best_params), X, Y, cv=2)
        assert f"{prefix}num_leaves" in found.best_params
        np.testing.assert_array_equal(found.best.oof, alone.oof)


@pytest.mark.parametrize(
    ("model", "ignored"),
    [
        (linear_model.MultiTaskLasso(), {"l1_ratio"}),
        (XGBRegressor(booster="gblinear"), {"max_depth", "subsample", "colsample_bytree"}),
        (LGBMRegressor(boosting_type="rf"), {"learning_rate"}),
        (LGBMRegressor(max_depth=2), {"num_leaves"}),
        (ensemble.HistGradientBoostingRegressor(max_depth=1), {"max_leaf_nodes"}),
    ],
    ids=type,
)
def test_auto_draws_nothing_that_the_model_ignores(model, ignored):
    assert ignored.isdisjoint(auto_ranges(adapt(model), 1000))


def test_auto_refuses_to_tune_a_penalty_that_is_off():
    assert "alpha" in auto_ranges(adapt(linear_model.SGDClassifier(penalty=None)), 99)  # its rate
    for model in (linear_model.SGDRegressor(), linear_model.LogisticRegression()):
        off = {"penalty": None, "learning_rate": "constant"}
        model.set_params(**{name: off[name] for name in off.keys() & model.get_params().keys()})
        with pytest.raises(ValueError, match="nothing to search"):
            auto_ranges(adapt(model), 99)


def test_every_portfolio_lies_within_its_ranges():
    portfolios = json.loads(PORTFOLIOS.read_text())
    assert len(portfolios) == 7
    for kind, portfolio in portfolios.items():
        for params in portfolio:
            assert params.keys() == RANGES[kind].keys()
            for name, own in RANGES[kind].items():
                assert params[name] in own or own.low <= params[name] <= own.high


def test_auto_starts_from_the_portfolio_but_for_what_was_set():
    model = make_pipeline(StandardScaler(), LGBMRegressor(n_estimators=3, max_depth=3))
    found = cvk.search(model, "auto", X[:99], Y[:99], cv=2, n_trials=9, n_jobs=1)
    expected = [
        {
            f"lgbmregressor__{name}": value
            for name, value in params.items()
            if name != "n_estimators"
        }
        | {"lgbmregressor__num_leaves": min(params["num_leaves"], 8)}
        for params in json.loads(PORTFOLIOS.read_text())["LGBMModel"]
    ]
    expected = [params for place, params in enumerate(expected) if params not in expected[:place]]
    assert found.table["params"].tolist()[: len(expected)] == expected
    assert found.table["params"].iloc[-1] not in expected


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_the_portfolio_gives_way_to_the_users_queue_and_sampler():
    model = ensemble.HistGradientBoostingRegressor(max_iter=2)
    first = auto_portfolio(adapt(model), 60)[0]
    fixing = optuna.samplers.PartialFixedSampler(
        {"min_samples_leaf": 37}, optuna.samplers.TPESampler()
    )
    new, queued, fixed = (optuna.create_study(sampler=own) for own in (None, None, fixing))
    queued.enqueue_trial({"min_samples_leaf": 37})
    for study in (new, queued, fixed):
        cvk.search(model, "auto", X[:60], Y[:60], cv=2, n_trials=1, study=study, scoring="mse")
    assert [trial.params for trial in new.trials] == [first]
    assert [t.params["min_samples_leaf"] for t in queued.trials + fixed.trials] == [37, 37]
