"""The user's own Optuna study."""

from dataclasses import dataclass

import optuna
import pytest
from lightgbm import LGBMRegressor
from optuna.distributions import IntDistribution
from optuna.samplers import PartialFixedSampler, RandomSampler, TPESampler
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from tests.tuning.made import FITS, NOISE, ROWS, Offset
from tests.tuning.test_sampling import SHIFT, X, Y, tune

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


@pytest.fixture(params=["memory", "sqlite"])
def study(request, tmp_path):
    storage = None if request.param == "memory" else f"sqlite:///{tmp_path}/study.db"
    return optuna.create_study(sampler=RandomSampler(0), storage=storage)


def states(study):
    return [trial.state.name for trial in study.trials]


def test_the_study_is_told_the_leaders_score_plus_the_paired_difference():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    found = tune(study=study, n_trials=8)
    assert (study.best_params, study.best_value) == (found.best_params, found.best_score)
    assert (found.table["status"] == "dropped").sum() > 4
    for trial, n_folds in zip(study.trials, found.table["folds"], strict=True):
        own = cvk.evaluate(Offset(**trial.params), ROWS, NOISE, scoring="mse").scores
        behind = max((own - found.best.scores)["mse"][:n_folds].mean(), 0)
        assert trial.value == pytest.approx(found.best_score + behind)
        assert trial.value == found.table["estimate"][trial.number]
    with pytest.raises(ValueError, match="direction='maximize'"):
        tune(study=study, scoring="r2")


def test_a_sampler_that_runs_out_ends_the_search():
    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"shift": [0.0, 1.0]}))
    found = tune(study=study)
    assert (found.best_params, len(found.table)) == ({"shift": 0.0}, 8)


@pytest.mark.parametrize("space", [SHIFT, {"shift": stats.norm(0, 2), "tag": [(1, 2), {3: 4}]}])
def test_a_resumed_studys_earlier_best_can_win(study, space):
    first = tune(space=space, study=study, n_trials=8)
    study.enqueue_trial({"shift": 2.5})
    second = tune(space=space, study=study, n_trials=1)
    assert (second.best_params, second.best_score) == (first.best_params, study.best_value)
    assert second.table["status"].tolist() == ["complete", "dropped"]
    assert len(study.trials) == 9


def test_an_earlier_best_that_the_space_cant_make_is_named(study):
    tune(study=study, n_trials=1)
    with pytest.warns(UserWarning, match="Trial 0 is the study's best, but can't win"):
        tune(space=SHIFT | {"tag": [1, 2]}, study=study, n_trials=1)


def test_a_better_trial_from_another_process_can_win(study):
    def space(trial):
        if trial.study is study and not trial.number:
            other = study.ask()
            other.suggest_float("shift", 0, 0)
            study.tell(other, 0.0)
        return {"shift": trial.suggest_float("shift", 0, 9)}

    assert tune(space=space, study=study, n_trials=2).best_params == {"shift": 0}


TAGS = [None, (1, 2), {0: 1, 1: 3}, "balanced", 1, 1.0]


@pytest.mark.parametrize("tag", TAGS[1:], ids=repr)
def test_a_queued_trial_is_tried_under_the_users_names(study, tag):
    study.enqueue_trial({"shift": 0.25, "tag": tag})
    found = tune(space={"shift": stats.expon(), "tag": TAGS}, study=study, n_trials=1)
    assert repr(found.best_params) == repr({"shift": 0.25, "tag": tag})
    assert (study.best_params["shift"], sorted(study.best_params)) == (0.25, ["shift", "tag"])


def test_a_queued_model_is_not_taken_for_another_of_its_class():
    study, space = optuna.create_study(), SHIFT | {"tag": [Ridge(1), Ridge(2)]}
    study.enqueue_trial({"tag": Ridge(2)})
    assert tune(space=space, study=study, n_trials=1).best_params["tag"].alpha == 2
    study.enqueue_trial({"tag": Ridge(3)})
    with pytest.raises(ValueError, match="alpha=3"):
        tune(space=space, study=study, n_trials=1)


def test_a_samplers_fixed_parameters_hold_in_every_trial():
    fixed = {"shift": 3, "tag": (1, 2)}
    study = optuna.create_study(sampler=PartialFixedSampler(fixed, RandomSampler(0)))
    found = tune(space={"shift": stats.poisson(9), "tag": TAGS}, study=study, n_trials=4)
    assert found.table["params"].tolist() == [fixed] * 4


def test_the_study_holds_the_values_that_were_drawn_by_quantile(study):
    found = tune(space={"shift": stats.norm(), "tag": stats.poisson(9)}, study=study, n_trials=3)
    for trial, params in zip(study.trials, found.table["params"], strict=True):
        assert repr({name: trial.params[name] for name in params}) == repr(params)


def test_the_study_gets_no_trial_with_fewer_trees():
    study = optuna.create_study()
    study.enqueue_trial({"n_estimators": 40})
    model, space = LGBMRegressor(learning_rate=0.9), {"n_estimators": IntDistribution(1, 40)}
    found = cvk.search(model, space, X, Y, n_trials=1, study=study, scoring="mse", cv=2)
    assert [found.best_params] == [trial.params for trial in study.trials] == [{"n_estimators": 40}]


