"""A nested LightGBM grid on five folds, against scikit-learn's nested search at its best setting.

The true loss is the fold models' mean, on rows that no fit saw. BENCH_TABLES sets the size.
"""

import time
from collections import defaultdict
from functools import partial
from statistics import geometric_mean, mean

from sklearn import model_selection
from sklearn.base import clone

import cvkernel as cvk
from bench.harness import FIGURES
from bench.tables import TABLES, booster, split

GRID = {"num_leaves": [7, 15, 31], "learning_rate": [0.03, 0.1], "min_child_samples": [10, 40]}
N_ROWS, TARGET = 2000, 2.5


def ours(model, data, plan, scoring, n_jobs="auto"):
    tuned = cvk.TunedModel(model, GRID, scoring=scoring)
    result = cvk.evaluate(tuned, data.X, data.y, cv=plan, scoring=scoring, n_jobs=n_jobs)
    return [found.best.final_model for found in result.models]


def theirs(model, data, plan, scoring, outer=None, inner=None):
    model = clone(model).set_params(n_jobs=1)
    tuned = model_selection.GridSearchCV(model, GRID, scoring=scoring, n_jobs=inner)
    found = model_selection.cross_validate(
        tuned, data.X, data.y, cv=plan, scoring=scoring, n_jobs=outer, return_estimator=True
    )
    return [search.best_estimator_ for search in found["estimator"]]


def setting(table, n_rows):
    data = split(table, n_rows, 0)
    model = booster("LightGBM", data, n_estimators=50)
    has_classes = hasattr(model, "predict_proba")
    plan = cvk.make_folds(len(data.y), 5, stratify=data.y if has_classes else None)
    return model, data, plan, "neg_log_loss" if has_classes else "neg_mean_squared_error"


def test_nested_grid():
    runs = {"ours": ours} | {side: partial(theirs, **{side: -1}) for side in ("outer", "inner")}
    seconds, losses = defaultdict(list), defaultdict(list)
    for run in runs.values():  # warms up
        run(*setting(TABLES[0], 100))
    for table in TABLES:
        _, data, *_ = given = setting(table, N_ROWS)
        for name, run in runs.items():
            started = time.perf_counter()
            models = run(*given)
            seconds[name].append(time.perf_counter() - started)
            losses[name].append(mean(data.loss(m, data.X_new, data.y_new) for m in models))
    best = map(min, seconds["outer"], seconds["inner"])
    ratio = geometric_mean(peer / own for peer, own in zip(best, seconds["ours"], strict=True))
    loss = geometric_mean(losses["ours"]) / geometric_mean(losses["outer"]) - 1
    assert loss < 0.02
    work = "A nested LightGBM grid of 12, against scikit-learn's nested search"
    FIGURES.append((work, f"{ratio:.2f}×, loss {loss:+.2%}", f"{TARGET}×", ratio >= TARGET))
