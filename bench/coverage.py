"""Measure how often the 95% intervals cover the truth, and how often `compare` cries wolf.

    python -m bench.coverage [--rows 100 1000] [--tasks regression] [--plans time] [--draws 1000]
    python -m bench.coverage --real [--rows 200 1000] [--draws 150]

In the simulation, features are Gaussian and the models linear, so a fitted model's score on the
whole population has a closed form. The default interval is held against the *learner's* score: that
population score, averaged over the fold models of all simulated data sets. The influence and
bootstrap intervals are held against the *models'* score: the average over the fold models of that
one data set.

With `--real`, a real table is the population, and the learners are a tree, neighbours and boosting.
Data sets are drawn from it with replacement, and so are the rows that measure the learner's score.
"""

import argparse
from collections import defaultdict
from contextlib import suppress
from itertools import product

import numpy as np
from scipy import signal, special
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import cvkernel as cvk
from bench import tables
from cvkernel.stats.intervals import NoIntervalError

TASKS = {"even classes": 0.5, "10% class": 0.1, "regression": None}
PLANS = ("5 folds", "groups", "repeats", "groups, repeats", "time", "10 folds")
METRICS = {True: ("accuracy", "f1", "roc_auc", "log_loss"), False: ("mae", "rmse", "r2")}
WIDTH = 4
"""Features per model. Two models each get their own, equally good, so that neither is better."""
SIGNAL = 0.7
SHARED = 0.3
"""The share of the noise that the rows of a group, or rows close in time, have in common."""
NODES, MASSES = np.polynomial.hermite_e.hermegauss(40)
LEARNERS = ("tree", "neighbours", "boosting")
FRESH_ROWS = 2000
"""The rows that score one fold model of each real data set. Their noise averages out over draws."""


def simulate(rng, n_rows, share, plan):
    """Return features, targets and groups. A group has 5 rows, or 20 in the larger data sets."""
    groups = np.arange(n_rows) // (5 if n_rows <= 100 else 20) if "groups" in plan else None

    def noise(width):
        own = rng.standard_normal((n_rows, width))
        if groups is not None:
            common = rng.standard_normal((groups[-1] + 1, width))[groups]
        elif plan == "time":
            steps = rng.standard_normal((n_rows + 50, width))
            common = signal.lfilter([0.6], [1, -0.8], steps, axis=0)[50:]
        else:
            return own
        return np.sqrt(SHARED) * common + np.sqrt(1 - SHARED) * own

    X, luck = noise(2 * WIDTH), noise(1)[:, 0]
    if share is None:
        return X, SIGNAL * X.sum(axis=1) + luck, groups
    y = (luck < special.ndtri(share)).astype(int)
    return X + SIGNAL * y[:, None], y, groups


def make_plan(rng, y, groups, share, plan):
    if plan == "time":
        return cvk.make_time_folds(np.arange(len(y)))
    return cvk.make_folds(
        len(y),
        10 if plan in ("repeats", "10 folds") else 5,
        stratify=None if share is None else y,
        groups=groups,
        repeats=5 if "repeats" in plan else 1,
        seed=int(rng.integers(2**31)),
    )


def fit(X, y, share):
    """Return the slopes and intercept of least squares, or of a linear discriminant's log odds."""
    if share is None:
        design = np.column_stack([X, np.ones(len(X))])
        solution = np.linalg.solve(design.T @ design, design.T @ y)
        return solution[:-1], solution[-1]
    counts = np.array([len(y) - y.sum(), y.sum()]) + 0.5
    low, high = (1 - y) @ X / counts[0], y @ X / counts[1]
    return high - low, (low @ low - high @ high) / 2 + np.log(counts[1] / counts[0])


def population_scores(slopes, intercept, share):
    """Score a model on infinitely many new rows, by each of `METRICS`."""
    if share is None:
        spread = np.sqrt(np.square(slopes - SIGNAL).sum() + WIDTH * SIGNAL**2 + 1)
        z, mse = intercept / spread, spread**2 + intercept**2
        mae = spread * (np.sqrt(2 / np.pi) * np.exp(-z * z / 2) + z * special.erf(z / np.sqrt(2)))
        return mae, np.sqrt(mse), 1 - mse / (2 * WIDTH * SIGNAL**2 + 1)
    spread, shares = np.linalg.norm(slopes), np.array([1 - share, share])
    margins = np.array([-intercept, intercept + SIGNAL * slopes.sum()])
    right = shares * special.ndtr(margins / spread)
    losses = np.logaddexp(0, spread * NODES - margins[:, None]) @ MASSES / MASSES.sum()
    auc = special.ndtr(margins.sum() / spread / np.sqrt(2))
    return right.sum(), 2 * right[1] / (2 * right[1] + 1 - right.sum()), auc, shares @ losses


