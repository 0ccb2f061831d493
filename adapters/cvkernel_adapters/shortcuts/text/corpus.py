"""Read all documents once, into counts of the terms that a vectoriser's analyser would find."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.text.spans import (
    join_spans,
    ngram_spans,
    number_spans,
    sort_spans,
    split_words,
)
from cvkernel.kernels.text.term_counts import TermCounts, count_terms, frequencies, keep_terms

WORDS = r"(?u)\b\w\w+\b"
"""The default token pattern, which a kernel can match."""
_BLANKS = re.compile(r"\s{2,}")
_SPACE = ord(" ")
_MOST_CHARACTERS = 2**31 // 6
"""Bytes and n-grams are numbered in 32 bits, and a padded character takes up to six bytes."""


@dataclass(frozen=True, eq=False)
class Corpus:
    """The `terms` in sorted order, and their `counts` in each document."""

    terms: Array
    counts: TermCounts


def read_corpus(vectorizer: Any, documents: Iterable[Any], least: int) -> Corpus | None:
    """Count the terms that are in at least `least` documents, or return None for unusual input."""
    documents = list(documents)
    if not all(isinstance(text, str) and "\0" not in text for text in documents):
        return None
    texts = list(map(vectorizer.build_preprocessor(), documents))
    low, high = vectorizer.ngram_range
    if sum(map(len, texts)) * (high - low + 1) > _MOST_CHARACTERS:
        return None
    if vectorizer.analyzer == "word":
        text, units, segments = _words(vectorizer, texts)
        spans, bounds = ngram_spans(units, segments, (low, high), 1, keeps_short=False)
    elif vectorizer.analyzer == "char":
        pieces = [_BLANKS.sub(" ", text) for text in texts]
        text, units = _characters("".join(pieces))
        spans, bounds = ngram_spans(units, _bounds(pieces), (low, high), 0, keeps_short=False)
    else:
        words = [text.split() for text in texts]
        pieces = [f" {word} " for word in chain.from_iterable(words)]
        text, units = _characters("".join(pieces))
        spans, bounds = ngram_spans(units, _bounds(pieces), (low, high), 0, keeps_short=True)
        bounds = bounds[_bounds(words)]
    ids, spans = number_spans(text, spans)
    counts = count_terms(ids, bounds, len(spans))
    common = np.flatnonzero(frequencies(counts, np.arange(len(texts)), len(spans))[0] >= least)
    kept = common[sort_spans(text, spans[common])]
    terms = np.array(_decoded(text, spans[kept]), dtype=object)
    return Corpus(terms, keep_terms(counts, kept, len(spans)))


def _words(vectorizer: Any, texts: list[str]) -> tuple[Array, Array, Array]:
    """Return the tokens with a space after each, their bounds, and the documents' among them."""
    tokenize = vectorizer.build_tokenizer()
    if vectorizer.token_pattern == WORDS:
        # Only the pattern knows which characters beyond ASCII are letters.
        texts = [text if text.isascii() else " ".join(tokenize(text)) for text in texts]
        text, units, segments = split_words(_encoded("\0".join([*texts, ""])), len(texts))
    else:
        tokens = list(map(tokenize, texts))
        text = _encoded("\0".join(chain(*tokens, [""])))
        units, segments = np.concatenate([[0], np.flatnonzero(text == 0) + 1]), _bounds(tokens)
        text = np.where(text == 0, np.uint8(_SPACE), text)
    if stop_words := vectorizer.get_stop_words():
        spans = np.column_stack([units[:-1], units[1:] - 1]).astype(np.int32)
        ids, distinct = number_spans(text, spans)
        is_kept = np.array([word not in stop_words for word in _decoded(text, distinct)], bool)
        kept = np.flatnonzero(is_kept[ids])
        text, units = join_spans(text, spans.take(kept, axis=0), _SPACE)
        segments = np.searchsorted(kept, segments)
    return text, units, segments


def _characters(joined: str) -> tuple[Array, Array]:
    text = _encoded(joined)
    return text, np.append(np.flatnonzero(text & 0xC0 != 0x80), len(text))


def _bounds(parts: Sequence[Any]) -> Array:
    return np.fromiter(chain([0], map(len, parts)), np.int64, len(parts) + 1).cumsum()


def _encoded(text: str) -> Array:
    return np.frombuffer(text.encode("utf-8", "surrogatepass"), np.uint8)


def _decoded(text: Array, spans: Array) -> list[str]:
    joined = join_spans(text, spans, 0)[0].tobytes()
    return joined.decode("utf-8", "surrogatepass").split("\0")[:-1]
