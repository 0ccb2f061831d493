"""Learn a vectoriser's vocabulary and weights from the counts of a fold's training rows."""

import numbers
import sys
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.kernels.text.term_counts import Frequencies, frequencies, select_terms, weigh_rows
from cvkernel_adapters.shortcuts.matching.first_step import Split, Transformed, csr_matrix
from cvkernel_adapters.shortcuts.text.corpus import Corpus

_WEIGHTING = ("norm", "use_idf", "smooth_idf", "sublinear_tf")


def fit_vectorizer(corpus: Corpus, vectorizer: Any, split: Split) -> Transformed | None:
    """Fit a vectoriser, unless no term is left, which it reports better itself."""
    train, valid, n_terms = split.train, split.valid, len(corpus.terms)
    found = frequencies(corpus.counts, train, n_terms)
    kept = _kept_terms(vectorizer, found, len(train))
    if not len(kept):
        return None
    columns = np.full(n_terms, -1)
    columns[kept] = np.arange(len(kept))
    weights = None
    if hasattr(vectorizer, "use_idf"):
        weights = vectorizer._tfidf = _fit_weights(vectorizer, found.documents[kept], len(train))

    def matrix(rows: Array, order: Array, documents: Array) -> Any:
        counts, indices, ends = select_terms(corpus.counts, rows, order, columns[order], documents)
        data = (counts > 0 if vectorizer.binary else counts).astype(vectorizer.dtype)
        if weights is not None:
            _weigh(weights, data, indices, ends)
        return csr_matrix(data, indices, ends, len(kept))

    # A training row lists its terms in the order that the fit met them, and any other by column.
    # Sums along a row round by that order.
    met = found.seen[columns[found.seen] >= 0]
    X = matrix(train, met, found.documents)
    X_valid = None
    if valid is not None:
        X_valid = matrix(valid, kept, frequencies(corpus.counts, valid, n_terms).documents)

    vectorizer.build_analyzer()  # which warns of stop words that the tokens can't match
    vectorizer.fixed_vocabulary_ = False
    terms = corpus.terms[met].tolist()
    vectorizer.vocabulary_ = dict(zip(terms, columns[met].tolist(), strict=True))
    return Transformed(vectorizer, X, X_valid)


def _kept_terms(vectorizer: Any, found: Frequencies, n_documents: int) -> Array:
    low, high = (
        limit if isinstance(limit, numbers.Integral) else limit * n_documents
        for limit in (vectorizer.min_df, vectorizer.max_df)
    )
    documents = found.documents
    kept = np.flatnonzero((documents > 0) & (documents >= low) & (documents <= high))
    if vectorizer.max_features is None or len(kept) <= vectorizer.max_features:
        return kept
    # NumPy's default sort breaks the ties, and it breaks them differently for each dtype.
    totals = (documents if vectorizer.binary else found.totals)[kept].astype(vectorizer.dtype)
    return np.sort(kept[np.argsort(-totals)[: vectorizer.max_features]])


def _fit_weights(vectorizer: Any, documents: Array, n_documents: int) -> Any:
    """Return the fitted TfidfTransformer that a TfidfVectorizer keeps."""
    kind = sys.modules[type(vectorizer).__module__].TfidfTransformer
    weights = kind(**{name: getattr(vectorizer, name) for name in _WEIGHTING})
    weights.n_features_in_ = len(documents)
    if weights.use_idf:
        dtype, extra = vectorizer.dtype, int(weights.smooth_idf)
        weights.idf_ = np.log(dtype(n_documents + extra) / (documents + extra).astype(dtype)) + 1
    return weights


def _weigh(weights: Any, data: Array, indices: Array, bounds: Array) -> None:
    if weights.sublinear_tf:
        np.log(data, out=data)
        data += 1
    factors = weights.idf_ if weights.use_idf else np.ones(weights.n_features_in_, data.dtype)
    weigh_rows(data, indices, bounds, factors, {None: 0, "l1": 1, "l2": 2}[weights.norm])