def cross_validate(X, y, plan, share):
    """Return two equally good models' results, and the first one's true scores."""
    sides = np.ascontiguousarray(X[:, :WIDTH]), np.ascontiguousarray(X[:, WIDTH:])
    predictions, truths = np.full((2, plan.n_repeats, len(y)), np.nan), []
    for fold, (train, valid) in enumerate(plan):
        for side, features in enumerate(sides):
            slopes, intercept = fit(features.take(train, axis=0), y[train], share)
            line = predictions[side, fold * plan.n_repeats // len(plan)]
            line[valid] = features.take(valid, axis=0) @ slopes + intercept
            if side == 0:
                truths.append(population_scores(slopes, intercept, share))
    if share is not None:
        predictions = special.expit(predictions)
    results = [
        cvk.from_predictions(
            y, list(side) if len(side) > 1 else side[0], plan, scoring=METRICS[share is not None]
        )
        for side in predictions
    ]
    return results, np.mean(truths, axis=0)


def measure(task, n_rows, plan_name, draws):
    """Return each metric's coverage and false alarms, and the other methods' coverage."""
    share = TASKS[task]
    rng = np.random.default_rng([n_rows, list(TASKS).index(task), PLANS.index(plan_name)])
    metrics = METRICS[share is not None]
    other_metric = "mae" if share is None else "roc_auc"
    ends, alarms, others, truths = defaultdict(list), defaultdict(list), defaultdict(list), []
    while len(truths) < draws:
        X, y, groups = simulate(rng, n_rows, share, plan_name)
        if share is not None and y.sum() < 2:
            continue
        plan = make_plan(rng, y, groups, share, plan_name)
        (result, rival), truth = cross_validate(X, y, plan, share)
        truths.append(truth)
        for metric in metrics:
            with suppress(NoIntervalError):
                ends[metric].append(result.interval(metric)[1:3])
            with suppress(NoIntervalError):
                p_value = cvk.compare({"a": result, "b": rival}, metric)["p_value"].iloc[0]
                alarms[metric].append(p_value < 0.05)
        methods = ["influence"] + ["bootstrap"] * (len(truths) <= draws // 4)
        for method in methods if plan_name in PLANS[:2] else []:
            with suppress(NoIntervalError):
                found = result.interval(other_metric, method=method)
                others[method].append(found.low <= truth[metrics.index(other_metric)] <= found.high)
    covered = {
        metric: [low <= truth <= high for low, high in ends[metric]]
        for metric, truth in zip(metrics, np.mean(truths, axis=0), strict=True)
    }
    return covered, alarms, others


def learner(name, data):
    """Make one of `LEARNERS` for a table's task."""
    if name == "boosting":
        return tables.booster("LightGBM", data, n_estimators=40, num_leaves=15, learning_rate=0.15)
    if name == "tree":
        kind = DecisionTreeClassifier if data.is_binary else DecisionTreeRegressor
        return kind(min_samples_leaf=5)
    kind = KNeighborsClassifier if data.is_binary else KNeighborsRegressor
    return make_pipeline(SimpleImputer(), StandardScaler(), kind(15))


def measure_real(table, name, n_rows, draws):
    """Tell for each metric whether each default interval covers the learner's score."""
    data = tables.split(table, 10**9, 0)  # all its rows
    rng = np.random.default_rng([n_rows, tables.TABLES.index(table), LEARNERS.index(name)])
    metrics, ends, truths = METRICS[data.is_binary], defaultdict(list), []
    options = {"scoring": metrics, "n_jobs": 1, "progress": False}
    for seed in range(draws):
        rows, fresh = (rng.integers(len(data.y), size=size) for size in (n_rows, FRESH_ROWS))
        result = cvk.evaluate(learner(name, data), data.X[rows], data.y[rows], seed=seed, **options)
        for metric in metrics:
            with suppress(NoIntervalError):
                ends[metric].append(result.interval(metric)[1:3])
        model = result.models[seed % len(result.plan)]
        guesses = (model.predict_proba if data.is_binary else model.predict)(data.X[fresh])
        plan = cvk.make_folds(FRESH_ROWS, 2, shuffle=False)
        truths.append(cvk.from_predictions(data.y[fresh], guesses, plan, scoring=metrics).pooled)
    return {
        metric: [low <= truth <= high for low, high in ends[metric]]
        for metric, truth in zip(metrics, np.mean(truths, axis=0), strict=True)
    }


def percent(hits):
    return f"{100 * np.mean(hits):.1f}" if len(hits) else "–"


def print_real(sizes, draws):
    """Print a line per learner and size: each metric's coverage over the tables of its task."""
    metrics = METRICS[True] + METRICS[False]
    print(f"| Learner | Rows | {' | '.join(metrics)} | Lowest on one table | Shown |")
    print(f"|---|{'--:|' * (len(metrics) + 1)}---|--:|")
    for name, n_rows in product(LEARNERS, sizes):
        found = {
            (table, metric): hits
            for table in tables.TABLES
            for metric, hits in measure_real(table, name, n_rows, draws).items()
        }
        pooled = [[hit for key in found if key[1] == m for hit in found[key]] for m in metrics]
        lowest = min(found, key=lambda key: np.mean(found[key]))
        cells = [
            name,
            f"{n_rows:,}",
            *map(percent, pooled),
            f"{percent(found[lowest])} ({', '.join(lowest)})",
            f"{100 * min(map(len, found.values())) / draws:.0f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_simulated(tasks, sizes, plans, draws):
    """Print a line per setting. Metrics come in the order of `METRICS`."""
    print("| Task | Rows | Plan | Default covers | Shown | False alarms | Influence | Bootstrap |")
    print("|---|--:|---|---|--:|---|--:|--:|")
    for task, n_rows, plan in product(tasks, sizes, plans):
        covered, alarms, others = measure(task, n_rows, plan, draws)
        shown = min(map(len, covered.values())) / draws
        cells = [
            task,
            f"{n_rows:,}",
            plan,
            " / ".join(map(percent, covered.values())),
            f"{100 * shown:.0f}",
            " / ".join(percent(alarms[metric]) for metric in covered),
            percent(others["influence"]),
            percent(others["bootstrap"]),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--real", action="store_true", help="use real tables, with 5 folds")
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--rows", nargs="+", type=int)
    parser.add_argument("--plans", nargs="+", choices=PLANS, default=PLANS)
    parser.add_argument("--draws", type=int, help="data sets per setting")
    options = parser.parse_args()
    if options.real:
        print_real(options.rows or [200, 1000], options.draws or 150)
    else:
        sizes = options.rows or [100, 1000, 10_000]
        print_simulated(options.tasks, sizes, options.plans, options.draws or 1000)


if __name__ == "__main__":
    main()
