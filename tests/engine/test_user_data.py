"""No model or scorer can change the user's data."""

import copy
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.model_selection as sk
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import cvkernel as cvk
from cvkernel.data.rows import count_rows, take_rows
from tests.optional import pl

X = np.random.default_rng(0).normal(50, 10, size=(24, 3))
Y = X @ [1.0, 2.0, 3.0]
BLOCKS = cvk.make_folds(24, 3, shuffle=False)


@dataclass
class Row:
    values: list


def cells(items):
    array = np.empty(len(items), object)
    for position, item in enumerate(items):
        array[position] = item
    return array


def memmap(folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r+")


def table(**options):
    return pd.DataFrame(X.copy(), columns=list("abc"), **options)


CONTAINERS = {
    "array": lambda _: X.copy(),
    "fortran": lambda _: np.asfortranarray(X),
    "memmap": memmap,
    "masked": lambda _: np.ma.masked_greater(X, 60),
    "object array": lambda _: cells(X.tolist()),
    "records": lambda _: np.rec.fromarrays([Y, cells(X.tolist())]),
    "pandas": lambda _: table(),
    "pandas nullable": lambda _: table(dtype="Float64"),
    "pandas arrow": lambda _: table(dtype="float64[pyarrow]"),
    "pandas categories": lambda _: table().round(-1).astype("category"),
    "pandas objects": lambda _: table().assign(d=X.tolist(), e=list(X.copy())),
    "series": lambda _: pd.Series(Y.copy()),
    "series of lists": lambda _: pd.Series(X.tolist()),
    "series of arrays": lambda _: pd.Series(list(X.copy())),
    "polars": lambda _: pl.DataFrame(np.asfortranarray(X)),
    "arrow": lambda _: pa.table({"a": Y.copy(), "b": -Y}),
    "csr": lambda _: scipy.sparse.csr_array(X),
    "csc": lambda _: scipy.sparse.csc_matrix(X),
    "coo": lambda _: scipy.sparse.coo_array(X),
    "lists": lambda _: X.tolist(),
    "arrays": lambda _: list(X.copy()),
    "dicts": lambda _: [{"a": row} for row in X.tolist()],
    "dataclasses": lambda _: [Row(row) for row in X.tolist()],
    "dict of inputs": lambda _: {"a": X.copy(), "b": table(), "c": X.tolist()},
    "tuple of inputs": lambda _: (X.copy(), pd.Series(Y.copy())),
}


def is_polars(data):
    return "polars" in sys.modules and isinstance(data, pl.DataFrame)


def overwrite(data):
    """Write wherever the container's own methods, or scikit-learn, would."""
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            overwrite([data[name] for name in data.dtype.names])
        elif data.dtype == object:
            overwrite(list(data.flat))
        else:
            with suppress(ValueError):
                data.flags.writeable = True
                np.asarray(data)[...] = 0
            if np.ma.is_masked(data):
                data.mask[...] = False
    elif isinstance(data, pd.DataFrame):
        overwrite([column for _, column in data.items()])
    elif isinstance(data, pd.Series):
        overwrite(data.to_numpy())
        data.array[:] = data.array[[0] * len(data)]
    elif is_polars(data) or isinstance(data, pa.Table):
        overwrite([column.to_numpy() for column in data])
        if is_polars(data):
            data[0, 0] = 0.0
    elif scipy.sparse.issparse(data):
        overwrite(data.data)
    elif isinstance(data, dict | Row):
        overwrite(list((data if isinstance(data, dict) else vars(data)).values()))
    elif isinstance(data, list | tuple):
        for item in data:
            overwrite(item)
        if isinstance(data, list):
            data.reverse()


class Overwriter(RegressorMixin, BaseEstimator):
    def __init__(self, write=overwrite):
        self.write = write

    def fit(self, X, y, sample_weight=None, extra=None):
        self.mean_ = float(np.mean(y))
        self.write([X, y, sample_weight, extra])
        return self

    def predict(self, X):
        n_rows = count_rows(X)
        self.write([X])
        return np.full(n_rows, self.mean_)


class StoppingOverwriter:
    task, stops_early = "regression", True

    def fit(self, fold):
        overwrite([*vars(fold).values(), *vars(fold.stop).values()])

    def predict(self, fitted, X):
        return np.zeros(count_rows(X))


def overwriting_scorer(model, X, y, sample_weight=None):
    overwrite([X, y, sample_weight])
    return 0.0


def content(data):
    if isinstance(data, pd.DataFrame | pd.Series):
        return content(data.to_numpy(object))
    if is_polars(data) or isinstance(data, pa.Table):
        return content([column.to_numpy() for column in data])
    if scipy.sparse.issparse(data):
        return content(data.toarray())
    if isinstance(data, np.ndarray):
        return content(data.tolist())
    if isinstance(data, dict):
        return content(list(data.values()))
    return list(map(content, data)) if isinstance(data, list | tuple) else copy.deepcopy(data)


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)


