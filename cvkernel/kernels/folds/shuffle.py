"""Fisher-Yates shuffles on NumPy's legacy MT19937 stream.

Drawing the words that `RandomState.shuffle` would draw is what makes our splits identical to
scikit-learn's. The speed comes from doing it in blocks: one branch-free loop finds the swap
partners, and a second swaps, so that its cache misses overlap.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from cvkernel.kernels.jit import Array, kernel
from cvkernel.kernels.threads import map_chunks, segments_of, single_segment

SHORTEST = 4000
_WORDS = 624
_LAG = 397
_BLOCK = 32768
_AHEAD = 256
"""Swaps between asking for a partner and using it: enough to cover a miss to main memory."""
# A stream is one uint32 array: the generator's key, its tempered words, and the next word's place.
_PLACE = 2 * _WORDS


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading `array[index]` for writing. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (1, 3, 1))])

    return types.void(array, types.uint64), generate


@kernel
def _twist(stream: Array) -> None:
    for i in range(_WORDS - _LAG):
        mixed = (stream[i] & 0x80000000) | (stream[i + 1] & 0x7FFFFFFF)
        stream[i] = stream[i + _LAG] ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)
    for i in range(_LAG - 1):
        mixed = (stream[i + 227] & 0x80000000) | (stream[i + 228] & 0x7FFFFFFF)
        stream[i + 227] = stream[i] ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)
    mixed = (stream[_WORDS - 1] & 0x80000000) | (stream[0] & 0x7FFFFFFF)
    stream[_WORDS - 1] = stream[_LAG - 1] ^ (mixed >> 1) ^ (-(mixed & 1) & 0x9908B0DF)


@kernel
def _temper(stream: Array) -> None:
    for i in range(_WORDS):
        word = stream[i]
        word = np.uint32(word ^ (word >> 11))
        word = np.uint32(word ^ ((word << 7) & 0x9D2C5680))
        word = np.uint32(word ^ ((word << 15) & 0xEFC60000))
        stream[_WORDS + i] = word ^ (word >> 18)


@kernel
def _draw_partners(stream: Array, top: int, partners: Array) -> None:
    """Draw the swap partners of positions `top`, `top - 1`, ... by masked rejection."""
    position: Any = top
    last = top - len(partners)
    place: Any = np.int64(stream[_PLACE])
    mask = 1
    while mask < top:
        mask = 2 * mask + 1
    while position > last:
        if place == _WORDS:
            _twist(stream)
            _temper(stream)
            place = np.int64(0)
        if position <= mask >> 1:
            mask >>= 1
        # Few enough words that neither the mask changes nor `partners` overflows.
        count = min(_WORDS - place, position - max(last, mask >> 1))
        words = stream[_WORDS + place : _WORDS + place + count]
        for i in range(len(words)):
            partner = words[i] & mask
            partners[np.uint64(top - position)] = partner
            position -= np.uint64(partner) <= np.uint64(position)
        place += count
    stream[_PLACE] = place


@kernel
def _shuffle_segments(values: Array, bounds: Array, stream: Array, buffer: Array) -> None:
    for segment in range(len(bounds) - 1):
        part = values[bounds[segment] : bounds[segment + 1]]
        top = len(part) - 1
        while top > 0:
            partners = buffer[: min(top, len(buffer))]
            _draw_partners(stream, top, partners)
            for i in range(len(partners)):
                _prefetch(part, np.uint64(partners[min(i + _AHEAD, len(partners) - 1)]))
                here, there = np.uint64(top - i), partners[i]
                part[here], part[there] = part[there], part[here]
            top -= len(partners)


@kernel
def _undo_swaps(values: Array, partners: Array) -> None:
    for i in range(len(partners)):
        _prefetch(values, np.uint64(partners[max(len(partners) - _AHEAD - i, 0)]))
        here, there = np.uint64(i + 1), partners[np.uint64(len(partners) - 1 - i)]
        values[here], values[there] = values[there], values[here]


@contextmanager
def _stream(rng: np.random.RandomState) -> Iterator[Array]:
    """Lend the generator's state to the kernels, and advance it as they did."""
    state: Any = rng.get_state(legacy=False)
    stream = np.empty(_PLACE + 1, np.uint32)
    stream[:_WORDS] = state["state"]["key"]
    stream[_PLACE] = min(max(state["state"]["pos"], 0), _WORDS)
    _temper(stream)
    yield stream
    # set_state reads a list many times faster than an array.
    state["state"] = {"key": stream[:_WORDS].tolist(), "pos": int(stream[_PLACE])}
    rng.set_state(state)


def _leave_to_numpy(size: int, rng: np.random.RandomState) -> bool:
    """Few values don't repay moving the state, and another generator has another stream."""
    return size < SHORTEST or type(rng._bit_generator) is not np.random.MT19937


def shuffle_segments(values: Array, bounds: Array, rng: np.random.RandomState) -> None:
    """Shuffle each `values[bounds[i]:bounds[i + 1]]` in turn, as `rng.shuffle` would."""
    if _leave_to_numpy(len(values) + 100 * len(bounds), rng):
        for segment in segments_of(bounds):
            rng.shuffle(values[segment])
        return
    with _stream(rng) as stream:
        _shuffle_segments(values, bounds, stream, np.empty(_BLOCK, np.uint32))


def unshuffle(values: Array, rng: np.random.RandomState) -> None:
    """Move each `values[i]` to position `rng.permutation(len(values))[i]`, in place.

    Undoing the swaps on one-byte values stays in cache, where scattering through a permutation
    would not.
    """
    if _leave_to_numpy(len(values), rng):
        values[rng.permutation(len(values))] = values.copy()
        return
    partners = np.empty(max(len(values) - 1, 0), np.uint32)
    with _stream(rng) as stream:
        _draw_partners(stream, len(partners), partners)
    _undo_swaps(values, partners)


def permute(n: int, rng: np.random.RandomState) -> Array:
    """Return what `rng.permutation(n)` would, for `n` below 2**31."""
    if _leave_to_numpy(n, rng):
        return rng.permutation(n)
    narrow = np.arange(n, dtype=np.int32)  # half the cache misses of 64-bit elements
    shuffle_segments(narrow, single_segment(n), rng)
    wide = np.empty(n, np.intp)
    map_chunks(lambda rows: np.copyto(wide[rows], narrow[rows]), n)
    return wide
