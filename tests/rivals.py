"""One table of (ours, scikit-learn's), which drives both the parity tests and the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn.metrics
import sklearn.model_selection

import cvkernel as cvk
from tests.optional import pl

IS_REFERENCE = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 9)
"""Earlier releases of scikit-learn differ from the one that we follow in some corners."""
needs_reference = pytest.mark.skipif(not IS_REFERENCE, reason="scikit-learn has changed since")
SHAPES = ("plain", "ties", "one class", "huge", "tiny", "sorted", "constant", "rare")
LABELS = ("int64", "int8", "uint16", "float32", "float64", "bool", "shifted", "sparse", "text")
CONTAINERS = ("numpy", "strided", "list", "pandas", "nullable", "category")
CONTAINERS += ("polars",) if find_spec("polars") else ()


@dataclass(frozen=True)
class Sample:
    """Seeded inputs of one size, shape, label type and container."""

    n: int
    seed: int = 0
    classes: int = 2
    shape: str = "plain"
    labels: str = "int64"
    floats: str = "float64"
    container: str = "numpy"
    weighted: bool = False

    def rng(self, stream):
        return np.random.default_rng([self.seed, stream])

    def wrap(self, values, is_label=False):
        if self.container == "strided":
            return np.repeat(values, 2, axis=0)[::2]
        if self.container == "list":
            return values.tolist()
        if self.container == "numpy":
            return values
        if self.container == "polars":
            return pl.Series(values) if values.ndim == 1 else pl.DataFrame(values, orient="row")
        if values.ndim == 2:
            return pd.DataFrame(values)
        column = pd.Series(values)
        if self.container == "nullable" and values.dtype.kind in "iuU":
            return column.convert_dtypes()
        return column.astype("category") if self.container == "category" and is_label else column

    def name(self, codes):
        """Turn class numbers into labels, keeping their order."""
        if self.labels == "text":
            return np.array([f"class {code:04}" for code in range(self.classes + 1)])[codes]
        if self.labels in ("shifted", "sparse"):
            return 2 * codes - 1 if self.labels == "shifted" else codes * 10**9 - 7
        fits = self.classes <= {"bool": 2, "int8": 100}.get(self.labels, 10**4)
        return codes.astype(self.labels if fits else "int64")

    @cached_property
    def codes(self):
        codes = self.rng(0).integers(0, self.classes, self.n)
        if self.shape == "rare":
            codes *= np.arange(self.n) % min(max(self.n // 10, 2), 10_000) == 1
        return codes * 0 if self.shape == "one class" else codes

    @property
    def truth(self):
        return self.wrap(self.name(self.codes), True)

    @property
    def guess(self):
        wrong = self.rng(1).integers(0, self.classes, self.n)
        codes = np.where(self.rng(2).random(self.n) < 0.6, self.codes, wrong)
        return self.wrap(self.name(codes), True)

    @property
    def positive(self):
        return self.name(np.array([1])).tolist()[0]

    def numbers(self, stream, width=None, signal=0.0):
        values = self.rng(stream).normal(size=self.n if width is None else (self.n, width)) + signal
        if self.shape in ("ties", "constant"):
            values = values.round() * (self.shape == "ties")
        if self.shape == "sorted":
            values.sort(axis=0)
        scale = {"huge": 1e100, "tiny": 1e-100}.get(self.shape, 1)
        return (values * scale if self.floats == "float64" else values).astype(self.floats)

    @property
    def score(self):
        return self.wrap(self.numbers(3, signal=self.codes))

    @cached_property
    def proba(self):
        shares = self.rng(4).random((self.n, self.classes)) + 0.01
        shares[np.arange(self.n), self.codes] += 0.3
        if self.shape in ("ties", "constant"):
            shares = np.ceil(shares * 2) if self.shape == "ties" else shares * 0 + 1
        if self.shape == "tiny":
            shares[:, 0] *= 1e-300
        return (shares / shares.sum(axis=1, keepdims=True)).astype(self.floats)

    def marks(self, stream):
        return self.wrap((self.rng(stream).random((self.n, 4)) < 0.4).astype(np.int64))

    @property
    def groups(self):
        codes = self.rng(8).integers(0, max(self.n // 50, 6), self.n)
        return self.wrap(
            np.char.add("g", codes.astype(str)) if self.labels == "text" else codes, True
        )

    @property
    def weights(self):
        if not self.weighted:
            return {}
        weights = self.rng(9).random(self.n) * (self.rng(10).random(self.n) < 0.9)
        weights[0] += 0.5  # all zeros are refused, which is one of our listed differences
        return {"sample_weight": self.wrap(weights)}


@dataclass(frozen=True)
class Rival:
    """A name that both libraries have, how to make its inputs, and the options to try."""

    name: str
    inputs: Callable
    options: tuple = ({},)
    variant: str = ""
    classes: int = 2
    weighs: bool = True
    sides: tuple = field(default=(cvk.metrics, sklearn.metrics), repr=False)

    @property
    def id(self):
        return f"{self.name} {self.variant}".strip()

    def calls(self, sample, options):
        """Return our call and scikit-learn's, ready to run."""
        args, extra = self.inputs(sample)
        keywords = {**extra, **options, **(sample.weights if self.weighs else {})}
        return [partial(getattr(side, self.name), *args, **keywords) for side in self.sides]


