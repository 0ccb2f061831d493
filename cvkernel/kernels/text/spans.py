"""Find, number and sort the n-grams of a text, as spans of its UTF-8 bytes.

A text has fewer than 2**31 bytes. A zero byte is kept to end a document or a term.
"""

from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel

_SPACE = 32
_IN_WORD = np.array([byte > 127 or chr(byte).isalnum() or chr(byte) == "_" for byte in range(256)])


@kernel
def _split_words(text: Array, in_word: Array, out: Array, starts: Array, bounds: Array) -> int:
    size = length = n_words = n_documents = 0
    for byte in text:
        # Store first and then decide what to keep: the ends of words can't be predicted.
        inside = in_word[byte] != 0
        out[size + length] = byte if inside else _SPACE
        is_whole = (not inside) & (length > 1)
        size += is_whole * (length + 1)
        n_words += is_whole
        starts[n_words] = size
        length = inside * (length + 1)
        if byte == 0:
            n_documents += 1
            bounds[n_documents] = n_words
    return n_words


def split_words(text: Array, n_documents: int) -> tuple[Array, Array, Array]:
    """Keep the runs of two or more letters, digits, underscores or bytes beyond ASCII.

    Returns those words with a space after each, their bounds in that text, and the bounds of the
    documents among the words.
    """
    out, starts = np.empty(len(text), np.uint8), np.empty(len(text) // 3 + 1, np.int64)
    bounds, starts[0] = np.zeros(n_documents + 1, np.int64), 0
    n_words = _split_words(as_kernel_input(text), as_kernel_input(_IN_WORD), out, starts, bounds)
    return out[: starts[n_words]], starts[: n_words + 1], bounds


@kernel
def _ngram_spans(
    units: Array, segments: Array, sizes: Array, keeps_short: bool, bounds: Array, spans: Array
) -> None:
    at = 0
    for segment in range(len(segments) - 1):
        first, length = segments[segment], segments[segment + 1] - segments[segment]
        shortest = min(sizes[0], length) if keeps_short else sizes[0]
        for size in range(shortest, min(sizes[1], length) + 1):
            if len(spans):
                for i in range(length - size + 1):
                    spans[at + i, 0] = units[first + i]
                    spans[at + i, 1] = units[first + i + size] - sizes[2]
            at += length - size + 1
        bounds[segment + 1] = at


def ngram_spans(
    units: Array, segments: Array, sizes: tuple[int, int], separator: int, keeps_short: bool
) -> tuple[Array, Array]:
    """Return the start and end of each segment's n-grams, and the segments' bounds among them.

    `units` bounds the words or characters, each of which ends in `separator` spare bytes, and
    `segments` bounds runs of units. With `keeps_short`, one too short for an n-gram counts as one.
    """
    units, segments = as_kernel_input(units), as_kernel_input(segments)
    shape = np.array([*sizes, separator], np.int64)
    bounds = np.zeros(len(segments), np.int64)
    _ngram_spans(units, segments, shape, keeps_short, bounds, np.empty((0, 2), np.int32))
    spans = np.empty((bounds[-1], 2), np.int32)
    _ngram_spans(units, segments, shape, keeps_short, bounds, spans)
    return spans, bounds


@kernel
def _doubled(slots: Array) -> Array:
    larger = np.zeros(2 * len(slots), np.uint64)
    mask = np.uint64(len(larger) - 1)
    for entry in slots:
        if entry:
            slot = entry >> np.uint64(32) & mask
            while larger[slot]:
                slot = (slot + np.uint64(1)) & mask
            larger[slot] = entry
    return larger


@kernel
def _number_spans(text: Array, spans: Array, ids: Array, distinct: Array) -> int:
    """A slot has a span's hash in its upper half, and its number plus one in the lower."""
    slots, count, half = np.zeros(1024, np.uint64), 0, np.uint64(32)
    for i in range(len(spans)):
        start, length = np.uint64(spans[i, 0]), np.uint64(spans[i, 1] - spans[i, 0])
        state = np.uint64(0)
        for at in range(length):
            state = state * np.uint64(257) + text[start + np.uint64(at)]
        state = ((state ^ state >> half) * np.uint64(0x9E3779B97F4A7C15)) >> half
        mask = np.uint64(len(slots) - 1)
        slot, found = state & mask, -1
        while found < 0 and slots[slot]:
            if slots[slot] >> half == state:
                other: Any = np.int64(slots[slot] & np.uint64(0xFFFFFFFF)) - 1
                begin = np.uint64(distinct[other, 0])
                if np.uint64(distinct[other, 1]) - begin == length:
                    found = other
                    for at in range(length):
                        if text[start + np.uint64(at)] != text[begin + np.uint64(at)]:
                            found = -1
                            break
            slot = (slot + np.uint64(1)) & mask
        if found < 0:
            distinct[count, 0], distinct[count, 1] = spans[i, 0], spans[i, 1]
            found, count = count, count + 1
            slots[slot] = state << half | np.uint64(count)
            if 2 * count > len(slots):
                slots = _doubled(slots)
        ids[i] = found
    return count


def number_spans(text: Array, spans: Array) -> tuple[Array, Array]:
    """Give spans with the same bytes the same number. Also returns a span for each number."""
    ids, distinct = np.empty(len(spans), np.int32), np.empty_like(spans)
    count = _number_spans(as_kernel_input(text), as_kernel_input(spans), ids, distinct)
    return ids, distinct[:count].copy()


@kernel
def _join_spans(text: Array, spans: Array, separator: int, out: Array) -> None:
    size = 0
    for i in range(len(spans)):
        for at in range(spans[i, 0], spans[i, 1]):
            out[size] = text[at]
            size += 1
        out[size] = separator
        size += 1


def join_spans(text: Array, spans: Array, separator: int) -> tuple[Array, Array]:
    """Copy out the spans with a byte after each, and return that text and their bounds in it."""
    bounds = np.concatenate([[0], np.cumsum(spans[:, 1] - spans[:, 0] + 1, dtype=np.int64)])
    out = np.empty(bounds[-1], np.uint8)
    _join_spans(as_kernel_input(text), as_kernel_input(spans), separator, out)
    return out, bounds


@kernel
def _sort_keys(text: Array, spans: Array, depth: int, keys: Array) -> None:
    for i in range(len(spans)):
        key = np.uint64(0)
        for at in range(spans[i, 0] + depth, spans[i, 0] + depth + 4):
            key = key << np.uint64(8) | np.uint64(text[at] if at < spans[i, 1] else 0)
        keys[i] = keys[i] << np.uint64(32) | key


def sort_spans(text: Array, spans: Array) -> Array:
    """Return the order of distinct spans by their bytes, which is also Python's order of text."""
    order, tied = np.arange(len(spans)), np.arange(len(spans))
    keys, depth = np.zeros(len(spans), np.uint64), 0
    while len(tied):  # each round sorts the runs that still tie by their next four bytes
        rows = order[tied]
        _sort_keys(as_kernel_input(text), as_kernel_input(spans.take(rows, axis=0)), depth, keys)
        ranks = keys.argsort()
        order[tied], keys = rows[ranks], keys[ranks]
        is_new = np.concatenate([[True], keys[1:] != keys[:-1], [True]])
        still = ~(is_new[:-1] & is_new[1:])
        tied, keys, depth = tied[still], is_new[:-1].cumsum(dtype=np.uint64)[still], depth + 4
    return order
