"""Which rows the partner rule fits and stops on. The boosters' tests cover real models."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cvkernel as cvk

ROWS = np.arange(120)
X, Y = ROWS[:, None], ROWS * 0.5


class Stopper:
    """Stops after as many rounds as its first stop row's number, and logs its fits."""

    stops_early = thread_safe = True

    def __init__(self):
        self.log = []

    def __deepcopy__(self, memo):
        return self

    def fit(self, fold):
        return {"fitted": set(fold.X.ravel()), "stop": set(fold.stop.X.ravel())}

    def fit_each_stop(self, fold):
        self.log.append(len(fold.stop.sizes))
        parts = np.split(fold.stop.X.ravel(), np.cumsum(fold.stop.sizes)[:-1])
        return [{"fitted": set(fold.X.ravel()), "stop": set(part)} for part in parts]

    def best_iteration(self, fitted):
        return int(min(fitted["stop"]))

    def refit(self, fold, stopped):
        return stopped | {"refitted": set(fold.X.ravel()), "classes": fold.classes}

    def predict(self, fitted, X):
        return np.zeros(len(X)) if fitted["classes"] is None else np.full((len(X), 2), 0.5)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("repeats", [1, 2])
def test_five_folds_take_three_fits(n_jobs, repeats):
    plan, adapter = cvk.make_folds(120, 5, repeats=repeats), Stopper()
    result = cvk.evaluate(adapter, X, Y, cv=plan, n_jobs=n_jobs, final="refit")
    assert sorted(adapter.log) == [1] * repeats + [2] * 2 * repeats
    for fold, model in enumerate(result.models):
        train, partner = plan[fold][0], plan[fold // 5 * 5 + [1, 0, 3, 2, 0][fold % 5]][1]
        assert model["stop"] == set(partner)
        assert (model["fitted"], model["refitted"]) == (set(train) - set(partner), set(train))
    assert result.final_model["refitted"] == set(ROWS)
    assert min(result.final_model["stop"]) == sorted(result.best_iterations)[len(plan) // 2]


def test_an_executor_gives_the_same_fits():
    with ThreadPoolExecutor(2) as pool:
        assert (
            cvk.evaluate(Stopper(), X, Y, executor=pool).models
            == cvk.evaluate(Stopper(), X, Y).models
        )


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {"cv": 3}),
        (Y, {"cv": 30}),
        (Y, {"early_stopping": cvk.EarlyStopping()}),
        (Y, {"cv": cvk.make_time_folds(ROWS, 4)}),
        (ROWS % 2, {"cv": cvk.FoldPlan.from_ids(ROWS % 6)}),  # each fold has one class
    ],
)
def test_everything_else_keeps_the_holdout(y, options):
    adapter = Stopper()
    for model in cvk.evaluate(adapter, X, y, **options).models:
        assert model["refitted"] == model["fitted"] | model["stop"]
    assert adapter.log == []
