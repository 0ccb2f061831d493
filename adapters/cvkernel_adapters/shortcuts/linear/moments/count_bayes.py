"""`MultinomialNB`, `ComplementNB` and `BernoulliNB`, from the sums of each class."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.sparse

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data import containers
from cvkernel.kernels.jit import Array
from cvkernel.kernels.linear.moments import add_rows_by_set
from cvkernel_adapters.shortcuts.linear.moments.cells import Cells, cut_into_cells, least_cells
from cvkernel_adapters.shortcuts.linear.moments.fold_models import make_template, unfitted
from cvkernel_adapters.shortcuts.linear.moments.statistics import fits_task
from cvkernel_adapters.shortcuts.linear.moments.streaming import MOST_SUMS, row_chunks
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    Takes,
    flag,
    number,
    only,
)
from cvkernel_adapters.shortcuts.matching.dense import precision, read_rows
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows, shared_rows

_TAKES = Takes(
    ("sklearn.MultinomialNB", "sklearn.ComplementNB", "sklearn.BernoulliNB"),
    {"alpha": number(1e-10)} | dict.fromkeys(("fit_prior", "force_alpha", "norm"), flag),
    only(class_prior=None)
    | {"binarize": lambda threshold: threshold is None or number()(threshold)},
)


def _n_classes(rows: SharedRows) -> int:
    assert rows.target.classes is not None
    return len(rows.target.classes)


def _room(rows: SharedRows) -> int:
    return int(MOST_SUMS // (_n_classes(rows) * (rows.X.shape[1] + 1)))


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    rows = shared_rows(folds)
    if rows is None or not fits_task(members[0], rows) or len(members) * len(folds.numbers) < 2:
        return False
    if precision(X := rows.X) is None:
        return False
    # With many classes and few values, the sums would be larger than the data.
    n_values = len(members) * (X.nnz if containers.is_sparse(X) else X.shape[0] * X.shape[1])
    return least_cells(rows) <= min(_room(rows), n_values / (_n_classes(rows) * X.shape[1]))


def _sums(rows: SharedRows, cells: Cells, threshold: float | None) -> Array | None:
    """Sum the columns, and then the weights, of each cell and class. None marks a bad value."""
    X, n_classes = rows.X, _n_classes(rows)
    sums = np.zeros((cells.count * n_classes, X.shape[1] + 1))
    is_sparse = containers.is_sparse(X)
    if threshold is not None and precision(X) == np.float32:
        threshold = np.float32(threshold).item()  # as NumPy compares them
    for part in [slice(0, X.shape[0])] if is_sparse else row_chunks(X, 4):
        block = scipy.sparse.csr_array(X) if is_sparse else read_rows(X, part)
        sets = cells.sets(part, rows.target.truth, n_classes)
        weights = np.ones(len(sets)) if rows.weights is None else rows.weights[part]
        lowest = add_rows_by_set(block, sets, weights, threshold, sums)
        if lowest < 0 and threshold is None:
            return None
    return sums.reshape(cells.count, n_classes, -1)


def _counts(sums: Array) -> dict[str, Array] | None:
    counts, masses = sums[:, :-1].copy(), sums[:, -1].copy()
    if not (np.isfinite(sums).all() and masses.all()):
        return None
    return {"class_count_": masses, "feature_count_": counts, "feature_all_": counts.sum(axis=0)}


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    rows, first = shared_rows(folds), members[0].models[0]
    assert rows is not None
    template = make_template(first, _TAKES.vary, rows, np.dtype(np.float64), is_first=True)
    for cells in cut_into_cells(rows, _room(rows)):
        sums = _sums(rows, cells, getattr(first, "binarize", None))
        for fold, own in () if sums is None else cells.join(list(sums), np.add).items():
            if (counts := _counts(own)) is None:
                continue
            for position, member in enumerate(members):
                if folds.cancelled.is_set():
                    return
                model = template.fill(unfitted(member.learner, rows, fold), counts)
                # Classes often tie on whole counts, so only the model's own rounding will do.
                model._update_feature_log_prob(model.alpha)
                model._update_class_log_prior()
                yield Answer(position, fold, model)


DECLARATION = Declaration("shared counts", (_TAKES,), _run, suits=_suits, joins_folds=True)
