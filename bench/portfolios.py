"""Rebuild the portfolios that "auto" starts from: `python -m bench.portfolios`.

Each model is fitted with many settings on tables that no benchmark uses. The portfolio then grows
greedily, by the setting that most lowers the best loss so far, for its time. Delete the curves in
build/portfolios after a change to the ranges or the tables.
"""

import json
import time
import warnings
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import qmc
from sklearn import ensemble
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier, XGBRegressor

from bench.tables import PORTFOLIO_TABLES, split
from cvkernel.tuning.sampling.auto import PORTFOLIOS, RANGES, ROUNDS, Range

CURVES = Path("build/portfolios")
ROWS = (700, 1400, 2800)
MOST_COLUMNS, HELD_OUT = 20, 3000
STOPS = (50, 100, 200, 400)
SLOWEST_RATE = 0.02
"""A slower rate needs more rounds than the last stop."""
SIZE = 8
CAP = 0.05
"""An excess loss counts less and less beyond this share."""
PRICE = 0.001
"""The share of the loss that a trial must save, if it takes as long as the average one."""
MODELS = {
    "LGBMModel": (64, LGBMRegressor, LGBMClassifier, {"verbose": -1, "n_jobs": 1}),
    "XGBModel": (32, XGBRegressor, XGBClassifier, {"n_jobs": 1}),
    "CatBoost": (
        16,
        CatBoostRegressor,
        CatBoostClassifier,
        {"verbose": 0, "allow_writing_files": False, "thread_count": 1},
    ),
    "ForestClassifier": (
        16,
        ensemble.RandomForestRegressor,
        ensemble.RandomForestClassifier,
        {"n_estimators": 30},
    ),
}
"""The number of settings to try, the classes, and what all settings have in common."""
RELATIVES = {
    "ForestRegressor": ("ForestClassifier", {}),
    "BaseHistGradientBoosting": (
        "LGBMModel",
        {
            "max_iter": "n_estimators",
            "max_leaf_nodes": "num_leaves",
            "min_samples_leaf": "min_child_samples",
            "max_features": "colsample_bytree",
            "l2_regularization": "reg_lambda",
        },
    ),
    "BaseGradientBoosting": ("XGBModel", {"min_samples_leaf": "min_child_weight"}),
}
"""Models that are chosen for by another's curves, with its names for their hyperparameters."""


def settings(name):
    """Spread settings evenly over the ranges, but for the number of trees."""
    ranges = {key: values for key, values in RANGES[name].items() if key not in ROUNDS}
    if "learning_rate" in ranges:
        ranges["learning_rate"] = ranges["learning_rate"]._replace(low=SLOWEST_RATE)
    points = qmc.Sobol(len(ranges), seed=0).random(MODELS[name][0])
    return [dict(zip(ranges, map(_value, ranges.values(), at), strict=True)) for at in points]


def _value(values, share):
    if not isinstance(values, Range):
        return values[int(share * len(values))]
    low, high, log = values
    if isinstance(low, int) and not log:
        return low + int(share * (high + 1 - low))
    value = low * (high / low) ** share if log else low + share * (high - low)
    return round(value) if isinstance(low, int) else float(f"{value:.2g}")


def _staged(model, X, is_binary):
    """Yield the predictions at each stop. A forest has just one."""
    predict = model.predict_proba if is_binary else model.predict
    library = type(model).__module__.partition(".")[0]
    if library == "lightgbm":
        yield from (predict(X, num_iteration=stop) for stop in STOPS)
    elif library == "xgboost":
        yield from (predict(X, iteration_range=(0, stop)) for stop in STOPS)
    elif library == "catboost":
        yield from (predict(X, ntree_end=stop, thread_count=1) for stop in STOPS)
    else:
        yield predict(X)


def _measure(name, table):
    """Return each setting's seconds, and its loss at each stop on two halves of the new rows."""
    data = split(table, ROWS[PORTFOLIO_TABLES.index(table) % len(ROWS)], 0)
    X, X_new = (np.nan_to_num(X[:, :MOST_COLUMNS], nan=-1) for X in (data.X, data.X_new[:HELD_OUT]))
    y_new, (_, *classes, common) = data.y_new[:HELD_OUT], MODELS[name]
    rounds = {key: STOPS[-1] for key in ROUNDS if key in RANGES[name]}
    seconds, losses = [], []
    for params in settings(name):
        model = classes[data.is_binary](**common, **rounds, **params, random_state=0)
        started = time.process_time()
        model.fit(X, data.y)
        seconds.append(time.process_time() - started)
        by_row = [
            -np.log(at[np.arange(len(y_new)), y_new].clip(1e-3))
            if data.is_binary
            else (at - y_new) ** 2
            for at in _staged(model, X_new, data.is_binary)
        ]
        losses.append([[float(loss[::2].mean()), float(loss[1::2].mean())] for loss in by_row])
    return {"seconds": seconds, "losses": losses}