@dataclass(frozen=True)
class SplitterRival(Rival):
    sides: tuple = field(default=(cvk, sklearn.model_selection), repr=False)

    def calls(self, sample, options, consume=list):
        args, extra = self.inputs(sample)

        def split(side):
            return consume(getattr(side, self.name)(**extra, **options).split(*args))

        return [partial(split, side) for side in self.sides]


def labels(s):
    return (s.truth, s.guess), {}


def binary(s):
    return (s.truth, s.guess), {"pos_label": s.positive}


def multilabel(s):
    return (s.marks(5), s.marks(6)), {}


def scores(s):
    return (s.truth, s.score), {}


def positive_scores(s):
    return (s.truth, s.score), {"pos_label": s.positive}


def matrix(s):
    return (s.truth, s.wrap(s.proba)), {}


def label_scores(s):
    return (s.marks(5), s.wrap(s.numbers(7, 4))), {}


def values(width=None, lift=False):
    def inputs(s):
        pair = s.numbers(11, width), s.numbers(12, width)
        return tuple(s.wrap(abs(side) if lift else side) for side in pair), {}

    return inputs


def amounts(zeros):
    def inputs(s):
        truth, guess = (np.exp(s.rng(stream).normal(size=s.n)) for stream in (11, 12))
        truth = truth.round() if zeros else truth
        return tuple(s.wrap(side.astype(s.floats)) for side in (truth, guess)), {}

    return inputs


def each(name, *choices, **fixed):
    return tuple({name: choice, **fixed} for choice in choices)


def _overlaps(name, **fixed):
    averages = each("average", "macro", "micro", "weighted", None, **fixed)
    fills = (0, 1) if name == "jaccard_score" else (0, 1, np.nan)
    filled = tuple({**option, "zero_division": fill} for option in averages for fill in fills)
    yield Rival(name, binary, (fixed, *each("zero_division", *fills, **fixed)))
    yield Rival(name, labels, averages + filled, "multiclass", classes=5)
    yield Rival(
        name,
        lambda s: (labels(s)[0], {"labels": s.name(np.array([3, 0, 5]))}),
        averages + filled,
        "chosen labels",
        classes=5,
    )
    chosen = each("average", "macro", "samples", None, labels=[2, 0], **fixed)
    yield Rival(
        name, multilabel, (*averages, {"average": "samples", **fixed}, *chosen), "multilabel"
    )


def _errors(name, lift=False, options=({},), averages=()):
    yield Rival(name, values(lift=lift), options)
    combined = each("multioutput", "uniform_average", "raw_values", [1, 2, 0.5], *averages)
    yield Rival(name, values(3, lift), combined, "multi-output")