def at_least(low):
    if not hasattr(optuna.Trial, "set_constraint"):
        pytest.skip("In this Optuna, only a sampler has constraints.")

    def space(trial):
        shift = trial.suggest_int("shift", 0, 5)
        trial.set_constraint("low", low - shift)
        return {"shift": shift}

    return space


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("options", [{}, {"race": False}, {"keep_models": False}], ids=str)
@pytest.mark.parametrize("by", ["trial", "sampler"])
def test_the_winner_meets_the_constraints(by, options):
    if by == "trial":
        space, sampler = at_least(2), TPESampler(seed=0)
    else:
        space = {"shift": IntDistribution(0, 5)}
        sampler = TPESampler(seed=0, constraints_func=lambda trial: [2 - trial.params["shift"]])
    study = optuna.create_study(sampler=sampler)
    for shift in (0, 4, 1, 2, 3):
        study.enqueue_trial({"shift": shift})
    found = tune(space=space, study=study, n_trials=12, **options)
    assert found.best_params == study.best_params == {"shift": 2}
    assert found.best_score == study.best_value
    assert (found.table["status"] == "infeasible").equals(found.table["param_shift"] < 2)
    members = [int(name.split()[1]) for name in found.blend().weights.index]
    assert found.table["param_shift"][members].min() == 2
    assert tune(space=space, study=study, n_trials=1).best_params == {"shift": 2}


def test_constraints_hold_without_a_study_and_may_leave_no_winner():
    assert tune(space=at_least(3)).best_params == {"shift": 3}
    with pytest.raises(cvk.FitError, match="Every trial was infeasible"):
        tune(space=at_least(9), n_trials=4)


def test_no_trial_is_left_running_when_the_sampler_raises():
    class Brittle(RandomSampler):
        def after_trial(self, *args):
            raise ArithmeticError

    study = optuna.create_study(sampler=Brittle(0))
    with pytest.raises(ArithmeticError):
        tune(study=study)
    assert states(study) == ["COMPLETE"] * 8


def test_no_trial_is_left_running_when_a_queued_choice_is_unknown(study):
    study.enqueue_trial({"tag": 1})
    study.enqueue_trial({"tag": (7, 8)})
    with pytest.raises(ValueError, match=r"7, 8"):
        tune(space=SHIFT | {"tag": TAGS}, study=study)
    assert states(study) == ["FAIL"] * 2


def prune(env):
    raise optuna.TrialPruned("too poor")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_pruning_by_a_callback_reaches_the_users_objective(n_jobs):
    def objective(trial):
        options = {"fit_params": {"callbacks": [prune]}, "n_jobs": n_jobs}
        return cvk.evaluate(LGBMRegressor(), X, Y, **options).pooled["r2"]

    study = optuna.create_study()
    study.optimize(objective, n_trials=2)
    assert states(study) == ["PRUNED"] * 2


@dataclass
class Pruning(Offset):
    def fit(self, fold):
        return prune(None) if self.shift > 0 else super().fit(fold)


@pytest.mark.filterwarnings("error::UserWarning")
def test_pruning_in_a_searchs_fit_is_no_failure(study):
    table = tune(Pruning(), study=study, n_trials=8).table
    is_pruned = (table["param_shift"] > 0).tolist()
    assert (table["status"] == "pruned").tolist() == is_pruned
    assert states(study) == ["PRUNED" if pruned else "COMPLETE" for pruned in is_pruned]


class StudySearchCV(RegressorMixin, BaseEstimator):
    """Adds a trial to its study, as OptunaSearchCV does."""

    refit, scoring = True, None

    def __init__(self, study=None):
        self.study = study

    def fit(self, X, y):
        FITS.append(self.study.optimize(lambda trial: 0.0, n_trials=1))
        self.n_trials_, self.best_ = len(self.study.trials), Ridge().fit(X, y)
        self.best_params_, self.cv_results_, self.n_splits_ = {}, {"mean_test_score": [0.0]}, 3
        return self

    def predict(self, X):
        return self.best_.predict(X)


def test_a_study_that_folds_would_share_is_refused_in_any_search(tmp_path):
    stored, used = optuna.create_study(storage=f"sqlite:///{tmp_path}/s.db"), optuna.create_study()
    used.optimize(lambda trial: 0.0, n_trials=1)
    for search in map(StudySearchCV, (stored, used)):
        for model in (search, make_pipeline(StandardScaler(), search)):
            with pytest.raises(ValueError, match=r"study of StudySearch.*all folds would share"):
                cvk.evaluate(model, X, Y)
    assert not FITS
    apart = cvk.evaluate(StudySearchCV(optuna.create_study()), X, Y, cv=3, n_jobs=1)
    assert [model.n_trials_ for model in apart.models] == [1, 1, 1]
    assert apart.info["tuning"]["candidates"] == 1
