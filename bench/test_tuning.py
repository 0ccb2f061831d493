"""Tuning against Optuna alone, a full grid and FLAML, judged on rows that no search saw.

BENCH_TABLES, BENCH_SEEDS and BENCH_ROWS set the size. Each search runs once, on one core, and is
timed by the CPU. With BENCH_CORES=2 it is timed by the clock instead. A peer's searches are kept in
the folder BENCH_CACHE, if that is set.
"""

import os
import time
import timeit
from functools import partial
from statistics import geometric_mean, mean, stdev

import joblib
import optuna
import pytest

import cvkernel as cvk
from bench.harness import FIGURES
from bench.tables import SEEDS, TABLES, booster, split

ROWS = int(os.environ.get("BENCH_ROWS", 1000))
CORES = int(os.environ.get("BENCH_CORES", 1))
RUNS = [(table, ROWS, seed) for seed in SEEDS for table in TABLES]
STUDIES = {}
clock = time.process_time if CORES == 1 else time.perf_counter
kept = joblib.Memory(os.environ.get("BENCH_CACHE"), verbose=0).cache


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


def threads(name, count):
    return {"thread_count" if name == "CatBoost" else "n_jobs": count}


def true_loss(name, data, params):
    """Refit each side's winner the same way."""
    return data.true_loss(booster(name, data, **params, **threads(name, 1)).fit(data.X, data.y))


def ours(name, candidates, run, n_folds=5, **options):
    """Return a search's seconds and its winner's true loss."""
    data, seed = split(*run), run[2]
    options |= {"cv": cvk.make_folds(len(data.y), n_folds, seed=seed), "scoring": data.metric}
    model, started = booster(name, data), clock()
    found = cvk.search(model, candidates, data.X, data.y, seed=seed, n_jobs=CORES, **options)
    return clock() - started, true_loss(name, data, found.best_params)


def faster_threads(name, data, cores):
    """Give the peer one thread or all, whichever fits this table sooner."""

    def seconds(option):
        model = booster(name, data, n_estimators=50, **option)
        return min(timeit.repeat(lambda: model.fit(data.X, data.y), number=1, repeat=2))

    return min((threads(name, count) for count in {1, cores}), key=seconds)


@kept
def optuna_alone(name, n_trials, run, cores=CORES):
    """A longer search goes on from a shorter one, which it would only repeat."""
    data, seed = split(*run), run[2]
    plan, option = cvk.make_folds(len(data.y), 5, seed=seed), faster_threads(name, data, cores)

    def objective(trial):
        params, losses = draw(name, trial), []
        for fold, (train, valid) in enumerate(plan):
            model = booster(name, data, **params, **option).fit(data.X[train], data.y[train])
            losses.append(data.loss(model, data.X[valid], data.y[valid]))
            trial.report(mean(losses), fold)
            if trial.should_prune():
                raise optuna.TrialPruned
        return mean(losses)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler, pruner = optuna.samplers.TPESampler(seed=seed), optuna.pruners.MedianPruner()
    new = optuna.create_study(sampler=sampler, pruner=pruner)
    study, seconds = STUDIES.get((name, run), (new, 0))
    started = clock()
    study.optimize(objective, n_trials - len(study.trials))
    STUDIES[name, run] = study, seconds + clock() - started
    return STUDIES[name, run][1], true_loss(name, data, study.best_params)


def excess_text(excesses):
    error = stdev(excesses) / len(excesses) ** 0.5
    return f"true loss {mean(excesses):+.2%} ± {error:.2%}, over {len(excesses)} runs"


def compare(name, own, peer):
    """Return our speed-up, and by how much each of our winners is worse."""
    for candidates in ("auto", partial(draw, name)):  # warms up both tasks
        for table in TABLES[:2]:
            ours(name, candidates, (table, 60, 0), n_folds=2, n_trials=2)
    speedups, excesses = [], []
    for run in RUNS:
        (our_time, our_loss), (their_time, their_loss) = own(run), peer(run)
        speedups.append(their_time / our_time)
        excesses.append(our_loss / their_loss - 1)
        print(f"{run}: {our_time:.2f} s and {their_time:.2f} s, loss {excesses[-1]:+.2%}")
    return geometric_mean(speedups), excesses


def record(work, speedup, excesses, goal):
    is_met = speedup >= goal and mean(excesses) <= 0.005
    measured = f"{speedup:.2f}×, {excess_text(excesses)}"
    FIGURES.append((work, measured, f"{goal:g}×, within 0.5%", is_met))


SEARCHES = [("LightGBM", 40), ("LightGBM", 100), ("XGBoost", 40), ("CatBoost", 40)]


@pytest.mark.parametrize(("name", "n_trials"), SEARCHES)
def test_auto_against_optuna(name, n_trials):
    """One number of trials must match the peer on average. No run stops by its own true loss."""
    for budget in (8, 16, 32, 64):
        own = partial(ours, name, "auto", n_trials=budget)
        speedup, excesses = compare(name, own, partial(optuna_alone, name, n_trials))
        record(f'{budget} trials of "auto" for {name}, against {n_trials}', speedup, excesses, 6)
        if mean(excesses) <= 0.005:
            break


@pytest.mark.parametrize(("name", "n_trials"), SEARCHES)
def test_own_space_against_optuna(name, n_trials):
    own = partial(ours, name, partial(draw, name), n_trials=n_trials)
    found = compare(name, own, partial(optuna_alone, name, n_trials))
    record(f"{n_trials} trials of {name}, against Optuna's median pruner", *found, 3.5)


def test_a_raced_grid():
    grid = {
        "learning_rate": [0.02, 0.05, 0.1, 0.2],
        "num_leaves": [4, 8, 16, 48],
        "min_child_samples": [5, 20, 80],
    }
    sides = (partial(ours, "LightGBM", grid, n_folds=10, race=race) for race in (True, False))
    record("Racing 48 LightGBM models over ten folds", *compare("LightGBM", *sides), 3.5)


def our_auto(seconds, run):
    data = split(*run)
    options = {"scoring": data.metric, "timeout": seconds, "final": "refit", "seed": run[2]}
    found = cvk.search(booster("LightGBM", data), "auto", data.X, data.y, n_jobs=1, **options)
    return seconds, data.true_loss(found)


@kept
def flaml_auto(seconds, run):
    data, peer = split(*run), pytest.importorskip("flaml").AutoML()
    peer.fit(
        data.X,
        data.y,
        task="classification" if data.is_binary else "regression",
        metric=data.metric,
        estimator_list=["lgbm"],
        time_budget=seconds,
        n_jobs=1,
        seed=run[2],
        verbose=0,
    )
    return seconds, data.true_loss(peer)


@pytest.mark.parametrize("seconds", [10, 60])
def test_against_flaml(seconds, monkeypatch):
    """Both sides have one thread, and read the CPU's time for their budget."""
    pytest.importorskip("flaml")
    for name in ("time", "monotonic"):
        monkeypatch.setattr(time, name, time.process_time)
    excesses = compare("LightGBM", partial(our_auto, seconds), partial(flaml_auto, seconds))[1]
    work = f'"auto" for {seconds} s, against FLAML\'s LightGBM'
    FIGURES.append((work, excess_text(excesses), "no worse", mean(excesses) <= 0))
