"""A failure, a missing score or the timeout costs no more of a search than it must."""

import time
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from scipy import stats

import cvkernel as cvk
from cvkernel.tuning import stages
from tests.tuning.made import FITS, NOISE, ROWS, Offset

PLAN = cvk.FoldPlan.from_ids(ROWS % 5)


def search(model, shifts, y=NOISE, **options):
    options = {"cv": PLAN, "scoring": "mse", "n_jobs": 1} | options
    return cvk.search(model, {"shift": shifts}, ROWS, y, **options)


@dataclass
class Listed:
    """Is off by `shift[k]` in fold k of `PLAN`, and fails there if that is None."""

    shift: tuple = ()
    task = "regression"

    def fit(self, fold):
        [scored] = set(range(5)) - set(fold.X % 5)
        return float(self.shift[scored])

    def predict(self, fitted, X):
        return NOISE[X] + fitted


def test_those_that_lost_only_to_a_failed_candidate_return():
    def space(trial):
        shifts = [(5,) * 5] * 8 + [(0, None, 0, 0, 0), (1,) * 5, (2,) * 5, (9,) * 5]
        return {"shift": shifts[trial.number % 12]}

    with pytest.warns(UserWarning, match="1 candidates failed"):
        found = cvk.search(Listed(), space, ROWS, NOISE, cv=PLAN, n_trials=12, n_jobs=1)
    assert found.best_params == {"shift": (1,) * 5}
    assert found.table["status"][8:].tolist() == ["failed", "complete", "dropped", "dropped"]


def test_a_grid_is_raced_again_without_its_failed_leader(capsys):
    shifts = [(0, 0, None, 0, 0), (1, 9, 9, 9, 9), (1, 1, 1, 1, 1), (3,) * 5]
    with pytest.warns(UserWarning, match="1 candidates failed"):
        found = search(Listed(), shifts, race=True, progress=True)
    assert found.table["status"].tolist() == ["failed", "dropped", "complete", "dropped"]
    assert "20/20" in capsys.readouterr().err.strip().split("\r")[-1]


def strict_error(y, predicted):
    if (predicted - y).max() > 3:
        raise ValueError("out of range")
    return np.abs(predicted - y).mean()


STRICT = cvk.Metric(strict_error, "value", greater_is_better=False)


@pytest.mark.filterwarnings("ignore:A metric is NaN")
@pytest.mark.parametrize("race", [False, True])
@pytest.mark.parametrize("refused", [(4,) * 5, (0, 0, 4, 0, 0), (4, 0, 0, 0, 0)])
def test_predictions_that_a_metric_refuses_cost_one_candidate(race, refused):
    with pytest.warns(UserWarning, match="1 candidates failed.*out of range"):
        found = search(Listed(), [refused, (1,) * 5], scoring=STRICT, race=race)
    assert found.table["status"].tolist() == ["failed", "complete"]


@pytest.mark.filterwarnings("ignore:A metric is NaN")
def test_a_race_goes_past_a_fold_that_the_metric_refuses():
    def error(y, predicted):
        if set(y) <= set(NOISE[ROWS % 5 == 0]):
            raise ValueError("these rows have no score")
        return np.abs(predicted - y).mean()

    metric = cvk.Metric(error, "value", greater_is_better=False)
    found = search(Listed(), [(2,) * 5, (1,) * 5], scoring=metric, race=True)
    assert (found.best_score, found.table["folds"].tolist()) == (pytest.approx(1), [2, 5])


@pytest.mark.parametrize("race", [False, True])
def test_a_candidate_cannot_win_by_having_no_score_in_the_hard_folds(race):
    def error(y, predicted):
        return np.nan if (predicted - y).min() > 8 else np.abs(predicted - y).mean()

    metric = cvk.Metric(error, "value", greater_is_better=False)
    found = search(Listed(), [(9, 9, 9, 9, 0), (1,) * 5], scoring=metric, race=race)
    assert found.table["rank"].tolist() == [2, 1]
    assert found.table["estimate"].idxmin() == 1


def test_any_error_in_making_a_candidate_costs_only_that_one():
    class Fussy(Offset):
        def with_params(self, params):
            if FITS and params["shift"] > 0:
                raise KeyError("no such kind")
            return Offset(**params)

    with pytest.warns(UserWarning, match="no such kind"):
        table = search(Fussy(), stats.uniform(-1, 2), n_trials=16).table
    assert (table["status"] == "failed").equals((table["param_shift"] > 0) & (table.index >= 8))


class Together(Offset):
    """Has a shortcut, so that all candidates run one fold before any runs the next."""

    def shortcuts(self, adapters, folds):
        def run(adapters, folds):
            for fold in folds.numbers:
                for member, adapter in enumerate(adapters):
                    yield cvk.Answer(member, fold, adapter.fit(folds.training(fold)))

        return [cvk.Shortcut("together", tuple(range(len(adapters))), run)]


@pytest.fixture
def time_is_up(monkeypatch):
    """Make each fit take an hour by the search's clock, and give the timeout for so many fits."""
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600 * len(FITS))
    monkeypatch.setattr(stages, "time", clock)
    return lambda fits: 3600 * (fits - 0.5)


@pytest.mark.parametrize("cv", [PLAN, cvk.make_time_folds(ROWS, 5)], ids=["shuffled", "time"])
def test_a_timeout_keeps_the_folds_that_were_run(time_is_up, cv):
    found = search(Together(), [4, 0, 2], timeout=time_is_up(10), cv=cv)
    assert found.best_params == {"shift": 0}
    assert found.table["folds"].tolist() == [4, 5, 3]
    assert len(FITS) == 12 + cv.is_forward  # which ends in a refit
    # The first three folds chose the winner, so only the others can score it.
    rest = np.concatenate([valid for _, valid in list(cv)[3:]])
    fair = np.mean((np.asarray(found.best.oof)[rest] - NOISE[rest]) ** 2)
    assert found.corrected_score == pytest.approx(max(fair, found.best_score))


def test_a_timeout_does_not_favour_the_survivor_whose_fit_came_first(time_is_up):
    y = NOISE - NOISE[ROWS % 5 > 0].mean()
    y[ROWS % 5 == 0] -= y[ROWS % 5 == 0].mean()
    found = search(Offset(), [0.01, 0], y, timeout=time_is_up(3), race=True)
    assert found.table["folds"].tolist() == [2, 5]


def test_the_study_agrees_with_a_search_that_ends_in_its_first_cohort(time_is_up):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    found = search(Offset(), stats.uniform(-1, 2), timeout=time_is_up(8), study=study)
    assert (study.best_params, study.best_value) == (found.best_params, found.best_score)


def test_an_interrupted_first_cohort_gives_the_study_no_best_trial():
    study = optuna.create_study()
    with pytest.raises(KeyboardInterrupt):
        search(Offset(interrupts_at=6), stats.uniform(-1, 2), n_trials=8, study=study)
    assert {trial.value for trial in study.trials} == {None}
