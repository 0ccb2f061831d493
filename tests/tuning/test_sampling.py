import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import optuna
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy import stats
from sklearn import ensemble, linear_model, svm, tree
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import cvkernel as cvk
from cvkernel.metrics.scoring import read_scoring
from cvkernel.tuning.sampling.spaces import read_space
from cvkernel.tuning.sampling.study import open_study, probes
from tests.tuning.made import FITS, NOISE, ROWS, Offset

X, Y = load_diabetes(return_X_y=True)
SHIFT = {"shift": stats.uniform(-3, 6)}


def tune(model=None, space=SHIFT, **options):
    options = {"n_trials": 24, "scoring": "mse", "n_jobs": 1} | options
    return cvk.search(model or Offset(), space, ROWS, NOISE, **options)


def first_draw(space):
    trial = open_study(None, *read_scoring("mse"), 0).ask()
    return (space if callable(space) else read_space(space))(trial)


def timeless(found):
    return found.table.drop(columns=["fit_time", "shortcut"])


@pytest.mark.parametrize(
    "space",
    [
        SHIFT,
        {"shift": FloatDistribution(-3, 3), "tag": [(1, 2), None]},
        {"shift": stats.norm(0, 2)},
        lambda trial: {"shift": trial.suggest_float("x", -3, 3)},
    ],
)
def test_each_kind_of_space_finds_the_best_with_few_fits(space):
    found = tune(space=space)
    assert len(found.table) == 24
    assert abs(found.best_params["shift"]) < 0.5
    assert len(FITS) == found.table["folds"].sum() < 50
    alone = cvk.evaluate(Offset(**found.best_params), ROWS, NOISE, scoring="mse")
    assert found.best.scores.equals(alone.scores)
    assert found.best_score == pytest.approx(alone.scores["mse"].mean())


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 50), st.integers(1, 50))
def test_draws_stay_within_their_distributions(low, width):
    ranges = {
        "whole": stats.randint(low, low + width),
        "flat": stats.uniform(low, width),
        "log": stats.loguniform(low, low + width),
        "moved": stats.loguniform(1, 1 + width, loc=low),
        "counts": stats.binom(width, 0.5, loc=low),
    }
    for params in probes(read_space(ranges)):
        assert type(params["whole"]) is type(params["counts"]) is int
        for name, value in params.items():
            assert ranges[name].support()[0] <= value <= ranges[name].support()[1]


def test_a_discrete_distribution_keeps_its_fractions():
    tenths = stats.rv_discrete(values=([0.1, 1, 10], [0.4, 0.3, 0.3]))()
    assert {params["a"] for params in probes(read_space({"a": tenths}))} == {0.1, 1, 10}


def test_values_that_optuna_would_confuse_keep_their_types():
    drawn = probes(read_space({"a": [1, 1.0], "b": CategoricalDistribution(["x", None])}))
    assert {type(params["a"]) for params in drawn} == {int, float}


def test_the_seed_decides_the_search_wherever_it_runs():
    first = timeless(tune(n_jobs=2))
    pd.testing.assert_frame_equal(first, timeless(tune(n_jobs=2)))
    with ThreadPoolExecutor(2) as pool:
        pd.testing.assert_frame_equal(first, timeless(tune(executor=pool)))
    assert not first["param_shift"].equals(tune(seed=1).table["param_shift"])


