"""Passes over `X`, a chunk at a time, that serve all folds at once."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cvkernel.kernels.folds.split import is_increasing, rows_by_id
from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.moments import Moments, merge, moments_by_set
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.shortcuts.linear.moments.solver import Score
from cvkernel_adapters.shortcuts.matching.dense import on_threads, read_rows

MOST_SUMS = 1 << 24
"""How many numbers the statistics of one pass may hold."""
CHUNK_VALUES = 1 << 22
_BLOCK_VALUES = 1 << 16
"""A set's rows of one chunk, which should stay in cache."""


class Request(NamedTuple):
    """Some rows, and a function that makes `n_outputs` rows of scores for them."""

    rows: Array
    n_outputs: int
    score: Score


def row_chunks(X: Any, n_sets: int, least_block: int = 0) -> list[slice]:
    """Cut the rows into chunks that hold a block for each set."""
    (n_rows, width), block = X.shape, max(_BLOCK_VALUES, least_block)
    return chunks(n_rows, max(min(n_sets * block, CHUNK_VALUES) // (width + 1), 256))


def stream_moments(
    X: Any,
    targets: Callable[[slice], Array],
    weights: Array | None,
    sets: Callable[[slice], Array],
    n_sets: int,
    *,
    diagonal: bool = False,
) -> Moments:
    """Return the moments of `X` and the targets side by side, for each set of rows."""

    def of_chunk(rows: slice) -> Moments:
        part = None if weights is None else weights[rows]
        order = rows_by_id(sets(rows), n_sets)
        return moments_by_set(read_rows(X, rows), targets(rows), part, *order, diagonal=diagonal)

    size = (X.shape[1] + 1) ** (1 if diagonal else 2)
    parts = row_chunks(X, n_sets, 4 * size)  # or merging the blocks would cost more than they do
    # The runs are fixed, so that the number of threads changes no result.
    n_runs = min(max(MOST_SUMS // (n_sets * size), 1), 16)
    runs = [parts[run] for run in chunks(len(parts), -(-len(parts) // n_runs))]
    return reduce(merge, on_threads(lambda run: reduce(merge, map(of_chunk, run)), runs))


def stream_scores(X: Any, requests: Mapping[int, Request]) -> dict[int, Array]:
    """Answer each fold's request, with a column per row."""
    if not requests:
        return {}
    parts = row_chunks(X, len(requests) + 1)
    edges = [*(rows.start for rows in parts), X.shape[0]]
    orders = {f: np.argsort(r.rows) for f, r in requests.items() if not is_increasing(r.rows)}
    wanted = {f: r.rows[orders[f]] if f in orders else r.rows for f, r in requests.items()}
    bounds = {
        fold: np.searchsorted(rows, np.array(edges, rows.dtype)) for fold, rows in wanted.items()
    }
    found = {fold: np.empty((r.n_outputs, len(r.rows))) for fold, r in requests.items()}

    def score(position: int) -> None:
        chunk = read_rows(X, parts[position])
        for fold, request in requests.items():
            own = slice(*bounds[fold][position : position + 2])
            if len(rows := wanted[fold][own]):
                is_whole = len(rows) == len(chunk) and is_increasing(rows)
                block = chunk if is_whole else chunk.take(rows - edges[position], axis=0)
                scores = request.score(block, rows)
                found[fold][:, orders[fold][own] if fold in orders else own] = scores

    on_threads(score, range(len(parts)))
    return found
