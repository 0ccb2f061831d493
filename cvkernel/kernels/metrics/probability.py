"""Row-wise work on a matrix with a column per class. `codes` always index its columns."""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel, summing_kernel
from cvkernel.kernels.threads import CHUNK_ROWS, map_chunks


@summing_kernel
def _inspect(cells: Array, width: int) -> tuple[int, float]:
    outside = 0
    for i in range(len(cells)):
        outside += not ((cells[i] >= 0) & (cells[i] <= 1))
    gap = 0.0
    if width > 1:
        for start in range(0, len(cells), width):
            total = 0.0
            for column in range(width):
                total += cells[np.uint64(start + column)]
            gap = max(gap, abs(total - 1))
    return outside, gap


def inspect_probabilities(proba: Array) -> tuple[int, float]:
    """Count the values that are NaN or outside 0..1, and find how far a row's sum is from 1."""
    width = 1 if proba.ndim == 1 else proba.shape[1]
    parts = map_chunks(
        lambda rows: _inspect(as_kernel_input(proba[rows]).reshape(-1), width),
        len(proba),
        max(CHUNK_ROWS // width, 1),
    )
    return sum(outside for outside, _ in parts), max(gap for _, gap in parts)


@kernel
def _own_share(codes: Array, proba: Array, tiny: float, out: Array) -> None:
    for row in range(len(codes)):
        if proba.shape[1] == 1:
            share = np.float64(proba[row, 0]) if codes[row] else 1 - np.float64(proba[row, 0])
        else:
            share = np.float64(proba[row, np.uint64(codes[row])])
        out[row] = min(max(share, tiny), 1 - tiny)


def log_likelihoods(codes: Array, proba: Array) -> Array:
    """Return the log of each row's probability for its own class, clipped by the type's epsilon.

    A single column is the probability of class 1.
    """
    out = np.empty(len(codes))
    _own_share(
        as_kernel_input(codes), as_kernel_input(proba), float(np.finfo(proba.dtype).eps), out
    )
    return np.log(out, out=out)  # NumPy's log is vectorised, and Numba's is not


@summing_kernel
def _squared_distances(codes: Array, proba: Array, out: Array) -> None:
    for row in range(len(codes)):
        if proba.shape[1] == 1:
            out[row] = 2 * (np.float64(proba[row, 0]) - (codes[row] != 0)) ** 2
        else:
            total = 0.0
            for column in range(proba.shape[1]):
                total += (np.float64(proba[row, column]) - (column == codes[row])) ** 2
            out[row] = total


def squared_distances(codes: Array, proba: Array) -> Array:
    """Return each row's squared distance from certainty in its own class."""
    out = np.empty(len(codes))
    _squared_distances(as_kernel_input(codes), as_kernel_input(proba), out)
    return out


@kernel
def _classes_ahead(codes: Array, scores: Array, out: Array) -> None:
    for row in range(len(codes)):
        code = np.int64(codes[row])
        own = scores[row, np.uint64(code)]
        ahead = 0
        for column in range(scores.shape[1]):
            ahead += (scores[row, column] > own) | ((scores[row, column] == own) & (column > code))
        out[row] = ahead


def classes_ahead(codes: Array, scores: Array) -> Array:
    """Count the classes that outscore each row's own. The later class wins a tie."""
    out = np.empty(len(codes), np.int32)
    _classes_ahead(as_kernel_input(codes), as_kernel_input(scores), out)
    return out