_AREAS = each("average", "macro", "micro", "weighted", None)
_FINITE = each("force_finite", True, False)
METRICS = [
    Rival("accuracy_score", labels, each("normalize", True, False)),
    Rival("accuracy_score", labels, variant="multiclass", classes=5),
    Rival("accuracy_score", multilabel, variant="multilabel"),
    Rival("confusion_matrix", labels, each("normalize", None, "true", "pred", "all")),
    Rival("confusion_matrix", labels, variant="multiclass", classes=5),
    Rival(
        "confusion_matrix",
        lambda s: (labels(s)[0], {"labels": s.name(np.array([3, 0, 5]))}),
        variant="chosen labels",
        classes=5,
    ),
    *_overlaps("f1_score"),
    *_overlaps("precision_score"),
    *_overlaps("recall_score"),
    *_overlaps("fbeta_score", beta=0.5),
    *_overlaps("jaccard_score"),
    Rival("balanced_accuracy_score", labels, each("adjusted", False, True), classes=5),
    Rival("matthews_corrcoef", labels),
    Rival("matthews_corrcoef", labels, variant="multiclass", classes=5),
    Rival("cohen_kappa_score", labels, each("weights", "quadratic", None, "linear"), classes=5),
    Rival("roc_auc_score", scores),
    Rival("roc_auc_score", scores, each("max_fpr", 0.3, 0.5, 1), "partial"),
    Rival("roc_auc_score", matrix, tuple({**o, "multi_class": "ovr"} for o in _AREAS), "ovr", 4),
    Rival(
        "roc_auc_score",
        matrix,
        each("average", "macro", "weighted", multi_class="ovo"),
        "ovo",
        4,
        False,
    ),
    Rival("roc_auc_score", label_scores, _AREAS, "multilabel"),
    Rival("average_precision_score", positive_scores),
    Rival("average_precision_score", matrix, _AREAS, "multiclass", 4),
    Rival("average_precision_score", label_scores, (*_AREAS, {"average": "samples"}), "multilabel"),
    Rival("roc_curve", positive_scores, each("drop_intermediate", True, False)),
    Rival("precision_recall_curve", positive_scores, each("drop_intermediate", False, True)),
    Rival("log_loss", lambda s: ((s.truth, s.wrap(s.proba[:, 1].copy())), {})),
    Rival("log_loss", matrix, each("normalize", True, False), "multiclass", 4),
    Rival(
        "brier_score_loss",
        lambda s: ((s.truth, s.wrap(s.proba[:, 1].copy())), {"pos_label": s.positive}),
    ),
    Rival("brier_score_loss", matrix, each("scale_by_half", "auto", True), "multiclass", 4),
    Rival("top_k_accuracy_score", matrix, (*each("k", 2, 1, 3), {"normalize": False}), classes=4),
    Rival("top_k_accuracy_score", scores, ({"k": 1},), "binary"),
    *_errors("mean_absolute_error"),
    *_errors("mean_squared_error"),
    *_errors("root_mean_squared_error"),
    *_errors("mean_squared_log_error", lift=True),
    *_errors("root_mean_squared_log_error", lift=True),
    *_errors("mean_absolute_percentage_error"),
    *_errors("median_absolute_error"),
    *_errors("mean_pinball_loss", options=each("alpha", 0.9, 0.5, 0, 1)),
    *_errors("r2_score", options=_FINITE, averages=["variance_weighted"]),
    *_errors("explained_variance_score", options=_FINITE, averages=["variance_weighted"]),
    Rival("max_error", values(), weighs=False),
    Rival("mean_poisson_deviance", amounts(zeros=True)),
    Rival("mean_gamma_deviance", amounts(zeros=False)),
    Rival("mean_tweedie_deviance", amounts(zeros=True), each("power", 1.5, 1.1, 0, -1)),
    Rival("mean_tweedie_deviance", amounts(zeros=False), each("power", 3, 2.5), "above gamma"),
]


def _gini(y, scores):
    return np.cov(y, scipy.stats.rankdata(scores))[0, 1] / np.cov(y, scipy.stats.rankdata(y))[0, 1]


