"""Fit a ColumnTransformer branch by branch, from columns that were read once for all folds."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from cvkernel.data import containers
from cvkernel.data.rows import take_rows
from cvkernel.kernels.hstack import stack_dense, stack_sparse
from cvkernel_adapters.shortcuts.columns.branch_kinds import kind_of, steps_of
from cvkernel_adapters.shortcuts.columns.categories import CategoryColumns, read_categories
from cvkernel_adapters.shortcuts.columns.numbers import NumericColumns, read_numbers
from cvkernel_adapters.shortcuts.matching.first_step import Split, Transformed, csr_matrix
from cvkernel_adapters.shortcuts.text.corpus import Corpus, read_corpus
from cvkernel_adapters.shortcuts.text.vocabulary import fit_vectorizer

_REFUSALS = (ValueError, TypeError, KeyError, IndexError)
"""How scikit-learn refuses settings or data. The plain path meets the same, and reports it."""


@dataclass(frozen=True, eq=False)
class _Unread:
    """The `places` of a branch that is fitted by its own methods, or a number for one column."""

    X: Any
    places: list[int] | int


_Columns = NumericColumns | CategoryColumns | Corpus | _Unread


@dataclass(frozen=True, eq=False)
class Branches:
    """The `columns` of each branch that has output, by its name.

    The `shell` is the transformer fitted with its estimators dropped. It has chosen the columns,
    and has learnt nothing from any row.
    """

    shell: Any
    columns: dict[str, _Columns]


def by_name(model: Any) -> dict[str, Any]:
    """Return a ColumnTransformer's unfitted branches, the remainder last."""
    return {name: branch for name, branch, _ in model.transformers} | {"remainder": model.remainder}


def read_branches(model: Any, X: Any) -> Branches | None:
    """Read the columns of each branch, or return None if nothing can be shared."""
    branches, shell = by_name(model), copy.copy(model)
    emptied = {name: part if isinstance(part, str) else "drop" for name, part in branches.items()}
    shell.remainder, shell.n_jobs = emptied["remainder"], None
    shell.transformers = [(name, emptied[name], chosen) for name, _, chosen in model.transformers]
    sample = take_rows(X, np.zeros(2, np.intp))
    try:
        shell.fit(sample)
    except _REFUSALS:
        return None
    singles = {name for name, _, chosen in model.transformers if np.isscalar(chosen)}
    names, found = getattr(shell, "feature_names_in_", None), dict[str, _Columns]()
    for name, branch in branches.items():
        if branch == "drop" or not len(places := shell._transformer_to_input_indices[name]):
            continue
        kind, steps = kind_of(branch), steps_of(branch)
        columns: _Columns | None = None
        if name in singles:
            (places,) = places
            columns = read_corpus(branch, X.iloc[:, places], least=1) if kind == "text" else None
        elif kind == "levels":
            columns = read_categories(steps, X, places)
        elif kind == "numbers":
            own_names = None if names is None else names[places]
            columns = read_numbers(steps, X, places, sample.iloc[:, places], own_names)
        if columns is None and not steps:
            return None
        found[name] = columns or _Unread(X, places)
    is_useful = any(not isinstance(columns, _Unread) for columns in found.values())
    return Branches(shell, found) if is_useful else None


def fit_branches(shared: Branches, model: Any, split: Split) -> Transformed | None:
    """Fit each branch, put their outputs side by side, and make `model` the fitted transformer."""
    branches, done = by_name(model), dict[str, Transformed]()
    for name, columns in shared.columns.items():
        if (part := _fit_branch(columns, branches[name], split)) is None:
            return None
        branches[name], done[name] = part.step, part
    blocks = [part.train for part in done.values()]
    widths = {name: part.train.shape[1] for name, part in done.items()}
    if not (n_cells := len(split.train) * sum(widths.values())):
        return None
    are_sparse = list(map(containers.is_sparse, blocks))
    density = sum(block.size for block in blocks) / n_cells  # a sparse size counts what is stored
    is_sparse = any(are_sparse) and density < model.sparse_threshold
    dtypes = {block.dtype for block in blocks}
    if is_sparse and not (np.dtype(np.float64) in dtypes or len(dtypes) == 1 or all(are_sparse)):
        return None  # the result's dtype would depend on how each block is converted
    _adopt(model, shared.shell, branches, widths)
    model.sparse_output_ = is_sparse
    valid = None if split.valid is None else _stack([p.valid for p in done.values()], is_sparse)
    is_known = not any(isinstance(columns, _Unread) for columns in shared.columns.values())
    return Transformed(model, _stack(blocks, is_sparse), valid, is_repeatable=is_known)


