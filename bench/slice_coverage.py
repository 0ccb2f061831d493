"""Measure how often the 95% intervals of slices cover the truth, and false alarms between runs.

    python -m bench.slice_coverage [PART ...] [--draws 1000]

`slices` makes up predictions, so that a slice's true score is that of a million such rows. `fitted`
trains on 400 rows, and the truth is what the fold models score on new rows of the slice.
`real_slices` draws slices from a booster's predictions for 10,000 new rows of a real table.

`leaderboard` ranks 30 equally good runs, and `bootstrap` compares two. In `power`, 20 of 30 runs
are really worse. `real_runs` ranks 30 models on a real table, and new rows tell which are worse.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal, special
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import cvkernel as cvk
from bench import tables

TASKS = {"even classes": 0.5, "10% class": 0.1, "regression": None}
METRICS = {True: ["accuracy", "f1", "roc_auc", "log_loss"], False: ["mae", "rmse", "r2"]}
SHARED = 0.3
"""The share of the noise that the five rows of a group, or rows close in time, have in common."""


def noise(rng, n_rows, plan):
    own = rng.standard_normal(n_rows)
    if plan == "groups":
        common = rng.standard_normal(n_rows // 5).repeat(5)
    elif plan == "time":
        common = signal.lfilter([0.6], [1, -0.8], rng.standard_normal(n_rows + 50))[50:]
    else:
        return own
    return np.sqrt(SHARED) * common + np.sqrt(1 - SHARED) * own


def target(rng, n_rows, share, plan):
    luck = noise(rng, n_rows, plan)
    return luck if share is None else (luck < special.ndtri(share)).astype(int)


def predict(y, errors, share):
    if share is None:
        return y + 0.7 * errors
    return special.expit(1.5 * (errors + 1.5 * y - 0.75) + special.logit(share))


def made_up(rng, n_slices, size, share, plan):
    """Return a result whose slices are consecutive runs of `size` rows."""
    n_rows = n_slices * size
    y, errors = target(rng, n_rows, share, plan), noise(rng, n_rows, plan)
    predictions = predict(y, errors, share)
    if plan == "time":  # each slice is a series
        folds = cvk.make_time_folds(np.arange(n_rows) % size)
    elif plan == "repeats":
        folds = cvk.make_folds(n_rows, repeats=3)
        mixed = (0.9 * errors + np.sqrt(0.19) * rng.standard_normal(n_rows) for _ in range(3))
        predictions = [predict(y, own, share) for own in mixed]
    else:
        folds = cvk.make_folds(n_rows, groups=np.arange(n_rows) // 5 if plan == "groups" else None)
    return cvk.from_predictions(y, predictions, folds, scoring=METRICS[share is not None])


def covers(table, truth):
    """Give the coverage among the slices with an interval, and their share if it isn't all."""
    is_inside = (table["low"] <= truth) & (truth <= table["high"])
    shown = table["low"].notna()
    return f"{is_inside[shown].mean():.1%}" + f" of {shown.mean():.0%}" * int(shown.mean() < 0.995)


def slices(rng, draws):
    for task, share in TASKS.items():
        truths = made_up(rng, 1, 1_000_000, share, "rows").pooled
        for size in (30, 100, 1000):
            for plan in ("rows", "groups", "repeats", "time"):
                result, by = made_up(rng, draws, size, share, plan), np.arange(draws).repeat(size)
                found = {m: covers(result.score(m, by=by), truth) for m, truth in truths.items()}
                yield {"task": task, "rows": size, "plan": plan} | found


