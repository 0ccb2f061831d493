"""Every public name beside its peer, at three sizes, on inputs that nothing was tuned to."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn import metrics, model_selection
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import MultinomialNB

import cvkernel as cvk
from bench.harness import OURS, Race, racing
from bench.test_folds import glance
from tests.rivals import METRICS, SPLITTERS, Sample, SplitterRival, assert_same

SIZES = {300: 0.004, 30_000: 0.004, 3_000_000: 0}
"""The rows, and the seconds that each side runs for."""
VARIATIONS = {
    "pandas text": {"container": "pandas", "labels": "text"},
    "categories": {"container": "category", "labels": "text"},
    "Polars": {"container": "polars"},
    "float32": {"floats": "float32", "labels": "float32"},
    "strided": {"container": "strided"},
    "weights": {"weighted": True},
    "1,000 classes": {"classes": 1000},
    "rare positives": {"shape": "rare"},
    "heavy ties": {"shape": "ties"},
    "sorted": {"shape": "sorted"},
    "constant": {"shape": "constant"},
    "100 folds": {},
}
FOR_SPLITTERS = (
    "pandas text",
    "categories",
    "Polars",
    "1,000 classes",
    "rare positives",
    "100 folds",
)
SIDES = (OURS, "scikit-learn")


def suits(rival, variation, n_rows):
    if rival in SPLITTERS and variation not in FOR_SPLITTERS:
        return False
    if variation == "100 folds":
        return "n_splits" in rival.options[0] and n_rows == 30_000 and "Group" not in rival.name
    if variation == "1,000 classes":  # a matrix of scores would be 24 GB at the largest size
        is_light = rival.name.endswith(("Fold", "Split")) or rival.inputs.__name__ == "labels"
        return (
            rival.classes > 2
            and n_rows > 300
            and (is_light or (n_rows == 30_000 and rival.variant != "ovo" and rival in METRICS))
        )
    return rival.weighs or variation != "weights"


def table_race(rival, variation, n_rows):
    def setup():
        sample = replace(Sample(n_rows, classes=rival.classes), **VARIATIONS[variation])
        options = rival.options[0] | ({"n_splits": 100} if variation == "100 folds" else {})
        calls = rival.calls(
            sample, options, **{"consume": glance} if isinstance(rival, SplitterRival) else {}
        )
        try:
            calls[0]()
        except ValueError as error:  # such as a class missing from so few rows
            pytest.skip(str(error))
        return dict(zip(SIDES, calls, strict=True))

    # scikit-learn sums float32 in float32, row after row.
    same = partial(assert_same, tolerance=0.05 if variation == "float32" else 1e-9)
    return Race(
        f"`{rival.name}` {rival.variant}".strip() + f", {n_rows:,}, {variation}",
        setup,
        same=same,
        seconds=SIZES[n_rows],
    )


def table_races(n_rows):
    for rival in METRICS + SPLITTERS:
        if rival.name != "LeaveOneOut" or n_rows <= 3000:  # its output is quadratic
            yield from (
                table_race(rival, name, n_rows) for name in VARIATIONS if suits(rival, name, n_rows)
            )


def _text_table(X):
    return (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(name=X[:, 0].round(2).astype(str), kind=pd.Categorical(X[:, 1] > 0.5))
    )


TABLES = {
    "pandas with text": (_text_table, DummyClassifier()),
    "Polars": (lambda X: pl.DataFrame(X, orient="row"), MultinomialNB()),
    "sparse": (lambda X: scipy.sparse.csr_array(X * (X > 0.8)), MultinomialNB()),
    "float32": (lambda X: X.astype(np.float32), Ridge()),
    "Fortran order": (np.asfortranarray, Ridge()),
    "100 folds": (np.asarray, MultinomialNB()),
}


def run_calls(model, X, y, n_splits):
    """Return, for each public name that fits models, its call on one side or the other."""
    scoring = "r2" if isinstance(model, Ridge) else "accuracy"
    grid = (
        {"strategy": ["prior", "most_frequent"]}
        if isinstance(model, DummyClassifier)
        else {"alpha": [0.5, 2]}
    )

    def folds(side):
        return side.KFold(n_splits, shuffle=True, random_state=0)

    def scores(side):
        return side.cross_val_score(model, X, y, cv=folds(side))

    def searched(side, name="GridSearchCV", **options):
        return (
            getattr(side, name)(model, grid, cv=folds(side), **options)
            .fit(X, y)
            .cv_results_["mean_test_score"]
        )

    def evaluate(side):
        return cvk.evaluate(model, X, y, cv=folds(cvk), scoring=scoring).scores[scoring].to_numpy()

    def search(side):
        return (
            cvk.search(model, grid, X, y, cv=folds(cvk), scoring=scoring)
            .table[f"mean_{scoring}"]
            .to_numpy()
        )

    return {
        "cross_val_score": scores,
        "cross_validate": lambda side: side.cross_validate(
            model, X, y, cv=folds(side), return_train_score=True
        )["train_score"],
        "cross_val_predict": lambda side: side.cross_val_predict(model, X, y, cv=folds(side)),
        "GridSearchCV": searched,
        "RandomizedSearchCV": partial(
            searched, name="RandomizedSearchCV", n_iter=2, random_state=0
        ),
        "evaluate": lambda side: evaluate(side) if side is cvk else scores(side),
        "search": lambda side: search(side) if side is cvk else searched(side, refit=False),
    }


def run_race(name, variation, n_rows):
    def setup():
        X = np.random.default_rng(0).random((n_rows, 8))
        wrap, model = TABLES[variation]
        y = X @ np.arange(8) if isinstance(model, Ridge) else (X[:, 0] > X[:, 1] / 2).astype(int)
        call = run_calls(model, wrap(X), y, 100 if variation == "100 folds" else 5)[name]
        return dict(zip(SIDES, (partial(call, cvk), partial(call, model_selection)), strict=True))

    same = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-3)
    return Race(f"`{name}`, {n_rows:,}, {variation}", setup, same=same, seconds=10 * SIZES[n_rows])


def run_races(n_rows):
    for name, table in product(run_calls(None, None, None, None), TABLES):
        if table != "100 folds" or n_rows < 10**6:
            yield run_race(name, table, n_rows)


def own_calls(n_rows, **variation):
    """Return our names that scikit-learn lacks, each with the nearest thing that it has."""
    sample = Sample(n_rows, **variation)
    y, score, rows = sample.truth, sample.rng(1).random(n_rows), np.empty((n_rows, 0))
    plan, times = cvk.make_folds(n_rows, stratify=y), cvk.permutation(n_rows)

    def by_sorting():
        order = np.argsort(times)
        return glance(
            (np.sort(order[a]), np.sort(order[b]))
            for a, b in model_selection.TimeSeriesSplit().split(rows)
        )

    return {
        "permutation": (
            lambda: cvk.permutation(n_rows, 0),
            lambda: np.random.RandomState(0).permutation(n_rows),
        ),
        "make_folds": (
            lambda: glance(cvk.make_folds(n_rows, stratify=y)),
            lambda: glance(
                model_selection.StratifiedKFold(shuffle=True, random_state=0).split(rows, y)
            ),
        ),
        "make_time_folds": (lambda: glance(cvk.make_time_folds(times)), by_sorting),
        "from_predictions": (
            lambda: (
                cvk.from_predictions(y, score, plan, scoring="roc_auc").scores["roc_auc"].tolist()
            ),
            lambda: [metrics.roc_auc_score(y.iloc[valid], score[valid]) for _, valid in plan],
        ),
    }


def own_races(n_rows):
    for name in own_calls(10):

        def setup(name=name):
            return dict(
                zip(
                    (OURS, "NumPy or scikit-learn"),
                    own_calls(n_rows, **VARIATIONS["pandas text"])[name],
                    strict=True,
                )
            )

        yield Race(
            f"`{name}`, {n_rows:,}", setup, ("NumPy or scikit-learn",), seconds=SIZES[n_rows]
        )


test_small, test_medium, test_large = (
    racing(*table_races(n), *run_races(n), *own_races(n)) for n in SIZES
)
