"""Tuning against Optuna alone, a full grid and FLAML, judged on rows that no search saw.

BENCH_TABLES, BENCH_SEEDS, BENCH_ROWS and BENCH_SECONDS set the size. Each search runs once.
"""

import os
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import geometric_mean, mean

import numpy as np
import optuna
import pytest

import cvkernel as cvk
from bench.harness import FIGURES
from bench.tables import SEEDS, TABLES, booster, split

ROWS = int(os.environ.get("BENCH_ROWS", 2000))
SECONDS = float(os.environ.get("BENCH_SECONDS", 60))
STUDIES = {}


def draw(name, trial):
    params = {
        "n_estimators": trial.suggest_int("n_estimators", 30, 300),
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
        "reg_lambda": trial.suggest_float("reg_lambda", 0.01, 30, log=True),
    }
    if name == "LightGBM":
        params["num_leaves"] = trial.suggest_int("num_leaves", 4, 64, log=True)
        params["min_child_samples"] = trial.suggest_int("min_child_samples", 5, 100, log=True)
    else:
        params["max_depth"] = trial.suggest_int("max_depth", 2, 7)
    share = "colsample_bylevel" if name == "CatBoost" else "colsample_bytree"
    return params | {share: trial.suggest_float(share, 0.4, 1)}


def ours(name, candidates, data, plan, seed, **options):
    model, metric, started = booster(name, data), data.metric, time.perf_counter()
    found = cvk.search(
        model, candidates, data.X, data.y, cv=plan, scoring=metric, seed=seed, **options
    )
    return found.best_params, time.perf_counter() - started


def faster_threads(name, data):
    """Give the peer one thread or all, whichever fits this table sooner."""

    def seconds(threads):
        model = booster(name, data, n_estimators=50, **threads)
        return min(timeit.repeat(lambda: model.fit(data.X, data.y), number=1, repeat=2))

    return min([{"thread_count" if name == "CatBoost" else "n_jobs": 1}, {}], key=seconds)


def optuna_alone(name, n_trials, data, plan, seed):
    """A longer search goes on from a shorter one, which it would only repeat."""
    threads = faster_threads(name, data)

    def objective(trial):
        params, losses = draw(name, trial), []
        for fold, (train, valid) in enumerate(plan):
            model = booster(name, data, **params, **threads).fit(data.X[train], data.y[train])
            losses.append(data.loss(model, data.X[valid], data.y[valid]))
            trial.report(mean(losses), fold)
            if trial.should_prune():
                raise optuna.TrialPruned
        return mean(losses)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.MedianPruner()
    key = name, data.name, seed
    study, seconds = STUDIES.get(key) or (optuna.create_study(sampler=sampler, pruner=pruner), 0)
    started = time.perf_counter()
    study.optimize(objective, n_trials - len(study.trials))
    STUDIES[key] = study, seconds + time.perf_counter() - started
    return study.best_params, STUDIES[key][1]


def compare(work, name, sides, goal, n_folds=5):
    """Run our side and the peer's on each table and seed, and refit both winners the same way."""
    ours(name, {"n_estimators": [2, 3]}, split(TABLES[0], 200, 0), 2, 0, race=True)  # warms up
    speedups, excesses = [], []
    for table in TABLES:
        for seed in SEEDS:
            data, seconds, losses = split(table, ROWS, seed), [], []
            plan = cvk.make_folds(ROWS, n_folds, seed=seed)
            for side in sides:
                params, took = side(data, plan, seed)
                seconds.append(took)
                losses.append(data.true_loss(booster(name, data, **params).fit(data.X, data.y)))
            speedups.append(seconds[1] / seconds[0])
            excesses.append(losses[0] / losses[1] - 1)
            print(f"{table}, seed {seed}: {np.round(seconds, 2)} s, loss {excesses[-1]:+.2%}")
    speedup, excess = geometric_mean(speedups), mean(excesses)
    measured = f"{speedup:.2f}×, true loss {excess:+.2%}, over {len(speedups)} runs"
    FIGURES.append((work, measured, f"{goal:g}×, within 0.5%", speedup >= goal and excess <= 0.005))


@pytest.mark.parametrize(
    ("name", "n_trials", "goal"),
    [("LightGBM", 40, 3), ("LightGBM", 100, 3), ("XGBoost", 40, 2), ("CatBoost", 40, 2)],
)
def test_against_optuna(name, n_trials, goal):
    sides = (
        partial(ours, name, partial(draw, name), n_trials=n_trials),
        partial(optuna_alone, name, n_trials),
    )
    compare(f"{n_trials} trials of {name}, against Optuna's median pruner", name, sides, goal)


def test_a_raced_grid():
    grid = {
        "learning_rate": [0.02, 0.05, 0.1, 0.2],
        "num_leaves": [4, 8, 16, 48],
        "min_child_samples": [5, 20, 80],
    }
    sides = [partial(ours, "LightGBM", grid, race=race) for race in (True, False)]
    compare("Racing 48 LightGBM models over ten folds", "LightGBM", sides, 3.5, n_folds=10)


def our_auto(data, seed):
    options = {"scoring": data.metric, "timeout": SECONDS, "final": "refit", "seed": seed}
    found = cvk.search(booster("LightGBM", data), "auto", data.X, data.y, n_jobs=1, **options)
    return data.true_loss(found)


def flaml_auto(data, seed):
    peer = pytest.importorskip("flaml").AutoML()
    peer.fit(
        data.X,
        data.y,
        task="classification" if data.is_binary else "regression",
        metric=data.metric,
        estimator_list=["lgbm"],
        time_budget=SECONDS,
        n_jobs=1,
        seed=seed,
        verbose=0,
    )
    return data.true_loss(peer)


def test_against_flaml():
    """Both sides search at once, on a core each. A second thread slows LightGBM at this size."""
    excesses = []
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for table in TABLES:
            for seed in SEEDS:
                data = split(table, ROWS, seed)
                own, peer = (pool.submit(side, data, seed) for side in (our_auto, flaml_auto))
                excesses.append(own.result() / peer.result() - 1)
                print(f"{table}, seed {seed}: loss {excesses[-1]:+.2%}")
    work = f'"auto" for {SECONDS:g} s, against FLAML\'s LightGBM'
    measured = f"true loss {mean(excesses):+.2%}, over {len(excesses)} runs"
    FIGURES.append((work, measured, "no worse", mean(excesses) <= 0))
