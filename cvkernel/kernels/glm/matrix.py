"""`X` as the kernels read it: its layout, its columns' means and variances, and its scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvkernel.kernels.glm.lanes import LANES
from cvkernel.kernels.glm.products import Csr
from cvkernel.kernels.jit import Array, as_kernel_input, kernel, summing_kernel
from cvkernel.kernels.threads import map_chunks

_CHUNK_VALUES = 1 << 19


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
            return as_kernel_input(X)
        # Numba tests each signed index for being negative.
        positions = (as_kernel_input(a).view(f"u{a.itemsize}") for a in (X.indices, X.indptr))
        return Csr(as_kernel_input(X.data), *positions)

    @property
    def chunk_rows(self) -> int:
        """How many rows are worth a call on another thread."""
        n_rows, width = self.source.shape
        return int(max(max(_CHUNK_VALUES, 64 * width) * n_rows // max(self.source.size, 1), 1))

    def packed(self, slopes: Array, intercepts: Any) -> Array:
        """Lay out the coefficients of a fit, which have a row per output, as the passes want."""
        n_outputs, width = slopes.shape
        if self.is_dense:
            packed = by_output = np.zeros((n_outputs, _whole_lanes(width + 1)))
        else:
            packed = np.zeros((width + 1, 1 if n_outputs == 1 else _whole_lanes(n_outputs)))
            by_output = packed.T
        by_output[:n_outputs, :width], by_output[:n_outputs, width] = slopes, intercepts
        return packed

    def unpacked(self, packed: Array, n_outputs: int) -> Array:
        """Copy packed coefficients to a row per output, which ends in its intercept."""
        by_output = packed if self.is_dense else packed.T
        return by_output[:n_outputs, : self.source.shape[1] + 1].copy()


def _whole_lanes(size: int) -> int:
    return -(-size // LANES) * LANES


@kernel
def _dense_deviations(X: Array, counts: Array, first: int, end: int, centres: Array) -> Array:
    sums = np.zeros((len(counts), 2, X.shape[1]))
    for start in range(first, end, 64):
        for sample in range(len(counts)):
            centre, plain, squared = centres[sample], sums[sample, 0], sums[sample, 1]
            for row in range(start, min(start + 64, end)):
                count = counts[sample, row]
                if count:
                    values = X[row]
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
    X: Array, rows: Array, shift: Array, slopes: Array, first: int, out: Array
) -> None:
    line = np.ones(slopes.shape[1])
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for j in range(len(shift)):
            line[j] = X[row, j] - shift[j]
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
