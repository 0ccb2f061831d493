"""Count numbered terms by document, and cut the matrix of some documents from those counts."""

from typing import NamedTuple

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel


class TermCounts(NamedTuple):
    """Sparse rows: each document's distinct terms in order of appearance, and their counts."""

    counts: Array
    terms: Array
    bounds: Array


class Frequencies(NamedTuple):
    """For each term, the documents that hold it and its total count. `seen` lists them as met."""

    documents: Array
    totals: Array
    seen: Array


@kernel
def _count_terms(ids: Array, bounds: Array, places: Array, out: TermCounts) -> None:
    counts, terms, ends = out
    size = 0
    for document in range(len(bounds) - 1):
        first = size
        for term in ids[bounds[document] : bounds[document + 1]]:
            if places[term] >= first:
                counts[places[term]] += 1
            else:
                places[term], terms[size], counts[size] = size, term, 1
                size += 1
        ends[document + 1] = size


def count_terms(ids: Array, bounds: Array, n_terms: int) -> TermCounts:
    """Count the `ids` of each document, between its `bounds`."""
    out = TermCounts(np.empty_like(ids), np.empty_like(ids), np.zeros_like(bounds))
    _count_terms(as_kernel_input(ids), as_kernel_input(bounds), np.full(n_terms, -1, np.int32), out)
    return TermCounts(out.counts[: out.bounds[-1]], out.terms[: out.bounds[-1]], out.bounds)


@kernel
def _renumber(source: TermCounts, numbers: Array) -> None:
    counts, terms, bounds = source
    size = at = 0
    for document in range(1, len(bounds)):
        while at < bounds[document]:
            counts[size], terms[size] = counts[at], numbers[terms[at]]
            size += terms[size] >= 0
            at += 1
        bounds[document] = size


def keep_terms(source: TermCounts, kept: Array, n_terms: int) -> TermCounts:
    """Drop all other terms, and number the `kept` by their places. This overwrites `source`."""
    numbers = np.full(n_terms, -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    _renumber(source, numbers)
    size = source.bounds[-1]
    return TermCounts(source.counts[:size].copy(), source.terms[:size].copy(), source.bounds)


@kernel
def _frequencies(source: TermCounts, rows: Array, out: Frequencies) -> int:
    counts, terms, bounds = source
    documents, totals, seen = out
    n_seen = 0
    for row in rows:
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            term = np.uint32(terms[at])
            seen[n_seen] = term
            n_seen += documents[term] == 0
            documents[term] += 1
            totals[term] += counts[at]
    return n_seen


def frequencies(source: TermCounts, rows: Array, n_terms: int) -> Frequencies:
    """Count the terms of some documents, which are read in the order of `rows`."""
    documents, totals, seen = np.zeros((3, n_terms + 1), np.int64)
    n_seen = _frequencies(source, _as_rows(rows), Frequencies(documents, totals, seen))
    return Frequencies(documents[:-1], totals[:-1], seen[:n_seen])


@kernel
def _by_term(source: TermCounts, rows: Array, cursors: Array, cells: Array, sizes: Array) -> None:
    counts, terms, bounds = source
    for i in range(len(rows)):
        row, size = rows[i], 0
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            term = np.uint32(terms[at])
            cell = cursors[term]
            if cell >= 0:
                cells[cell] = i << 32 | counts[at]
                cursors[term] = cell + 1
                size += 1
        sizes[i] = size


@kernel
def _by_row(cells: Array, ends: Array, columns: Array, cursors: Array, out: TermCounts) -> None:
    counts, terms = out.counts, out.terms
    cell = 0
    for i in range(len(ends)):
        while cell < ends[i]:
            row = np.uint32(cells[cell] >> 32)
            at = np.uint64(cursors[row])
            counts[at], terms[at] = cells[cell] & 0xFFFFFFFF, columns[i]
            cursors[row] += 1
            cell += 1


def select_terms(
    source: TermCounts, rows: Array, order: Array, columns: Array, documents: Array
) -> TermCounts:
    """Return some rows with only the terms in `order`, listed in that order as their `columns`.

    `documents` counts the rows that hold each term. Going by term and back sorts all rows at once.
    """
    ends = np.cumsum(documents[order])
    cursors, size = np.full(len(documents), -1, np.int32), int(ends[-1])
    cursors[order] = ends - documents[order]
    cells, bounds = np.empty(size, np.int64), np.zeros(len(rows) + 1, np.int64)
    _by_term(source, _as_rows(rows), cursors, cells, bounds[1:])
    out = TermCounts(np.empty(size, np.int32), np.empty(size, np.int32), np.cumsum(bounds))
    _by_row(cells, ends, columns.astype(np.int32), out.bounds.copy(), out)
    return out


@kernel
def weigh_rows(data: Array, columns: Array, bounds: Array, factors: Array, norm: int) -> None:
    """Multiply positive sparse rows by `factors`. A `norm` of 1 or 2 then gives each length 1."""
    for row in range(len(bounds) - 1):
        values, first, total = data[bounds[row] : bounds[row + 1]], np.uint64(bounds[row]), 0.0
        for at in range(len(values)):
            values[at] *= factors[np.uint32(columns[first + np.uint64(at)])]
            total += values[at] * values[at] if norm == 2 else values[at]
        if norm:
            length = np.sqrt(total) if norm == 2 else total
            for at in range(len(values)):
                values[at] /= length


def _as_rows(rows: Array) -> Array:
    return as_kernel_input(rows.astype(np.int64, copy=False))
