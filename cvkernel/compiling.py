"""Compile kernels ahead of their use, by making small runs of each kind.

Runs through the public names compile for the very types that real calls have.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn import ensemble, linear_model, naive_bayes, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import cvkernel as cvk
from cvkernel.kernels import background, waiting
from cvkernel.kernels.jit import Array

_ROWS, _WIDTH = 2000, 30
"""Enough for the shortcuts to take a run."""
_MANY_ROWS = 12_000
"""Enough for the kernels that leave short arrays to NumPy."""
_FLOATS = ("float64", "float32")


def compile_kernels() -> None:
    """Compile all kernels now and cache them, so that no later process has to.

    This is for a container image or a new machine. It takes a minute or two, or seconds if they
    are cached already. An unusual dtype may still need a small kernel of its own later.

    Examples
    --------
    >>> cvk.compile_kernels()  # doctest: +SKIP
    """
    for name in _SETS:
        compile_set(name)
    with _quietly():
        _folds()
        _metrics()
        _shortcuts()
        _analyses()


def compile_set(name: str) -> None:
    """Compile the large kernels that a shortcut's declaration names."""
    with _quietly():
        _SETS[name]()
    background.mark_cached(name)


@contextmanager
def _quietly() -> Iterator[None]:
    token = waiting.compiles_ahead.set(True)
    plain = sklearn.config_context(transform_output="default", enable_metadata_routing=False)
    try:
        with plain, warnings.catch_warnings(action="ignore"):
            yield
    finally:
        waiting.compiles_ahead.reset(token)


def _table(dtype: str = "float64", n_rows: int = _ROWS) -> tuple[Array, Array, Array]:
    """Return features, three classes and positive amounts."""
    X = np.random.default_rng(0).random((n_rows, _WIDTH)).astype(dtype)
    return X, (X[:, 0] + X[:, 1] * 2).astype(int), X[:, :3].sum(axis=1)


def _run(model: Any, X: Any, y: Any, **options: Any) -> Any:
    return cvk.evaluate(model, X, y, n_jobs=1, progress=False, **options)


def _fits_in_step(dtype: str) -> None:
    X, classes, _ = _table(dtype)
    dummies = (np.tile(X, 2) > 0.98).astype(dtype)
    scaler = preprocessing.StandardScaler(with_mean=False)
    for form in (X, dummies, sparse.csr_matrix(X)):
        _run(make_pipeline(scaler, linear_model.LogisticRegression()), form, classes > 0)


def _trees() -> None:
    X, classes, amounts = _table(n_rows=200)
    _run(ensemble.RandomForestClassifier(2, random_state=0), X, classes)
    _run(ensemble.RandomForestRegressor(2, random_state=0), X, amounts)


_SETS: dict[str, Callable[[], None]] = {
    "linear-float64": partial(_fits_in_step, "float64"),
    "linear-float32": partial(_fits_in_step, "float32"),
    "trees": _trees,
}


def _folds() -> None:
    X, classes, amounts = _table(n_rows=_MANY_ROWS)
    groups = np.arange(len(X)) // 50
    for strata, members in product((None, classes, amounts, X[:, :3] > 0.5), (None, groups)):
        list(cvk.make_folds(len(X), stratify=strata, groups=members))
    list(cvk.make_time_folds(amounts))
    cvk.make_spatial_folds(X[:, :2], block=0.2, buffer=0.01)
    for splitter in (cvk.KFold(), cvk.TimeSeriesSplit(), cvk.ShuffleSplit(random_state=0)):
        list(splitter.split(X))
    for by_groups in (cvk.GroupKFold(), cvk.StratifiedGroupKFold()):
        list(by_groups.split(X, classes, groups))
    for data in (np.tile(X, 3), np.asfortranarray(np.tile(X, 3), np.float32)):
        cvk.train_test_split(data, stratify=classes, random_state=0)


def _metrics() -> None:
    X, classes, amounts = _table(n_rows=200)
    counts = "accuracy balanced_accuracy f1_macro cohen_kappa log_loss brier"
    errors = "rmse mae msle wape smape median_absolute_error max_error r2 pearson spearman"
    for dtype, weights in product(_FLOATS, (None, amounts)):
        for model, y, names in (
            (naive_bayes.GaussianNB(), classes > 0, f"{counts} f1 roc_auc average_precision"),
            (naive_bayes.GaussianNB(), classes, f"{counts} roc_auc_ovr top_k_accuracy"),
            (linear_model.Ridge(), amounts, f"{errors} poisson_deviance"),
            (linear_model.RidgeClassifier(), X[:, :3] > 0.5, "accuracy f1_macro f1_samples"),
        ):
            _run(model, X.astype(dtype), y, scoring=names.split(), sample_weight=weights).summary()
    _run(linear_model.Ridge(), X, classes, task="regression").summary()
    _run(naive_bayes.GaussianNB(), X, np.arange(len(X)) % 40)
    queries = np.arange(len(X)) // 10
    _run(linear_model.Ridge(), X, classes, task="ranking", groups=queries).summary()
    for y in (classes.clip(0, 1), classes, np.arange(100)):
        cvk.metrics.accuracy_score(y, y)
        cvk.metrics.f1_score(y, y, average="macro")


def _shortcuts() -> None:
    for X, classes, amounts in map(_table, _FLOATS):
        _run(linear_model.Ridge(), X, amounts)
        for model in (LinearDiscriminantAnalysis(), naive_bayes.GaussianNB()):
            _run(model, X, classes)
        for counts in (X, sparse.csr_matrix(X)):
            _run(naive_bayes.MultinomialNB(), counts, classes)
    _run(linear_model.Ridge(), X, amounts, cv=cvk.ShuffleSplit(3, random_state=0))
    _run(svm.SVC(C=0.01), X.astype(float), classes)
    words = [" ".join(f"w{cell:.2f}"[::-1] for cell in row[:5]) for row in X]
    for sizes, least in (((1, 1), 1), ((1, 2), 2)):
        vectorizer = TfidfVectorizer(ngram_range=sizes, min_df=least)
        _run(make_pipeline(vectorizer, naive_bayes.MultinomialNB()), words, classes)
    _, classes, amounts = _table(n_rows=_MANY_ROWS)
    table = pd.DataFrame({"amount": amounts, "kind": classes.astype(str)})
    for threshold in (0, 1):
        branches = (preprocessing.OneHotEncoder(), ["kind"]), ("passthrough", ["amount"])
        columns = make_column_transformer(*branches, sparse_threshold=threshold)
        _run(make_pipeline(columns, linear_model.Ridge()), table, amounts)


def _analyses() -> None:
    X, classes, amounts = _table(n_rows=_MANY_ROWS)
    for y in (classes.clip(0, 1), classes > 0):
        result = _run(naive_bayes.GaussianNB(), X, y)
    result.calibrate().tune_threshold().score("roc_auc", by=X[:, 5] > 0.5)
    for metric in ("roc_auc", "f1"):
        result.interval(metric, method="bootstrap")
    _run(linear_model.Ridge(), X, amounts).predict_interval(X)
    cvk.audit(X, classes, result.plan)
