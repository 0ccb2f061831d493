"""Turn strings, token lists and numeric sequences into batches."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Self

import numpy as np
import torch

from cvkernel.data import containers
from cvkernel.data.rows import parts_of
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.heads import column_scale
from cvkernel_adapters.networks.rnn import ngrams
from cvkernel_adapters.networks.rnn.ngrams import PADDING, UNKNOWN
from cvkernel_adapters.networks.torch.feeding import Source

Tokenizer = Callable[[str], Sequence[Any]]

TOKENIZERS: dict[str, Tokenizer] = {
    "char": list,
    "word": lambda text: re.findall(r"\w+|[^\w\s]", text.lower()),
    # An atom in brackets, a halogen with two letters, a ring number past 9, or one character.
    "smiles": re.compile(r"\[[^\]]*\]|Cl|Br|%\d\d|\S").findall,
}
_MIXED = "X mixes text and numeric sequences. Use one kind."


def rows_of(X: Any) -> list[Any]:
    """Return the sequences of `X`: strings, lists of tokens, or arrays with a step per row."""
    if parts_of(X) is not None or containers.is_sparse(X):
        raise ValueError(
            "RNNAdapter takes one sequence per row. For other inputs use TorchAdapter."
        )
    if containers.is_tensor(X):
        X = containers.from_tensor(X)
    elif containers.is_table(X):
        X = np.asarray(X)
        if X.dtype.kind not in "biuf" and X.shape[1] > 1:
            raise ValueError(
                f"X has {X.shape[1]} columns, but RNNAdapter takes one sequence per row. Join the "
                "columns into one string, or pick one."
            )
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and X.dtype.kind not in "biuf":
        X = X[:, 0]
    rows = X.to_pylist() if containers.is_arrow(X) else list(X)
    return [_as_sequence(row, number) for number, row in enumerate(rows)]


def _as_sequence(row: Any, number: int) -> Any:
    if isinstance(row, str):
        return row
    if not hasattr(row, "__len__") or getattr(row, "shape", None) == ():
        raise ValueError(
            f"X has {row!r:.40} at row {number}, where a string or a sequence should be. "
            'Fill a missing one with "" or [].'
        )
    if isinstance(row, list | tuple) and (not row or isinstance(row[0], str)):
        return list(row)
    try:
        steps = np.asarray(containers.from_tensor(row))
    except ValueError as error:
        raise ValueError(f"The steps of X's row {number} differ in size.") from error
    if steps.ndim == 1 and (steps.dtype.kind in "iuUT" or all(isinstance(s, str) for s in steps)):
        return steps.tolist()
    if steps.ndim > 2 or steps.dtype.kind not in "biuf" or not np.isfinite(steps).all():
        raise ValueError(
            f"X's row {number} must hold tokens, or finite numbers in the shape (steps,) or "
            "(steps, features). Fill any missing values."
        )
    return steps[:, None] if steps.ndim == 1 else steps


def count_features(rows: list[Any]) -> int | None:
    """Return the numbers per step, or None for tokens. Integers among floats count as numbers."""
    widths = {row.shape[1] for row in rows if isinstance(row, np.ndarray) and len(row)}
    if not widths:
        return None
    for row in rows:
        if len(row) and not isinstance(row, np.ndarray):
            if isinstance(row[0], str):
                raise ValueError(_MIXED)
            widths.add(1)
    if len(widths) > 1:
        raise ValueError(f"The sequences of X differ in their features per step: {sorted(widths)}.")
    return int(widths.pop())


def step_width(rows: list[Any], integers: str | None) -> int | None:
    """Return what `count_features` does, with rows of integers read as `integers` says."""
    width = count_features(rows)
    if width is not None and integers == "tokens":
        raise ValueError(
            'integers is "tokens", but X holds floats or has a features axis, as measurements do. '
            "Pass each row as a flat sequence of integers."
        )
    if width is not None:
        return width
    firsts = [row[0] for row in rows if len(row)]
    if integers == "tokens" or all(isinstance(first, str) for first in firsts):
        return None
    if integers is None:
        raise ValueError(
            "X holds sequences of integers, which may be token numbers, or amounts such as counts "
            'or a signal. Say which: pass integers="tokens" or integers="amounts" to RNNAdapter.'
        )
    if any(isinstance(first, str) for first in firsts):
        raise ValueError(_MIXED)
    return 1


@dataclass(frozen=True)
class SequenceReader:
    """A training fold's `vocabulary`, or the `mean` and `spread` of its numeric steps.

    Unless the module `ignores_padding`, only sequences of one length are predicted together. With
    `ngram_tables`, a batch holds n-grams, and each row is cut into `max_segments` at most.
    """

    tokenizer: str | Tokenizer
    max_length: int | None
    ignores_padding: bool
    vocabulary: Sequence[Any] | None = None
    mean: Sequence[float] = ()
    spread: Sequence[float] = ()
    ngram_tables: ngrams.Tables = ()
    max_segments: int | None = None

    def learn(self, X: Any, min_count: int, integers: str | None, *, with_ngrams: bool) -> Self:
        """Return a reader that knows the tokens or the scale of `X`."""
        rows = rows_of(X)
        if (width := step_width(rows, integers)) is not None:
            scale = column_scale(np.concatenate(self._steps(rows, width)))
            return replace(self, mean=scale.mean.tolist(), spread=scale.spread.tolist())
        parts = self._tokens(rows)
        counts = Counter(chain.from_iterable(parts))
        reader = replace(self, vocabulary=[t for t, n in counts.most_common() if n >= min_count])
        if not with_ngrams:
            return reader
        tables = ngrams.learn_tables(*ngrams.mark_ends(*reader._numbered(parts)))
        return replace(reader, ngram_tables=tables)

    def _tokens(self, rows: list[Any]) -> list[Sequence[Any]]:
        split = TOKENIZERS[self.tokenizer] if isinstance(self.tokenizer, str) else self.tokenizer
        return [
            list(split(row) if isinstance(row, str) else row)[: self.max_length] for row in rows
        ]

    def _steps(self, rows: list[Any], width: int) -> list[Array]:
        return [np.asarray(row[: self.max_length], np.float64).reshape(-1, width) for row in rows]

    def _fits(self, rows: list[Any], width: int | None) -> bool:
        if width is not None:
            return width == len(self.mean)
        return all(len(self.mean) == 1 and not isinstance(row[0], str) for row in rows if len(row))

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {token: number for number, token in enumerate(self.vocabulary or (), UNKNOWN + 1)}

    @property
    def _vocabulary_size(self) -> int:
        return len(self.vocabulary or ()) + UNKNOWN + 1

    def _numbered(self, parts: list[Sequence[Any]]) -> tuple[Array, Array]:
        """Return the numbers of all rows' tokens, joined, and how many each row has."""
        numbers = map(self._numbers.get, chain.from_iterable(parts), repeat(UNKNOWN))
        return np.fromiter(numbers, np.int32), _counts(parts)

    def read(self, X: Any) -> Source:
        """Prepare `X` for batching. An empty sequence becomes one step of padding."""
        rows = rows_of(X)
        width = count_features(rows)
        if self.vocabulary is not None and width is None:
            tokens, counts = self._numbered(self._tokens(rows))
            if not self.ngram_tables:
                return self._padded(np.append(tokens, np.int32(PADDING)), counts)
            tokens, counts = ngrams.mark_ends(tokens, counts)
            found = ngrams.number_ngrams(tokens, counts, self.ngram_tables, self._vocabulary_size)
            return self._segmented(found, counts)
        if self.vocabulary is None and self._fits(rows, width):
            parts = self._steps(rows, len(self.mean))
            steps = np.concatenate([*parts, [self.mean]])
            values = ((steps - self.mean) / self.spread).astype(np.float32)
            return self._padded(values, _counts(parts))
        known = "tokens" if self.vocabulary is not None else f"{len(self.mean)} numbers per step"
        raise ValueError(f"X has other sequences than the training rows, which hold {known}.")

    def _padded(self, values: Array, counts: Array) -> Source:
        """Batch the joined rows as a padded tensor. The last entry of `values` is the padding."""
        starts, lengths = np.cumsum(counts) - counts, counts.clip(1)

        def batch(picked: Array) -> Any:
            places = np.arange(lengths[picked].max())
            index = np.where(places < counts[picked, None], starts[picked, None] + places, -1)
            padded = torch.from_numpy(values[index])
            return padded.long() if values.ndim == 1 else padded, torch.from_numpy(lengths[picked])

        return Source(
            len(counts), batch, lengths, None if self.ignores_padding else lengths, "lengths"
        )

    def _segmented(self, found: Array, counts: Array) -> Source:
        """Batch the joined rows' n-grams, with the tokens in each segment, as (rows, segments)."""
        starts, lengths = np.cumsum(counts) - counts, counts.clip(1, self.max_segments)

        def batch(picked: Array) -> Any:
            n_tokens, n_segments = counts[picked], lengths[picked]
            index = np.repeat(starts[picked], n_tokens) + ngrams.places_in_rows(n_tokens)
            cuts = np.minimum(np.arange(n_segments.max() + 1), n_segments[:, None])
            sizes = np.diff(cuts * n_tokens[:, None] // n_segments[:, None])
            inputs = torch.from_numpy(found.take(index, axis=0)), torch.from_numpy(sizes)
            return inputs, torch.from_numpy(n_segments)

        # Few segments leave little padding to save, and batches of mixed lengths train better.
        return Source(len(counts), batch, None if self.max_segments else lengths, last="lengths")

    def sizes(self, source: Source) -> dict[str, Any]:
        """Return what a network needs to know of the training rows. What they lack is None."""
        sizes: dict[str, Any] = dict.fromkeys(("vocabulary_size", "n_features", "ngram_weights"))
        if self.vocabulary is None:
            return sizes | {"n_features": len(self.mean)}
        if self.ngram_tables:
            (found, _), _ = source.batch(np.arange(source.n_rows))
            n_numbers = self._vocabulary_size + ngrams.count_ngrams(self.ngram_tables)
            weights = ngrams.weigh_ngrams(found.numpy(), n_numbers, source.n_rows)
            sizes["ngram_weights"] = torch.from_numpy(weights)
        return sizes | {"vocabulary_size": self._vocabulary_size}


def _counts(parts: Sequence[Any]) -> Array:
    return np.array([len(part) for part in parts], np.int64)
