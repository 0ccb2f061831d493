"""The kernels against NumPy, and what they promise about threads, forks and caches."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvkernel as cvk
from cvkernel.data.labels import encode_labels
from cvkernel.kernels.folds.split import split_sets
from cvkernel.kernels.gather import gather
from cvkernel.kernels.threads import CHUNK_ROWS, core_budget
from tests.scripts import run_script

pytestmark = pytest.mark.kernels
LONG = 2 * CHUNK_ROWS + 12_345
seeds = st.integers(0, 2**32 - 1)


@pytest.fixture(autouse=True, scope="module")
def _kernels_at_every_size():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cvkernel.kernels.folds.shuffle.SHORTEST", 0)
        patch.setattr("cvkernel.kernels.labels.FEW_ROWS", 0)
        yield


def test_another_bit_generator():
    ours, theirs = (np.random.RandomState(np.random.PCG64(0)) for _ in range(2))
    np.testing.assert_array_equal(cvk.permutation(9000, ours), theirs.permutation(9000))


@given(
    st.integers(0, 70) | st.sampled_from([623, 624, 625, 2**15 + 1, 2**15 + 2, 2**16 + 1]), seeds
)
def test_permutation_is_numpys(n, seed):
    ours, theirs = cvk.permutation(n, seed), np.random.RandomState(seed).permutation(n)
    assert ours.dtype == np.intp  # NumPy's has 32 bits on Windows
    np.testing.assert_array_equal(ours, theirs)


@given(st.integers(0, 2000), st.integers(0, 700), seeds)
def test_a_generator_is_left_where_numpy_would_leave_it(n, used, seed):
    ours, theirs = np.random.RandomState(seed), np.random.RandomState(seed)
    for rng in (ours, theirs):
        rng.normal(size=used)
    np.testing.assert_array_equal(cvk.permutation(n, ours), theirs.permutation(n))
    np.testing.assert_array_equal(ours.normal(size=3), theirs.normal(size=3))


@pytest.mark.parametrize(
    "arguments", [(-1, 0), (2.5, 0), (2**31, 0), (5, -1), (5, "seed"), (5, 2**32)]
)
def test_permutation_refuses(arguments):
    with pytest.raises(ValueError, match=r"must be|limit"):
        cvk.permutation(*arguments)


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "f2", "?", "U3", "S5", "c16", "M8[s]", "O"])
@pytest.mark.parametrize("layout", ["C", "F", "strided", "column", "cube"])
def test_gather_is_fancy_indexing(dtype, layout):
    rng = np.random.default_rng(0)
    array = rng.integers(0, 99, (20_000, 12)).astype(dtype)
    array = {
        "F": np.asfortranarray(array),
        "strided": array[:, ::2],
        "column": array.ravel(),
        "cube": array.reshape(-1, 3, 4),
    }.get(layout, array)
    rows = rng.integers(
        0, len(array), 300_000 if dtype in ("f8", "f4", "?") or layout == "column" else 30_000
    )
    taken = gather(array, rows)
    assert taken.dtype == array.dtype
    assert taken.flags.writeable
    np.testing.assert_array_equal(taken, array[rows])


@pytest.mark.parametrize("row", [-1, 10**6, 2**62])
def test_gather_never_reads_out_of_bounds(row):
    with pytest.raises(IndexError):
        gather(np.zeros((10**6, 2)), np.append(np.arange(10**6), row))


@pytest.mark.parametrize(
    "distinct",
    [
        [3, -2, 7],
        [2**63 - 1, -(2**63), 0],
        np.array([2**64 - 1, 0], np.uint64),
        [0.0, -0.0, 1e300, 0.5],
        ["b", "", "ü中"],
        [True, False],
        np.arange(700) * 10**7,
    ],
    ids=str,
)
@pytest.mark.parametrize("n_rows", [50, LONG])
def test_encoding_is_numpys_unique(distinct, n_rows):
    values = np.random.default_rng(0).choice(np.asarray(distinct), n_rows)
    labels, (classes, codes) = encode_labels(values, "y"), np.unique(values, return_inverse=True)
    np.testing.assert_array_equal(labels.classes, classes)
    np.testing.assert_array_equal(labels.codes, codes)


def answers(_=None):
    rng = np.random.default_rng(0)
    y, score, weights = rng.integers(0, 2, LONG), rng.normal(size=LONG), rng.random(LONG)
    return (
        cvk.metrics.mean_absolute_error(y, score, sample_weight=weights),
        cvk.metrics.roc_auc_score(y, score),
        cvk.metrics.f1_score(y, score > 0, sample_weight=weights),
        int(cvk.make_folds(LONG, stratify=y)[3][0].sum()),
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_change_no_bit():
    expected = answers()
    for cores in (1, 5):
        with core_budget(cores):
            assert answers() == expected
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(answers, range(4))) == {expected}
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(answers).get(60) == expected


def run(script, **env):
    return run_script(script, **env).split()


def test_import_and_the_core_load_no_framework():
    heavy = "{'sklearn', 'torch', 'keras', 'catboost', 'lightgbm', 'xgboost', 'matplotlib'}"
    script = f"""
import sys, cvkernel as cvk
y = [0, 1] * 10
import cvkernel.tuning.search
assert callable(cvk.search) and cvk.evaluate and cvk.adapters
cvk.from_predictions(y, y, cvk.make_folds(20, stratify=y), scoring="f1").summary()
print(*{heavy} & sys.modules.keys())
"""
    assert run(script) == []


def test_kernels_run_with_nowhere_to_cache():
    script = """
import cvkernel as cvk
from cvkernel.kernels.folds.shuffle import _temper
print(_temper._cache.own_folder, cvk.permutation(5, 0)[0])
"""
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": os.devnull + "/none",
    }
    if tuple(map(int, pytest.importorskip("numba").__version__.split(".")[:2])) < (0, 62):
        pytest.skip("this Numba can't be told where to look for a cache")
    assert run(script, **nowhere) == ["None", "2"]


@pytest.mark.parametrize("dtype", [object, "string[python]"])
def test_labels_that_differ_after_a_zero_byte_stay_apart(dtype):
    texts = ["a\0y", "a", "a\0x", "a"]
    labels = encode_labels(pd.Series(texts, dtype=dtype), "y")
    assert labels.classes[labels.codes].tolist() == texts
    with pytest.raises(ValueError, match="missing"):
        encode_labels(pd.Series([*texts, None], dtype=dtype), "y")


@given(st.lists(st.sets(st.integers(0, 19), min_size=1), max_size=6))
def test_rows_share_a_set_if_the_same_splits_took_them(splits):
    ids, count = np.full(20, -1, np.int8), 0
    for rows in map(list, splits):
        new, taken = split_sets(ids, count, np.array(rows))
        assert taken == dict(zip(ids[rows].tolist(), new[rows].tolist(), strict=True))
        ids, count = new, int(new.max()) + 1
    marks = [tuple(row in rows for rows in splits) for row in range(20)]
    assert len(set(zip(ids, marks, strict=True))) == len(set(ids)) == len(set(marks))
    assert [any(mark) for mark in marks] == (ids >= 0).tolist()
    assert count == len(set(ids[ids >= 0]))
