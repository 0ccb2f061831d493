"""Measure the tests and intervals on folds that are small or uneven.

    python -m bench.small_folds [--draws 400]

The first table is for two ridge classifiers that differ only in shrinkage, on labels that are pure
noise. Both have a true AUC of 0.5, so any difference that `compare` finds is a false alarm. The
second has the simulation of `bench.coverage`, on plans where the pooled score leads.
"""

import argparse
from contextlib import suppress

import numpy as np

import cvkernel as cvk
from bench.coverage import METRICS, TASKS, cross_validate, percent, simulate
from cvkernel.stats.intervals import NoIntervalError

N_ROWS, N_POSITIVE, N_FEATURES = 100, 35, 7
PENALTIES = (4, 400)
"""About those of a logistic regression with C = 1 and C = 0.01."""
CENTRES = np.repeat(np.arange(6), [45, 25, 15, 8, 4, 3])
PLANS = {
    "5 folds": lambda y, seed: cvk.make_folds(len(y), 5, stratify=y, seed=seed),
    "10 folds": lambda y, seed: cvk.make_folds(len(y), 10, stratify=y, seed=seed),
    "35 folds": lambda y, seed: cvk.make_folds(len(y), 35, stratify=y, seed=seed),
    "20 folds, not stratified": lambda y, seed: cvk.make_folds(len(y), 20, seed=seed),
    "6 uneven groups": lambda y, seed: cvk.LeaveOneGroupOut().plan(y, y, CENTRES),
    "leave-one-out": lambda y, seed: cvk.LeaveOneOut().plan(y),
}


def ridge_run(X, y, plan, penalty):
    scores = np.empty(len(y))
    for train, valid in plan:
        centred = X[train] - (centre := X[train].mean(axis=0))
        gram = centred.T @ centred + penalty * np.eye(N_FEATURES)
        scores[valid] = (X[valid] - centre) @ np.linalg.solve(gram, centred.T @ y[train])
        scores[valid] += y[train].mean()
    return cvk.from_predictions(y, 10 * scores, plan, scoring="roc_auc")


def shrinkage(make_plan, draws):
    """Return the shrunk model's AUC, pooled and within folds, and each method's false alarms."""
    rng, pooled, within = np.random.default_rng(0), [], []
    alarms = {"corrected_t": [], "bootstrap": []}
    for seed in range(draws):
        X = rng.standard_normal((N_ROWS, N_FEATURES)) + rng.standard_normal((N_ROWS, 1))
        y = rng.permutation(np.arange(N_ROWS) < N_POSITIVE).astype(int)
        runs = {penalty: ridge_run(X, y, make_plan(y, seed), penalty) for penalty in PENALTIES}
        pooled.append(runs[PENALTIES[1]].pooled.item())
        for method, found in alarms.items():
            with suppress(NoIntervalError):
                found.append(cvk.compare(runs, method=method)["p_value"].item() < 0.05)
        with suppress(NoIntervalError):
            within.append(runs[PENALTIES[1]].interval().estimate)
    aucs = [f"{np.mean(found):.2f}" if found else "–" for found in (pooled, within)]
    return [*aucs, *map(percent, alarms.values())]


def coverage(make_plan, share, metric, draws):
    """Return how often the interval covers the learner's score, and the false alarms."""
    rng, ends, truths, alarms = np.random.default_rng(0), [], [], []
    for seed in range(draws):
        X, y, _ = simulate(rng, N_ROWS, share, "")
        (result, rival), truth = cross_validate(X, y, make_plan(y, seed), share)
        truths.append(truth[METRICS[share is not None].index(metric)])
        with suppress(NoIntervalError):
            ends.append(result.interval(metric)[1:3])
        with suppress(NoIntervalError):
            alarms.append(cvk.compare({"a": result, "b": rival}, metric)["p_value"].item() < 0.05)
    return [percent([low <= np.mean(truths) <= high for low, high in ends]), percent(alarms)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=400, help="data sets per setting")
    draws = parser.parse_args().draws
    print("| Plan | Pooled AUC | Within folds | False alarms | By the bootstrap |")
    print("|---|--:|--:|--:|--:|")
    for name, make_plan in PLANS.items():
        print(f"| {' | '.join([name, *shrinkage(make_plan, draws)])} |", flush=True)
    print("\n| Plan | Task | Metric | Covers | False alarms |\n|---|---|---|--:|--:|")
    settings = [("regression", "rmse"), ("regression", "r2"), *((t, "f1") for t in [*TASKS][:2])]
    for name in ("leave-one-out", "6 uneven groups"):
        for task, metric in settings:
            cells = coverage(PLANS[name], TASKS[task], metric, draws)
            print(f"| {' | '.join([name, task, metric, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