@pytest.mark.usefixtures("without_torch")
@pytest.mark.parametrize("kind", CONTAINERS)
def test_no_path_writes_to_the_input(kind, tmp_path):
    data, y, weights = CONTAINERS[kind](tmp_path), pd.Series(Y.copy()), Y.copy()
    extra, groups = X.tolist(), np.arange(24) // 2
    inputs = [data, y, weights, extra, groups]
    before = content(inputs)
    options = {"cv": BLOCKS, "sample_weight": weights, "groups": groups, "n_jobs": 1}
    result = cvk.evaluate(
        Overwriter(),
        data,
        y,
        scoring={"mae": "mae", "own": overwriting_scorer},
        X_test=data,
        final="refit",
        fit_params={"extra": extra},
        **options,
    )
    result.predict(data)
    result.feature_importances(metric="mae", repeats=1)
    result.feature_importances(metric="own", repeats=1)
    cvk.evaluate(StoppingOverwriter(), data, y, early_stopping="scored_fold", **options)
    cvk.cross_val_predict(Overwriter(), data, y, cv=BLOCKS, params={"extra": extra})
    cvk.cross_validate(
        Overwriter(), data, y, cv=BLOCKS, scoring=overwriting_scorer, return_train_score=True
    )
    cvk.GridSearchCV(Overwriter(), {"write": [overwrite]}, cv=BLOCKS).fit(data, y)
    overwrite(cvk.train_test_split(data, y, shuffle=False))
    assert content(inputs) == before


@pytest.mark.parametrize("kind", sorted(CONTAINERS.keys() - {"arrow", "pandas arrow"}))
def test_the_overwriter_does_change_what_it_is_given(kind, tmp_path):
    data = CONTAINERS[kind](tmp_path)
    before = content(data)
    overwrite(data)
    assert content(data) != before


@pytest.mark.parametrize("kind", CONTAINERS)
@pytest.mark.parametrize("rows", [slice(0, 24), np.arange(24)], ids=["slice", "numbers"])
def test_the_copies_equal_the_original(kind, rows, tmp_path):
    data = CONTAINERS[kind](tmp_path)
    taken = take_rows(data, rows)
    assert content(taken) == content(data)
    if isinstance(data, pd.DataFrame):
        assert taken.dtypes.equals(data.dtypes)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("kind", ["array", "memmap", "polars", "arrow", "tensor", "dataset"])
def test_torch_cannot_write_to_the_input(kind, tmp_path):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X)
    own = {"tensor": tensor, "dataset": torch.utils.data.TensorDataset(tensor)}
    data = own[kind] if kind in own else CONTAINERS[kind](tmp_path)

    def write(inputs):
        part = inputs[0]
        if kind == "dataset":
            part = [part[0][0], part.__getitems__([1])[0][0]]
        elif kind in ("polars", "arrow"):
            part = [column.to_numpy() for column in part]
        for values in part:
            torch.as_tensor(values).zero_()

    watched = tensor.numpy() if kind in own else data
    before = content(watched)
    cvk.evaluate(Overwriter(write), data, Y, cv=BLOCKS, X_test=data, n_jobs=1).predict(data)
    assert content(watched) == before
    if kind == "dataset":
        twin = pickle.loads(pickle.dumps(take_rows(data, np.array([5]))))
        assert twin[0][0].tolist() == X[5].tolist()


@pytest.mark.usefixtures("without_torch")
@pytest.mark.parametrize("last", [Lasso(0.01), Ridge(copy_X=False)], ids=["plain", "shortcut"])
@pytest.mark.parametrize("make", [table, X.copy], ids=["table", "array"])
def test_steps_that_work_in_place_give_scikit_learns_scores(make, last):
    wrap = FunctionTransformer(pd.DataFrame, kw_args={"copy": False})
    data, model = make(), make_pipeline(wrap, StandardScaler(copy=False), last)
    expected = sk.cross_val_score(model, make(), Y)
    np.testing.assert_allclose(cvk.cross_val_score(model, data, Y), expected)
    name = f"{model.steps[-1][0]}__alpha"
    cvk.search(model, {name: [0.1, 1.0]}, data, Y, cv=BLOCKS, X_test=data, n_jobs=1)
    np.testing.assert_array_equal(data, X)


@pytest.mark.usefixtures("without_torch")
def test_a_run_of_rows_of_an_array_is_not_copied():
    assert np.shares_memory(take_rows(X, slice(2, 9)), X)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda a: a,
        lambda a: pa.chunked_array([a]),
        lambda a: pa.table({"y": a}),
        lambda a: pd.Series(pd.arrays.ArrowExtensionArray(a)),
    ],
)
@pytest.mark.parametrize("labels", [["a", "b"], [1, 2]])
def test_nulls_in_an_arrow_dictionary_are_missing_values(wrap, labels):
    truth = wrap(pa.array([*labels, None] * 8).dictionary_encode())
    with pytest.raises(ValueError, match="8 missing values, first at row 2"):
        cvk.evaluate(LogisticRegression(), X, truth)
    with pytest.raises(ValueError, match="8 missing values"):
        cvk.metrics.accuracy_score(truth, labels * 12)
    assert cvk.metrics.accuracy_score(truth[:2], labels) == 1


def test_a_splitter_with_too_many_folds_is_refused_before_it_splits():
    class Untouched(sk.LeaveOneOut):
        def split(self, X, y=None, groups=None):
            raise AssertionError("the folds were listed")

    rows = np.zeros((1_000_001, 1))
    with pytest.raises(ValueError, match="1,000,001 folds, and the limit is 1,000,000"):
        cvk.evaluate(Ridge(), rows, rows[:, 0], cv=Untouched())
