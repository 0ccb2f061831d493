"""The tree kernel's own parts, each against NumPy or scikit-learn."""

import hashlib
from pathlib import Path

import numba
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cvkernel.kernels.trees import builder, replay
from cvkernel.kernels.trees.draws import draw_samples
from cvkernel.kernels.trees.pointers import pointers
from cvkernel.kernels.trees.ranks import rank_dense, rank_sparse

pytestmark = pytest.mark.kernels


def test_an_edit_to_a_helper_renews_the_cache_of_its_kernels():
    files = sorted(Path(builder.__file__).parent.glob("*.py"))
    helpers = [path for path in files if "@kernel" not in path.read_text("utf-8")]
    helpers = [path for path in helpers if path.stem not in ("grower", "ranks")]
    digest = hashlib.sha256("".join(p.read_text("utf-8") for p in helpers).encode()).hexdigest()
    assert digest[:12] == builder.HELPERS_DIGEST, f"Set HELPERS_DIGEST to {digest[:12]!r}."


@given(st.integers(0, 2**32 - 1), st.integers(1, 3000), st.integers(1, 3000), st.booleans())
def test_samples_are_numpys(seed, n_rows, size, is_weighted):
    weights = np.arange(1, n_rows + 1) % 4 * 0.3 if is_weighted else None
    chances = None if weights is None else weights / weights.sum()
    [state], [counts] = draw_samples([seed], n_rows, size, weights)
    drawn = np.random.RandomState(seed).choice(n_rows, size, p=chances)
    assert counts.tolist() == np.bincount(drawn, minlength=n_rows).tolist()
    assert state == np.random.RandomState(seed).randint(2**31 - 1)


cells = st.sampled_from([0.0, -0.0, 1.0, 1 + 1e-9, -2.5, 1e-45, 3e38])


@given(arrays(float, (40, 3), elements=cells | st.sampled_from([np.nan, -np.nan])))
def test_codes_sort_as_float32_values_do(X):
    ranks = rank_dense(X)
    np.testing.assert_array_equal(ranks.values[ranks.codes].reshape(3, 40).T, X.astype("f"))
    for column, values in zip(X.T, np.split(ranks.values, ranks.firsts[1:-1]), strict=True):
        np.testing.assert_array_equal(values, np.unique(column.astype("f")))


@given(arrays(float, (40, 3), elements=cells))
def test_a_sparse_matrix_keeps_every_cell(full):
    X = scipy.sparse.hstack([scipy.sparse.csr_array(full), -scipy.sparse.eye(40, 400)], "csr")
    ranks = rank_sparse(X)
    codes, is_dense = np.tile(ranks.usual, (40, 1)), ranks.offsets >= 0
    codes[:, is_dense] = ranks.codes.reshape(-1, 40).T
    columns = np.repeat(np.arange(403), np.diff(ranks.column_starts))
    codes[ranks.column_rows, columns] = ranks.column_codes
    assert len(ranks.column_rows) >= 40
    np.testing.assert_array_equal(ranks.values[codes], X.toarray().astype("f"))


@numba.njit
def sort(order, size):
    replay._sort(pointers(order), pointers(order).keys, size)


@pytest.mark.parametrize("size", [1, 15, 16, 300, 20_000])
def test_ties_end_in_the_order_that_scikit_learns_sort_leaves(size):
    real_sort = pytest.importorskip("sklearn.utils._sorting").__dict__.get("_py_simultaneous_sort")
    if real_sort is None:
        pytest.skip("this release has another sort")
    places, rng = np.arange(size), np.random.default_rng(0)
    peaked = size - np.abs(2 * places - size)  # whose pivots are so poor that a heap takes over
    for codes in (rng.integers(0, 9, size), rng.integers(0, size, size), places // 2, peaked):
        keys, spare = np.zeros((2, size + 32), np.int64)
        keys[:size], expected = codes << 32 | places, places.copy()
        sort(replay.Order(keys, spare, spare, np.zeros(192, np.int64), *[spare] * 4), size)
        real_sort(codes.astype(np.float32), expected, size, use_three_way_partition=True)
        assert (keys[:size] & 0xFFFFFFFF).tolist() == expected.tolist()
