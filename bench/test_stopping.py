"""The time and the true loss of each rule for early stopping, over five folds.

The true loss is the fold models' mean, on rows that no fit saw. BENCH_TABLES and BENCH_SEEDS set
the size.
"""

import time
from collections import defaultdict
from statistics import geometric_mean, mean

import pytest

import cvkernel as cvk
from bench.harness import FIGURES
from bench.tables import SEEDS, TABLES, booster, split

RULES = {"auto": "auto", "holdout": cvk.EarlyStopping(), "scored_fold": "scored_fold"}
SETTINGS = {"n_estimators": 1000, "learning_rate": 0.1, "early_stopping_rounds": 30}
TREES = {"LightGBM": {"num_leaves": 15}, "XGBoost": {"max_depth": 4}, "CatBoost": {"depth": 4}}
JUDGED_ROWS = 3000


@pytest.mark.parametrize("n_rows", [400, 4000])
@pytest.mark.parametrize("name", TREES)
def test_stopping_rules(name, n_rows):
    seconds, losses = defaultdict(list), defaultdict(list)

    def run(data, rule, seed):
        model = booster(name, data, **SETTINGS, **TREES[name])
        return cvk.evaluate(model, data.X, data.y, early_stopping=rule, seed=seed)

    run(split(TABLES[0], 100, 0), "auto", 0)  # warms up
    for table in TABLES:
        for seed in SEEDS:
            data = split(table, n_rows, seed)
            new = data.X_new[:JUDGED_ROWS], data.y_new[:JUDGED_ROWS]
            for label, rule in RULES.items():
                started = time.perf_counter()
                result = run(data, rule, seed)
                seconds[label].append(time.perf_counter() - started)
                losses[label].append(mean(data.loss(model, *new) for model in result.models))

    def ratio(figures, label):
        pairs = zip(figures[label], figures["scored_fold"], strict=True)
        return geometric_mean(own / base for own, base in pairs)

    measured = "; ".join(
        f"{label} {ratio(seconds, label):.2f}× the time, loss {ratio(losses, label) - 1:+.2%}"
        for label in ("auto", "holdout")
    )
    is_met = ratio(seconds, "auto") <= 1.25 and ratio(losses, "auto") <= ratio(losses, "holdout")
    work = f"{name} on {n_rows:,} rows, against stopping on the scored fold"
    FIGURES.append((work, measured, "1.25×, and no worse than the holdout", is_met))
