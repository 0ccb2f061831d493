"""Tokenise once for all folds, and for all candidates that differ only in what counts decide."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cvkernel.contract.shortcut import FoldSet
from cvkernel.data import containers
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    Run,
    Takes,
    any_value,
    count,
    flag,
    one_of,
    only,
)
from cvkernel_adapters.shortcuts.matching.first_step import FirstStep, has_own_rows
from cvkernel_adapters.shortcuts.text.corpus import WORDS, read_corpus
from cvkernel_adapters.shortcuts.text.vocabulary import fit_vectorizer


def _frequency(value: Any) -> bool:
    return count(value) or (isinstance(value, float) and 0 <= value <= 1)


def _sizes(value: Any) -> bool:
    is_pair = type(value) is tuple and len(value) == 2 and all(map(count, value))
    return is_pair and bool(value[0] <= value[1])


def _stop_words(value: Any) -> bool:
    if type(value) is list:
        return all(isinstance(word, str) for word in value)
    return one_of(None, "english")(value)


def _pattern(value: Any) -> bool:
    try:
        return isinstance(value, str) and re.compile(value).groups <= 1
    except re.error:
        return False


_SETTINGS = Takes(
    ("sklearn.CountVectorizer", "sklearn.TfidfVectorizer"),
    vary={
        "min_df": _frequency,
        "max_df": _frequency,
        "max_features": lambda value: value is None or count(value),
        "norm": one_of("l1", "l2", None),
        "dtype": one_of(np.float64, np.float32, np.int64),
    }
    | dict.fromkeys(("binary", "use_idf", "smooth_idf", "sublinear_tf"), flag),
    allows={
        "analyzer": one_of("word", "char", "char_wb"),
        "lowercase": flag,
        "ngram_range": _sizes,
        "stop_words": _stop_words,
        "strip_accents": one_of(None, "ascii", "unicode"),
        "token_pattern": _pattern,
    }
    | only(input="content", preprocessor=None, tokenizer=None, vocabulary=None)
    | any_value("encoding decode_error"),  # which apply to bytes alone
)


def is_vectorizer(model: Any) -> bool:
    """Tell whether a vectoriser's settings are allowed, with none that it would warn of."""
    if not _SETTINGS.accepts(model) or (hasattr(model, "use_idf") and model.dtype is np.int64):
        return False
    return bool(
        model.analyzer == "word" or (model.stop_words, model.token_pattern) == (None, WORDS)
    )


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    X = folds.job.X
    is_series = type(X) is np.ndarray or containers.is_pandas(X) or containers.is_polars(X)
    is_column = type(X) in (list, tuple) or (is_series and len(X.shape) == 1)
    return is_column and has_own_rows(folds) and all(is_vectorizer(m.models[0]) for m in members)


def _start(members: Sequence[Member], folds: FoldSet) -> Run:
    # A term that is too rare in all rows is too rare in any fold, unless folds repeat their rows.
    limits = [member.models[0].min_df for member in members]
    least = min(limits) if folds.job.is_partition and all(map(count, limits)) else 1
    return FirstStep(partial(read_corpus, least=least), fit_vectorizer)


DECLARATIONS = (
    Declaration("shared tokens", (_SETTINGS,), start=_start, suits=_suits, leaves_rest=True),
)