OTHERS = {
    "sensitivity": (labels, "scikit-learn", sklearn.metrics.recall_score),
    "specificity": (labels, "scikit-learn", partial(sklearn.metrics.recall_score, pos_label=0)),
    "gini": (values(), "SciPy", _gini),
    "wape": (values(), "NumPy", lambda y, p: abs(y - p).sum() / abs(y).sum()),
    "smape": (values(), "NumPy", lambda y, p: np.mean(2 * abs(y - p) / (abs(y) + abs(p)))),
    "pearson": (values(), "SciPy", lambda y, p: scipy.stats.pearsonr(y, p)[0]),
    "spearman": (values(), "SciPy", lambda y, p: scipy.stats.spearmanr(y, p)[0]),
}
"""Our functions that scikit-learn lacks: their inputs, their peer, and its way to the answer."""


def rows(s):
    return (np.empty((s.n, 0)),), {}


def by_class(s):
    return (np.empty((s.n, 0)), s.truth), {}


def by_group(s):
    return (np.empty((s.n, 0)), s.truth, s.groups), {}


_FOLDS = (*each("n_splits", 5, 2, 9, shuffle=True, random_state=3), *each("n_splits", 5, 3))
_REPEATS = each("n_splits", 5, 2, n_repeats=2, random_state=1)
_SIZES = (
    *each("test_size", 0.2, None, 5, n_splits=3, random_state=2),
    *each("train_size", 0.5, 4, n_splits=2, test_size=0.3, random_state=7),
    {"train_size": 0.7, "n_splits": 2, "random_state": 0},
)
SPLITTERS = [
    SplitterRival("KFold", rows, _FOLDS),
    SplitterRival("KFold", rows, _FOLDS[3:], "unshuffled"),
    SplitterRival("StratifiedKFold", by_class, _FOLDS, classes=3),
    SplitterRival("GroupKFold", by_group, _FOLDS[::-1]),
    SplitterRival("StratifiedGroupKFold", by_group, _FOLDS, classes=3),
    SplitterRival("RepeatedKFold", rows, _REPEATS),
    SplitterRival("RepeatedStratifiedKFold", by_class, _REPEATS, classes=3),
    SplitterRival("ShuffleSplit", rows, _SIZES),
    SplitterRival("StratifiedShuffleSplit", by_class, _SIZES, classes=3),
    SplitterRival(
        "StratifiedShuffleSplit",
        lambda s: ((np.empty((s.n, 0)), np.asarray(s.marks(5))[:, :2]), {}),
        _SIZES,
        "multilabel",
    ),
    SplitterRival("GroupShuffleSplit", by_group, _SIZES),
    SplitterRival(
        "TimeSeriesSplit",
        rows,
        ({}, {"gap": 2, "max_train_size": 7}, {"n_splits": 2, "test_size": 4}),
    ),
    SplitterRival("LeaveOneOut", lambda s: ((np.empty((min(s.n, 3000), 0)),), {})),
    SplitterRival(
        "LeaveOneGroupOut", lambda s: ((np.empty((s.n, 0)), None, s.truth), {}), classes=10
    ),
    SplitterRival("PredefinedSplit", lambda s: ((), {"test_fold": s.codes - 1}), classes=6),
    Rival(
        "train_test_split",
        lambda s: ((s.wrap(s.numbers(7, 4)), s.truth), {"random_state": s.seed}),
        ({}, {"test_size": 3}, {"shuffle": False, "train_size": 0.4}),
        weighs=False,
        sides=SplitterRival.sides,
    ),
    Rival(
        "train_test_split",
        lambda s: (
            (s.wrap(s.numbers(7, 4)), s.truth),
            {"random_state": s.seed, "stratify": s.truth},
        ),
        ({}, {"test_size": 0.5}),
        "stratified",
        weighs=False,
        sides=SplitterRival.sides,
    ),
]


def assert_same(ours, theirs, tolerance=1e-12):
    """Compare numbers, arrays, and nested lists of them."""
    if isinstance(theirs, tuple | list) and theirs and not np.isscalar(theirs[0]):
        assert len(ours) == len(theirs)
        for left, right in zip(ours, theirs, strict=True):
            assert_same(left, right, tolerance)
        return
    if not np.isscalar(theirs):
        assert type(ours) is type(theirs)
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    if theirs.dtype.kind == "f":
        # Scores such as R² and kappa are differences from 1, so they get that much slack at 0.
        slack = tolerance * ((np.abs(theirs) <= 1).any())
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=slack * 1e-2)
    else:
        np.testing.assert_array_equal(ours, theirs)
