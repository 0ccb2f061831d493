"""`X` as the kernels read it: its layout, its columns' means and variances, and its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from cvkernel.kernels.jit import Array, as_kernel_input, frozen, kernel, summing_kernel
from cvkernel.kernels.linear.products import Csr, Dense
from cvkernel.kernels.linear.simd import LANES
from cvkernel.kernels.threads import map_chunks

_CHUNK_VALUES = 1 << 19
_LEAST_DENSE = 3
_SPARSE_COST, _FULL_COST = 10, 1.5
"""Beside a cell of an array, the cost of a sparse entry, and of a cell of the fullest columns."""
_SAMPLED_ROWS, _LEAST_WIDTH, _MOST_ENTRIES = 255, 32, 1 << 26


@dataclass(frozen=True, eq=False)
class Matrix:
    """A C-ordered array or a CSR matrix, of float32 or float64."""

    source: Any

    @property
    def is_dense(self) -> bool:
        """Whether it is an array."""
        return isinstance(self.source, np.ndarray)

    @cached_property
    def rows(self) -> Any:
        """What a kernel takes."""
        X = self.source
        if self.is_dense:
            values = as_kernel_input(X)
            return Dense(values, values if X.dtype == np.float64 else frozen(np.empty((0, 0))))
        # Numba tests each signed index for being negative.
        positions = (as_kernel_input(a).view(f"u{a.itemsize}") for a in (X.indices, X.indptr))
        return _frozen_csr(X.data, *positions, np.empty(0, np.intp), np.empty((X.shape[0], 0)))

    @cached_property
    def rows_with_dense_part(self) -> Any:
        """Sparse rows with the fullest columns apart, such as numbers beside one-hot codes."""
        n_rows, width = self.source.shape
        columns = np.flatnonzero(_column_sizes(self.rows.indices, width) > n_rows / 2)
        if len(columns) < _LEAST_DENSE:
            return self.rows
        places, dense = np.full(width, -1), np.zeros((n_rows, _whole_lanes(len(columns))))
        places[columns] = np.arange(len(columns))
        return _frozen_csr(*_move_columns(self.rows, places, dense), columns, dense)

    @cached_property
    def less_modes(self) -> "tuple[Matrix, Array] | None":
        """An array as sparse rows plus a value per column, if passes over those are much quicker.

        Dummies are so, also once they are scaled.
        """
        n_rows, width = self.source.shape
        if not self.is_dense or width < _LEAST_WIDTH:
            return None
        sample = self.source[np.linspace(0, n_rows - 1, _SAMPLED_ROWS).astype(np.intp)]
        modes = np.sort(sample, axis=0)[_SAMPLED_ROWS // 2].astype(np.float64)
        shares = (sample != modes).mean(axis=0)
        cost = np.where(shares > 0.5, _FULL_COST, _SPARSE_COST * shares).mean()
        if cost > 0.5 or n_rows * shares.sum() > _MOST_ENTRIES:
            return None
        parts = map_chunks(
            lambda rows: _differences(self.rows, rows.start, rows.stop, modes),
            n_rows,
            self.chunk_rows,
        )
        data, indices, sizes = map(np.concatenate, zip(*parts, strict=True))
        rows = scipy.sparse.csr_matrix(
            (data, indices, np.append(0, sizes.cumsum())), (n_rows, width)
        )
        return Matrix(rows), modes

    @property
    def chunk_rows(self) -> int:
        """How many rows are worth a call on another thread."""
        n_rows, width = self.source.shape
        return int(max(max(_CHUNK_VALUES, 64 * width) * n_rows // max(self.source.size, 1), 1))

    def packed(self, slopes: Array, intercepts: Any) -> Array:
        """Lay out the coefficients of a fit, which have a row per output, as the passes want."""
        n_outputs, width = slopes.shape
        if self.is_dense:
            packed = by_output = np.zeros((n_outputs, _whole_lanes(width) + LANES))
        else:
            packed = np.zeros((width + 1, 1 if n_outputs == 1 else _whole_lanes(n_outputs)))
            by_output = packed.T
        by_output[:n_outputs, :width], by_output[:n_outputs, -1] = slopes, intercepts
        return packed

    def unpacked(self, packed: Array, n_outputs: int) -> Array:
        """Copy packed coefficients to a row per output, which ends in its intercept."""
        by_output = packed if self.is_dense else packed.T
        return np.hstack(
            [by_output[:n_outputs, : self.source.shape[1]], by_output[:n_outputs, -1:]]
        )


def _frozen_csr(*parts: Array) -> Csr:
    return Csr(*map(as_kernel_input, parts))


@kernel
def _differences(X: Dense, first: int, end: int, modes: Array) -> tuple[Array, Array, Array]:
    """Return the values, columns and row sizes of some rows less `modes`, without the zeros."""
    sizes, size = np.zeros(end - first, np.int64), 0
    for row in range(first, end):
        values, own = X.values[row], 0
        for j in range(len(modes)):
            own += values[j] != modes[j]
        sizes[row - first], size = own, size + own
    data, indices, size = np.empty(size), np.empty(size, np.int32), 0
    for row in range(first, end):
        values = X.values[row]
        for j in range(len(modes)):
            if values[j] != modes[j]:
                data[size], indices[size], size = values[j] - modes[j], j, size + 1
    return data, indices, sizes


@kernel
def _column_sizes(indices: Array, width: int) -> Array:
    sizes = np.zeros(width, np.int64)
    for j in indices:
        sizes[j] += 1
    return sizes


@kernel
def _move_columns(X: Csr, places: Array, dense: Array) -> tuple[Array, Array, Array]:
    """Add each column that has a place to `dense`, and return the arrays of the rest."""
    size = 0
    for j in X.indices:
        size += places[j] < 0
    data, indices = np.empty(size, X.data.dtype), np.empty(size, X.indices.dtype)
    indptr, size = np.zeros(len(X.indptr), X.indptr.dtype), 0
    for row in range(len(dense)):
        for entry in range(X.indptr[row], X.indptr[row + 1]):
            j = X.indices[entry]
            if places[j] >= 0:
                dense[row, places[j]] += X.data[entry]
            else:
                data[size], indices[size], size = X.data[entry], j, size + 1
        indptr[row + 1] = size
    return data, indices, indptr


def _whole_lanes(size: int) -> int:
    return -(-size // LANES) * LANES


@kernel
def _dense_deviations(X: Dense, counts: Array, first: int, end: int, centres: Array) -> Array:
    sums = np.zeros((len(counts), 2, centres.shape[1]))
    for start in range(first, end, 64):
        for sample in range(len(counts)):
            centre, plain, squared = centres[sample], sums[sample, 0], sums[sample, 1]
            for row in range(start, min(start + 64, end)):
                count = counts[sample, row]
                if count:
                    values = X.values[row]
                    for j in range(len(values)):
                        deviation = values[j] - centre[j]
                        plain[j] += count * deviation
                        squared[j] += count * deviation * deviation
    return sums


@kernel
def _sparse_deviations(X: Csr, counts: Array, first: int, end: int, centres: Array) -> Array:
    sums = np.zeros((len(counts), 2, centres.shape[1]))
    for sample in range(len(counts)):
        centre, stored, size = centres[sample], np.zeros(centres.shape[1]), 0
        for row in range(first, end):
            count = counts[sample, row]
            if count:
                size += count
                for entry in range(X.indptr[row], X.indptr[row + 1]):
                    j = X.indices[entry]
                    deviation = X.data[entry] - centre[j]
                    stored[j] += count
                    sums[sample, 0, j] += count * deviation
                    sums[sample, 1, j] += count * deviation * deviation
        for j in range(len(centre)):
            sums[sample, 0, j] -= (size - stored[j]) * centre[j]
            sums[sample, 1, j] += (size - stored[j]) * centre[j] * centre[j]
    return sums


def column_moments(X: Matrix, counts: Array) -> tuple[Array, Array]:
    """Return each sample's means and variances. It holds each row `counts[sample]` times."""
    deviations = _dense_deviations if X.is_dense else _sparse_deviations
    n_rows, sizes = X.source.shape[0], counts.sum(axis=1)[:, None, None]
    means = np.zeros((len(counts), X.source.shape[1]))

    def of_chunk(rows: slice) -> Array:
        return deviations(X.rows, counts, rows.start, rows.stop, means)

    for _ in range(2):  # the second pass is about the first one's means, so it loses no digits
        found = sum(map_chunks(of_chunk, n_rows, max(X.chunk_rows, n_rows // 64))) / sizes
        means += found[:, 0]
    return means, np.maximum(found[:, 1] - found[:, 0] ** 2, 0)


@summing_kernel
def _dense_scores(
    X: Dense, rows: Array, shift: Array, slopes: Array, first: int, out: Array
) -> None:
    line = np.ones(slopes.shape[1])
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for j in range(len(shift)):
            line[j] = X.values[row, j] - shift[j]
        for k in range(len(slopes)):
            score = 0.0
            for j in range(len(line)):
                score += line[j] * slopes[k, j]
            out[k, first + i] = score


def linear_scores(X: Matrix, rows: Array | None, shift: Array, slopes: Array) -> Array:
    """Apply each row of `slopes`, which ends in an intercept, to some or all rows less `shift`."""
    if not X.is_dense:
        part = X.source if rows is None else X.source[rows]
        return np.array([part @ line[:-1] + line[-1] for line in slopes])
    chosen = as_kernel_input(
        np.arange(len(X.source)) if rows is None else np.asarray(rows, np.intp)
    )
    scores = np.empty((len(slopes), len(chosen)))

    def fill(part: slice) -> None:
        _dense_scores(X.rows, chosen[part], shift, slopes, part.start, scores)

    map_chunks(fill, len(chosen), max(X.chunk_rows // len(slopes), 256))
    return scores
