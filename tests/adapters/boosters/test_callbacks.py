"""Callbacks start fresh and run where they can, and every stop set gets the same arguments."""

import copy

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import clone

import cvkernel as cvk
from cvkernel_adapters.scikit.callbacks import reset
from tests.adapters.boosters.test_boosters import X, Y, classifier


def test_a_used_stopper_starts_fresh():
    stopper = xgboost.callback.EarlyStopping(rounds=3, data_name="validation_0", min_delta=0.001)
    model = xgboost.XGBRegressor(n_estimators=40, max_depth=2, callbacks=[stopper])
    before = cvk.evaluate(model, X, Y, cv=4)
    model.fit(X, Y, eval_set=[(X, Y)], verbose=False)
    after = cvk.evaluate(model, X, Y, cv=4)
    assert after.best_iterations == before.best_iterations
    np.testing.assert_array_equal(after.oof, before.oof)
    assert stopper.stopping_history  # the user's own is as they left it


class Decay:
    def __init__(self, rate):
        self.rate, self.steps, self.best, self.floor = rate, 0, None, None

    def __call__(self, state):
        self.steps += 1
        self.best = self.steps
        state.model.reset_parameter({"learning_rate": self.rate / self.steps})


def test_what_a_hook_keeps_up_is_reset_and_a_setting_is_not():
    used = Decay(0.5)
    used.floor = 0.1
    classifier("lightgbm", 5).fit(X, Y, callbacks=[used])
    found, expected = (
        cvk.evaluate(classifier("lightgbm", 5), X, Y, cv=2, fit_params={"callbacks": [each]})
        for each in (used, Decay(0.5))
    )
    np.testing.assert_array_equal(found.oof_proba, expected.oof_proba)
    assert (reset(used).steps, used.best, used.floor) == (0, None, 0.1)


class Renaming:
    def __init__(self, rates=None, start=0, **options):
        self.schedule = rates or []
        self.count, self.options = start, options
        self.log = []

    def __call__(self, state):
        self.count += 1
        self.log.append(state)


def test_an_argument_that_is_kept_under_another_name_is_never_reset():
    callback = Renaming([0.1], 5, verbose=1)
    expected = copy.deepcopy(vars(callback))
    callback.log.append("used")
    assert vars(reset(callback)) == expected


def test_a_list_that_the_user_fills_and_a_hook_only_reads_is_kept():
    class Stepped:
        def __init__(self):
            self.rates, self.seen = [], {}

        def __call__(self, state):
            self.seen[state] = self.rates[state]

    callback = Stepped()
    callback.rates += [0.5, 0.1]
    callback(0)
    assert vars(reset(callback)) == {"rates": [0.5, 0.1], "seen": {}}


class Reporter(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        return not evals_log["validation_0"]


class CatReporter:
    def after_iteration(self, info):
        return bool(info.metrics["validation"])


@pytest.mark.parametrize(
    ("name", "kept", "reader"),
    [
        ("lightgbm", [Decay(0.5)], lambda state: state.evaluation_result_list[0]),
        ("xgboost", [xgboost.callback.LearningRateScheduler(lambda n: 1 / (n + 2))], Reporter()),
        ("catboost", [], CatReporter()),
    ],
)
def test_a_callback_that_reads_stop_scores_is_left_out_of_the_refit(name, kept, reader):
    def run(callbacks):
        own, passed = (
            ({"callbacks": callbacks}, {}) if name == "xgboost" else ({}, {"callbacks": callbacks})
        )
        model, rule = classifier(name, 9, 3, **own), cvk.EarlyStopping()
        return cvk.evaluate(model, X, Y, cv=2, fit_params=passed, early_stopping=rule).oof_proba

    np.testing.assert_array_equal(run([reader, *kept]), run(kept))


def test_class_weights_reach_every_stop_set():
    def rounds(y, weights, *more, **params):
        params |= {"callbacks": [lightgbm.early_stopping(3, verbose=False), *more]}
        params |= {"eval_class_weight": [weights]}
        model = classifier("lightgbm", 40)
        return cvk.evaluate(model, X, y, cv=4, fit_params=params).best_iterations

    apart = rounds(Y, {0: 1, 1: 30}, lightgbm.log_evaluation(0))
    assert apart != rounds(Y, {0: 1, 1: 1})
    assert rounds(Y, {0: 1, 1: 30}) == apart
    assert rounds(Y + 1, {1: 1, 2: 30}) == apart
    assert rounds(Y, {0: 1, 1: 30}, eval_names=["mine"]) == apart


@pytest.mark.parametrize("name", ["eval_sample_weight", "eval_init_score"])
def test_values_for_the_rows_of_an_eval_set_are_refused(name):
    with pytest.raises(ValueError, match=f"fit_params has {name}"):
        cvk.evaluate(classifier("lightgbm", 9, 3), X, Y, fit_params={name: [np.ones(9)]})


def test_xgboost_compares_the_column_names_in_the_first_round_only(monkeypatch):
    compare, calls = xgboost.Booster._assign_dmatrix_features, []
    monkeypatch.setattr(
        xgboost.Booster, "_assign_dmatrix_features", lambda *args: calls.append(compare(*args))
    )
    table, counts = pd.DataFrame(X).add_prefix("column"), []
    for rounds in (1, 20):
        calls.clear()
        model = xgboost.XGBRegressor(n_estimators=rounds, n_jobs=1, random_state=0)
        result = cvk.evaluate(model, table, Y, cv=2)
        counts.append(len(calls))
    assert counts[0] == counts[1] > 0

    train, _ = next(iter(result.plan))
    ours, own = result.models[0], clone(model).fit(table.iloc[train], Y[train])
    assert ours.get_booster().save_raw() == own.get_booster().save_raw()
    assert vars(ours.get_booster()).keys() == vars(own.get_booster()).keys()
    with pytest.raises(ValueError, match="feature_names mismatch"):
        ours.get_booster().update(xgboost.DMatrix(table.add_suffix("s"), Y), rounds)


def test_an_xgboost_callback_can_pickle_the_unfinished_model(tmp_path):
    saver = xgboost.callback.TrainingCheckPoint(tmp_path, as_pickle=True, interval=1)
    cvk.evaluate(xgboost.XGBRegressor(n_estimators=4, callbacks=[saver]), X, Y, cv=2, n_jobs=1)
    assert len(list(tmp_path.glob("*.pkl"))) >= 3