def branching(trial):
    return {"tlit" if trial.suggest_float("x", 0, 1) > 0.8 else "tag": 1}


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"shfit": stats.uniform()}, {}, "shfit"),
        (branching, {}, "tlit"),
        ({"shift": stats.randint(5, 5)}, {}, "empty range"),
        ({"shift": stats.uniform(1, 0)}, {}, "empty range"),
        ({"shift": stats.loguniform(1, 0.1)}, {}, "empty range"),
        ({"shift": stats.uniform}, {}, "needs its arguments"),
        (SHIFT | {"tag": []}, {}, "list of values"),
        (SHIFT, {"n_trials": None}, "needs a budget"),
        (SHIFT, {"n_trials": 0}, "n_trials"),
        (SHIFT, {"timeout": -1}, "timeout"),
        (SHIFT, {"race": "yes"}, "race"),
        (SHIFT, {"study": "mine"}, "optuna.Study"),
        ({"shift": [1, 2]}, {}, "searched in full"),
        ([SHIFT], {"n_trials": None}, "'shift' is a distribution"),
        ("Auto", {}, "only text"),
        ("auto", {}, "no ranges for Offset"),
        (lambda trial: 0.5, {}, "dict of parameters"),
    ],
)
def test_bad_input_is_refused_before_the_first_fit(space, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tune(space=space, **options)
    assert not FITS


@pytest.mark.parametrize("model", [LGBMRegressor(), XGBRegressor(), CatBoostRegressor()], ids=type)
def test_a_boosters_misspelt_hyperparameter_is_refused(model):
    pipeline = Pipeline([("scale", StandardScaler()), ("last", model)])
    for whole, prefix, others in (
        (model, "", {}),
        (pipeline, "last__", {}),
        (TransformedTargetRegressor(pipeline), "regressor__last__", {}),
        (ensemble.VotingRegressor([("one", model)]), "one__", {}),
        (Pipeline([("last", svm.SVR())]), "last__", {"last": [model]}),
    ):
        space = {f"{prefix}lerning_rate": stats.uniform()} | others
        with pytest.raises(ValueError, match=r"'lerning_rate'.*'learning_rate'"):
            cvk.search(whole, space, X, Y, n_trials=2)


def test_a_repeated_or_pruned_draw_costs_no_fit():
    def space(trial):
        if (shift := trial.suggest_int("shift", 0, 2)) == 1:
            raise optuna.TrialPruned
        return {"shift": shift}

    found = tune(space=space, race=False)
    assert set(found.table["param_shift"]) == {0, 2}
    assert len(FITS) == 10


def test_a_failed_trial_costs_one_candidate():
    with pytest.warns(UserWarning, match="candidates failed.*too far"):
        table = tune(Offset(fails_above=1)).table
    assert (table["status"] == "failed").equals(table["param_shift"] > 1)


@pytest.mark.parametrize("space", [SHIFT, {"shift": [2, 1, 0]}], ids=["space", "grid"])
def test_a_timeout_still_leaves_a_winner(space):
    found = tune(space=space, n_trials=None, timeout=1e-9)
    assert found.table["status"].value_counts()["complete"] == 1
    assert set(found.table["status"]) == {"complete", "stopped"}
    assert len(FITS) <= 6


def test_an_interrupt_keeps_the_finished_trials_and_the_study_tidy():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    with pytest.raises(KeyboardInterrupt) as caught:
        tune(Offset(interrupts_at=20), study=study, final="refit")
    found = caught.value.partial_result
    assert len(FITS) == 20
    assert {"complete", "stopped"} <= set(found.table["status"])
    assert found.predict(ROWS[:1]) == pytest.approx(NOISE.mean() + found.best_params["shift"])
    assert all(trial.state.is_finished() for trial in study.trials)


def test_a_search_resumes_from_its_checkpoint(tmp_path):
    def run(n_trials, **options):
        space = {"max_depth": IntDistribution(1, 9), "min_samples_leaf": stats.randint(1, 99)}
        model = tree.DecisionTreeRegressor()
        return cvk.search(model, space, X, Y, cv=3, n_trials=n_trials, n_jobs=1, **options)

    run(8, checkpoint=tmp_path)
    earlier = {file: file.stat().st_ino for file in tmp_path.rglob("*.fit")}
    resumed = run(16, checkpoint=tmp_path)
    pd.testing.assert_frame_equal(timeless(resumed), timeless(run(16)))
    assert len(earlier) >= 8
    assert earlier == {file: file.stat().st_ino for file in earlier}


def test_the_bar_shows_the_best_score_and_counts_every_fit(capsys):
    found = tune(progress=True)
    last = capsys.readouterr().err.strip().split("\r")[-1]
    assert "120/120" in last
    assert f"best mse {found.best_score:.4g}" in last


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_fewer_rounds_are_tried_from_the_same_fit(in_pipeline):
    model = LGBMRegressor(learning_rate=0.6, num_leaves=4, verbose=-1)
    model, name = (
        (make_pipeline(StandardScaler(), model), "lgbmregressor__n_estimators")
        if in_pipeline
        else (model, "n_estimators")
    )
    space = {name: IntDistribution(10, 80, step=10)}
    found = cvk.search(model, space, X, Y, n_trials=1, scoring="mse", race=False)
    assert found.best_params[name] <= first_draw(space)[name] / 4 + 5
    assert "tree prefixes" in found.best.shortcut
    plain = clone(model).set_params(**found.best_params)
    scores = cross_val_score(plain, X, Y, cv=found.best.plan, scoring="neg_mean_squared_error")
    assert found.table["mean_mse"].tolist() == pytest.approx([-scores.mean()])


def test_fewer_rounds_stay_within_the_users_space():
    def space(trial):
        rounds = trial.suggest_int("n_estimators", 5, 80)
        return {"n_estimators": rounds, "learning_rate": 40 / rounds}

    found = cvk.search(LGBMRegressor(num_leaves=4), space, X, Y, n_trials=1, cv=2)
    assert found.best_params == first_draw(space)


def test_fewer_rounds_are_not_tried_where_each_would_cost_a_fit():
    model = TransformedTargetRegressor(LGBMRegressor(learning_rate=0.6, num_leaves=4))
    space = {"regressor__n_estimators": IntDistribution(5, 80)}
    assert cvk.search(model, space, X, Y, n_trials=1, cv=2).best_params == first_draw(space)


def test_a_search_is_saved_and_loaded_without_trust(tmp_path):
    space = SHIFT | {"tag": [(1, 2), None, "text"]}
    with pytest.warns(UserWarning, match="failed"):
        sampled = tune(Offset(fails_above=2), space)
    for found in (sampled, tune(space={"shift": [0.0, 1.0]}, n_trials=None)):
        found.save(tmp_path)
        for copy in (cvk.load(tmp_path), pickle.loads(pickle.dumps(found))):
            pd.testing.assert_frame_equal(copy.table, found.table)
            assert (copy.best_params, str(copy.summary())) == (
                found.best_params,
                str(found.summary()),
            )
            np.testing.assert_array_equal(copy.best.oof, found.best.oof)
            with pytest.raises(ValueError, match="before saving"):
                copy.blend()
    assert cvk.load(tmp_path, trust=True).predict(ROWS[:1]) == found.predict(ROWS[:1])


def test_info_names_the_search_and_the_members_of_its_blend():
    grid = {"alpha": [9, 0.1, 1]}
    found = cvk.search(linear_model.Ridge(), grid, X, Y, keep_models=False)
    expected = {"candidates": 3, "sampled": False, "best_params": {"alpha": 0.1}}
    assert found.best.info["search"] == expected
    members = found.blend().info["members"]
    assert [(m["model"], m["params"]["alpha"]) for m in members] == [("Ridge", 0.1), ("Ridge", 1)]