def _fit_branch(columns: _Columns, branch: Any, split: Split) -> Transformed | None:
    """Fit a copy of a branch, or return None to leave anything unusual to the plain path."""
    try:
        if isinstance(columns, _Unread):
            return _fit_unread(columns, clone(branch), split)
        steps, branch = [copy.copy(step) for step in steps_of(branch)], copy.copy(branch)
        if isinstance(columns, Corpus):
            return fit_vectorizer(columns, branch, split)
        if (done := columns.fit(steps, split)) is None:
            return None
    except _REFUSALS:
        return None
    if hasattr(branch, "steps"):
        labels = [label for label, _ in branch.steps]
        branch.steps = list(zip(labels, done.step, strict=True))
    elif steps:
        (branch,) = done.step
    return done._replace(step=branch)


def _fit_unread(columns: _Unread, branch: Any, split: Split) -> Transformed | None:
    X, X_valid = split.take(columns.X)
    found = [branch.fit_transform(X.iloc[:, columns.places], split.y)]
    if X_valid is not None:
        found.append(branch.transform(X_valid.iloc[:, columns.places]))
    blocks = [block if containers.is_sparse(block) else np.asarray(block) for block in found]
    if not all(
        block.ndim == 2 and block.dtype.kind in "biuf" and getattr(block, "format", "csr") == "csr"
        for block in blocks
    ):
        return None
    return Transformed(branch, blocks[0], None if X_valid is None else blocks[1])


def _adopt(model: Any, shell: Any, branches: dict[str, Any], widths: dict[str, int]) -> None:
    """Give `model` the shell's fitted attributes, with its own branches for the dropped ones."""
    vars(model).update(vars(shell) | vars(model))
    model._remainder = ("remainder", model.remainder, shell._remainder[2])
    model.transformers_ = [
        (name, copy.copy(part) if isinstance(branches[name], str) else branches[name], chosen)
        for name, part, chosen in shell.transformers_
    ]
    ends = np.cumsum(list(widths.values())).tolist()
    taken = {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}
    model.output_indices_ = taken | {name: slice(0, 0) for name in branches if name not in taken}


def _stack(blocks: list[Any], is_sparse: bool) -> Any:
    dtype = np.result_type(*(block.dtype for block in blocks))
    if is_sparse:
        sparse = list(filter(containers.is_sparse, blocks))
        for block in sparse if len(sparse) < len(blocks) else ():
            block.sum_duplicates()  # beside an array, SciPy would sort their rows
        values, indices, bounds = stack_sparse(blocks)
        width = sum(block.shape[1] for block in blocks)
        return csr_matrix(values.astype(dtype, copy=False), indices, bounds, width)
    if dtype == np.float64 and any(containers.is_sparse(b) and b.shape[1] > 1 for b in blocks):
        return stack_dense(blocks)  # by rows, as NumPy would join them after such a block
    return np.hstack([b.toarray() if containers.is_sparse(b) else b for b in blocks])


def read_encoder(model: Any, X: Any) -> CategoryColumns | None:
    """Read all columns, for an encoder that is a pipeline's first step."""
    return read_categories([model], X, [*range(X.shape[1])])


def fit_encoder(shared: CategoryColumns, model: Any, split: Split) -> Transformed | None:
    """Fit an encoder that is a pipeline's first step."""
    return _fit_branch(shared, model, split)