def fitted(rng, draws):
    def sample(n_rows):
        y, part = rng.integers(0, 2, n_rows), rng.integers(0, 4, n_rows)
        X = rng.standard_normal((n_rows, 4)) + (0.3 + 0.2 * part[:, None]) * y[:, None]
        return X, y, part

    X_new, y_new, part_new = sample(8000)
    for model in (DecisionTreeClassifier(min_samples_leaf=10), KNeighborsClassifier(15)):
        scored = {metric: [] for metric in ("accuracy", "f1", "roc_auc", "brier")}
        for _ in range(draws // 4):
            X, y, part = sample(400)
            result = cvk.evaluate(model, X, y, scoring="accuracy", n_jobs=1)
            shares = np.concatenate([own.predict_proba(X_new) for own in result.models])
            by_part = cvk.FoldPlan.from_ids(np.tile(part_new, 5))
            true = cvk.from_predictions(np.tile(y_new, 5), shares, by_part, scoring=list(scored))
            for metric, found in scored.items():
                found.append(result.score(metric, by=part).assign(truth=true.scores[metric]))
        joined = {metric: pd.concat(found) for metric, found in scored.items()}
        yield {"model": type(model).__name__} | {
            m: covers(t, t["truth"]) for m, t in joined.items()
        }


def real_slices(rng, draws):
    for name in tables.TABLES[:4]:
        data = tables.split(name, 2000, 0)
        model = tables.booster("LightGBM", data, n_estimators=40, n_jobs=1).fit(data.X, data.y)
        said = (model.predict_proba if data.is_binary else model.predict)(data.X_new)

        def result(rows, data=data, said=said):
            plan, scoring = cvk.make_folds(len(rows)), METRICS[data.is_binary]
            return cvk.from_predictions(data.y_new[rows], said[rows], plan, scoring=scoring)

        truths = result(np.arange(len(said))).pooled
        for size in (5, 30, 100, 1000):
            drawn, by = result(rng.choice(len(said), draws * size)), np.arange(draws).repeat(size)
            found = {m: covers(drawn.score(m, by=by), truth) for m, truth in truths.items()}
            yield {"table": name, "rows": size} | found


def equal_runs(rng, n_runs, n_rows, share, folds, plan="rows", luck=0.0, alike=(0.5,)):
    """Make equally good runs. They share `alike` of their errors, and each fit has its `luck`."""
    y, common = target(rng, n_rows, share, plan), noise(rng, n_rows, plan)
    ids, runs = np.atleast_2d(folds.fold_ids), {}
    for run in range(n_runs):
        part = alike[run % len(alike)]
        errors = np.sqrt(part) * common + np.sqrt(1 - part) * noise(rng, n_rows, plan)
        scales = np.exp(luck * rng.standard_normal((len(ids), len(folds))))
        found = [predict(y, errors * s[own], share) for s, own in zip(scales, ids, strict=True)]
        scoring = METRICS[share is not None][0]
        runs[run] = cvk.from_predictions(
            y, found if ids[1:].size else found[0], folds, scoring=scoring
        )
    return runs


def linear_runs(rng, folds):
    """Fit 30 linear models, each on two features of its own."""
    X = rng.standard_normal((folds.n_rows, 30, 2))
    y = X.sum(axis=(1, 2)) + rng.standard_normal(len(X))
    found = np.empty((30, folds.n_repeats, len(X)))
    for fold, (train, valid) in enumerate(folds):
        gram = np.einsum("nri,nrj->rij", X[train], X[train])
        slopes = np.linalg.solve(gram, np.einsum("nri,n->ri", X[train], y[train])[..., None])
        repeat = fold * folds.n_repeats // len(folds)
        found[:, repeat, valid] = np.einsum("nri,ri->rn", X[valid], slopes[..., 0])
    return {
        run: cvk.from_predictions(y, list(p) if len(p) > 1 else p[0], folds, scoring="mae")
        for run, p in enumerate(found)
    }


def leaderboard(rng, draws):
    five, ten = cvk.make_folds(500), cvk.make_folds(500, 10)
    equal = partial(equal_runs, rng, 30, 500)
    settings = {
        "MAE": partial(equal, None, five),
        "MAE, 10 folds": partial(equal, None, ten),
        "MAE, some runs nearly the same": partial(equal, None, five, alike=(0.999, 0.9, 0)),
        "MAE, lucky and unlucky fits": partial(equal, None, five, luck=0.2),
        "accuracy": partial(equal, 0.5, five),
        "accuracy, runs nearly the same": partial(equal, 0.5, five, alike=(0.99,)),
        "linear models": partial(linear_runs, rng, five),
        "linear models, 10 folds × 3": partial(
            linear_runs, rng, cvk.make_folds(500, 10, repeats=3)
        ),
    }
    for name, make in settings.items():
        alarms = []
        for _ in range(draws):
            runs = make()
            board, against = cvk.leaderboard(runs), cvk.leaderboard(runs, baseline=0)
            least = board["p_value"].min()
            alarms.append(
                [board["p_adjusted"].min(), against["p_adjusted"].min(), 29 * least, least]
            )
        shares = (f"{share:.1%}" for share in (np.array(alarms) < 0.05).mean(axis=0))
        columns = "against the best", "against a baseline", "with Holm's", "unadjusted"
        yield {"runs": name} | dict(zip(columns, shares, strict=True))


def power(rng, draws):
    """Count the worse runs that are told from the best, and the equal ones that wrongly are."""
    excess = np.array([0.0] * 10 + [0.15] * 10 + [0.3] * 10)
    for n_folds in (5, 10):
        folds, found = cvk.make_folds(2000, n_folds), []
        for _ in range(draws):
            y, common, *own = rng.standard_normal((32, folds.n_rows))
            runs = {
                run: cvk.from_predictions(
                    y, y + (1 + more) * (common + own[run]), folds, scoring="mae"
                )
                for run, more in enumerate(excess)
            }
            board, pairs = cvk.leaderboard(runs), cvk.compare(runs)["p_adjusted"]
            with_best = pd.concat([pairs, pairs.swaplevel()]).loc[board.index[0]]
            tests = {"leaderboard": board["p_adjusted"], "compare": with_best}
            found.append(pd.DataFrame(tests).sort_index() < 0.05)
        for name in found[0]:
            told = np.array([table[name] for table in found])
            shares = {
                f"MAE {more:.0%} higher": told[:, excess == more].mean() for more in (0.15, 0.3)
            }
            shares["any false alarm"] = told[:, excess == 0].any(axis=1).mean()
            yield {"folds": n_folds, "by": name} | {k: f"{v:.1%}" for k, v in shares.items()}


def real_runs(rng, draws):
    """Count the runs told from the best, and those of them that score better on new rows."""
    for name in tables.TABLES[:4]:
        data = tables.split(name, 2000, 0)
        tree = DecisionTreeClassifier if data.is_binary else DecisionTreeRegressor
        models = {
            f"tree {depth}, {leaf}": tree(max_depth=depth, min_samples_leaf=leaf)
            for depth in (1, 2, 4, 8, None)
            for leaf in (1, 10, 50)
        } | {
            f"booster {rounds}, {leaves}": tables.booster(
                "LightGBM", data, n_estimators=rounds, num_leaves=leaves
            )
            for rounds in (3, 10, 20, 40, 80)
            for leaves in (2, 6, 20)
        }
        options = {"scoring": "brier" if data.is_binary else "mse", "n_jobs": 1}
        for n_folds in (5, 10):
            runs = {
                n: cvk.evaluate(m, data.X, data.y, cv=n_folds, **options) for n, m in models.items()
            }
            board, pairs = cvk.leaderboard(runs), cvk.compare(runs)["p_adjusted"]
            best, told = board.index[0], board.index[board["p_adjusted"] < 0.05]
            losses = {n: squared_error(runs[n], data) for n in (best, *told)}
            yield {
                "table": name,
                "folds": n_folds,
                "leaderboard": len(told),
                "compare": (pd.concat([pairs, pairs.swaplevel()]).loc[best] < 0.05).sum(),
                "better on new rows": sum(losses[n] < losses[best] for n in told),
            }


def squared_error(result, data):
    said = result.predict_proba(data.X_new)[:, 1] if data.is_binary else result.predict(data.X_new)
    return np.mean((said - data.y_new) ** 2)


def bootstrap(rng, draws):
    for task, share in TASKS.items():
        for n_rows, plan in ((50, "rows"), (50, "groups"), (300, "rows"), (300, "groups")):
            groups = np.arange(n_rows) // (5 if plan == "groups" else 1)
            folds, found = cvk.make_folds(n_rows, groups=groups), []
            for _ in range(draws):
                try:
                    runs = equal_runs(rng, 2, n_rows, share, folds, plan)
                    found.append(
                        {
                            metric: cvk.compare(runs, metric, method="bootstrap")["p_value"].item()
                            for metric in METRICS[share is not None]
                        }
                    )
                except ValueError:  # too few rows of a class
                    continue
            alarms = (pd.DataFrame(found) < 0.05).mean().map("{:.1%}".format)
            yield {"task": task, "rows": n_rows, "plan": plan} | alarms.to_dict()


if __name__ == "__main__":
    every = (slices, fitted, real_slices, leaderboard, power, real_runs, bootstrap)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--draws", type=int, default=1000)
    options = parser.parse_args()
    for name in options.parts or parts:
        table = pd.DataFrame(parts[name](np.random.default_rng(0), options.draws))
        print(f"{name}\n{table.fillna('').to_string(index=False)}\n")