def curves(name):
    """Return the seconds and the losses by table. What was measured before is read from disk."""
    CURVES.mkdir(parents=True, exist_ok=True)
    tables = []
    for table in PORTFOLIO_TABLES:
        if not (path := CURVES / f"{name} {table}.json").exists():
            path.write_text(json.dumps(_measure(name, table)))
            print(f"{name}, {table}: {time.process_time():.0f} s so far", flush=True)
        tables.append(json.loads(path.read_text()))
    return (np.array([table[key] for table in tables]) for key in ("seconds", "losses"))


def _trials(name):
    """List each setting at each stop, with its number, its cost, and the losses it answers."""
    source, names = RELATIVES.get(name, (name, {}))
    seconds, losses = curves(source)
    losses = np.log(losses / losses.mean(axis=3).min(axis=(1, 2))[:, None, None, None])
    trials = []
    for place, drawn in enumerate(settings(source)):
        if drawn.get("extra_trees") and "extra_trees" not in RANGES[name]:
            continue
        for at, stop in enumerate(STOPS[: losses.shape[2]]):
            own = drawn | dict.fromkeys(ROUNDS, stop)
            params = {
                key: _within(own[names.get(key, key)], to) for key, to in RANGES[name].items()
            }
            cost = (seconds[:, place] / seconds.mean(axis=1)).mean() * stop / np.mean(STOPS)
            # A search also tries half and a quarter of a trial's trees.
            trials.append(
                (params, place, cost, losses[:, place, np.arange(at - 2, at + 1).clip(0)])
            )
    params, places, costs, losses = zip(*trials, strict=True)
    return params, np.array(places), np.array(costs) / np.mean(costs), np.stack(losses, axis=1)


def _within(value, allowed):
    if not isinstance(allowed, Range):
        return value
    value = min(max(value, allowed.low), allowed.high)
    return round(value) if isinstance(allowed.low, int) else float(value)


def choose(drawn, costs, losses):
    """Return the trials' numbers, in order. The cap keeps one sensitive table from ruling."""
    excess = losses.mean(axis=3).min(axis=2)
    excess = CAP * np.log1p(excess / CAP)
    chosen, best = [], np.full((len(excess), 1), np.inf)
    for _ in range(SIZE):
        merits = np.minimum(best, excess).mean(axis=0) + PRICE * costs
        merits[np.isin(drawn, drawn[chosen])] = np.inf  # each setting once, whatever its stop
        chosen.append(int(merits.argmin()))
        best = np.minimum(best, excess[:, chosen[-1:]])
    return chosen


def _excess(losses, trials):
    """Pick a winner on each half of a table's new rows, and judge it on the other."""
    halves = losses[trials].reshape(-1, 2)
    return halves[halves.argmin(axis=0), [1, 0]].mean()


def learn(name):
    """Return a portfolio, and print how those do that were learnt without the table at hand."""
    params, drawn, costs, losses = _trials(name)
    apart = [choose(drawn, costs, np.delete(losses, table, axis=0)) for table in range(len(losses))]
    orders = [np.random.default_rng(seed).permutation(len(costs)) for seed in range(100)]
    for size in (1, 4, SIZE, 40):
        own = np.mean([_excess(t, first[:size]) for t, first in zip(losses, apart, strict=True)])
        chance = np.mean([_excess(table, order[:size]) for table in losses for order in orders])
        portfolio = f", portfolio {own:.1%}" * (size <= SIZE)
        print(f"{name}, loss over the best after {size} trials: random {chance:.1%}{portfolio}")
    return [params[trial] for trial in choose(drawn, costs, losses)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        learnt = {name: learn(name) for name in MODELS | RELATIVES}
    PORTFOLIOS.write_text(json.dumps(learnt, indent=2) + "\n")
