"""Measure `ablate`'s false gains, power and fits on real tables, beside loops with `leaderboard`.

    python -m bench.ablation [--calls 64] [--rows 600]

Each call has a sample of a table, and ten ideas. Nine are columns of noise. The tenth is a real
column that was held back from the baseline: one of the four that matter most on other rows.
"""

import argparse
import time
from functools import cache

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvkernel as cvk
from bench.tables import booster, split

TABLES = [
    "crashes",
    "deliveries",
    "insured",
    "doctors",
    "families",
    "hotels",
    "diamonds",
    "computers",
]
N_NOISE, N_FOLDS, REPEATS = 9, 5, 3


def by_task(data, regressor, classifier):
    return classifier if data.is_binary else regressor


MODELS = {
    "Linear": lambda data: make_pipeline(
        StandardScaler(), by_task(data, linear_model.Ridge, linear_model.LogisticRegression)()
    ),
    "Neighbours": lambda data: make_pipeline(
        StandardScaler(),
        by_task(data, neighbors.KNeighborsRegressor, neighbors.KNeighborsClassifier)(15),
    ),
    "Forest": lambda data: by_task(
        data, ensemble.RandomForestRegressor, ensemble.RandomForestClassifier
    )(15, max_features="sqrt"),
    "LightGBM": lambda data: booster(
        "LightGBM", data, n_estimators=20, learning_rate=0.2, num_leaves=8, colsample_bytree=0.7
    ),
}


@cache
def strongest(table):
    data = split(table, 0, 0)
    model = booster("LightGBM", data, n_estimators=30, importance_type="gain", n_jobs=1)
    return model.fit(data.X_new, data.y_new).feature_importances_.argsort()[::-1][:4]


def draw(call, n_rows):
    """Return a sample with noise columns, and the ideas' positions, with the real one first."""
    table, rng = TABLES[call % len(TABLES)], np.random.default_rng(call)
    data = split(table, n_rows, call + 1)
    kinds = rng.normal(size=n_rows), rng.integers(2, size=n_rows), rng.poisson(3, n_rows)
    noise = [rng.permutation(kinds[number % 3]) for number in range(N_NOISE)]
    X, real = np.column_stack([np.nan_to_num(data.X), *noise]), strongest(table)[call // 8 % 4]
    return data._replace(X=X), [int(real), *range(data.X.shape[1], X.shape[1])]


def by_ablate(model, data, ideas, options):
    table = cvk.ablate(model, data.X, data.y, add=ideas, **options)
    return set(table.index[table["verdict"] == "gain"]), table.attrs["fits"]


def by_loop(model, data, ideas, options, repeats=1):
    strata = data.y if data.is_binary else None
    plan = cvk.make_folds(len(data.y), N_FOLDS, stratify=strata, repeats=repeats)
    baseline = np.setdiff1d(np.arange(data.X.shape[1]), ideas)
    columns = {"baseline": baseline} | {idea: np.union1d(baseline, [idea]) for idea in ideas}
    runs = {
        name: cvk.evaluate(model, data.X[:, own], data.y, cv=plan, keep_models=False, **options)
        for name, own in columns.items()
    }
    table = cvk.leaderboard(runs, baseline="baseline")
    is_better = (table["difference"] > 0) == table.attrs["greater_is_better"]
    return set(table.index[is_better & (table["p_adjusted"] < 0.05)]), len(runs) * len(plan)


METHODS = {
    "ablate": by_ablate,
    "loop": by_loop,
    f"loop, {REPEATS} repeats": lambda *given: by_loop(*given, REPEATS),
}


def share(hits):
    """Give a share with its standard error, which for none or all is that of one more."""
    mean, count = np.mean(hits), len(hits)
    known = np.clip(mean, 1 / count, 1 - 1 / count)
    return f"{mean:.1%} ± {np.sqrt(known * (1 - known) / count):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=64, help="per model")
    parser.add_argument("--rows", type=int, default=600)
    arguments, rows = parser.parse_args(), []
    for place, (name, make) in enumerate(MODELS.items()):
        for call in range(place * arguments.calls, (place + 1) * arguments.calls):
            data, ideas = draw(call, arguments.rows)
            options = {"scoring": by_task(data, "rmse", "roc_auc"), "seed": call, "n_jobs": 1}
            for method, run in METHODS.items():
                gains, fits = run(make(data), data, ideas, options)
                rows.append((name, method, bool(gains - {ideas[0]}), ideas[0] in gains, fits))
    table = pd.DataFrame(rows, columns=["model", "method", "false gain", "found", "fits"])
    table = pd.concat([table, table.assign(model="All")])
    summary = table.groupby(["model", "method"], sort=False).agg(
        {"false gain": share, "found": share, "fits": lambda fits: round(fits.mean())}
    )
    print(summary.to_string(), f"\n\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
