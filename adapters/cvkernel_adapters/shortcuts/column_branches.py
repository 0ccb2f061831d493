"""Fit a ColumnTransformer branch by branch, from columns that were read once for all folds."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.stacking import stack_dense, stack_sparse
from cvkernel_adapters.shortcuts.category_columns import CategoryColumns, read_categories
from cvkernel_adapters.shortcuts.declaration import class_name
from cvkernel_adapters.shortcuts.first_step import Transformed, csr_matrix
from cvkernel_adapters.shortcuts.numeric_columns import NumericColumns, read_numbers

_REFUSALS = (ValueError, TypeError, KeyError, IndexError)
"""How scikit-learn refuses settings or data. The plain path meets the same, and reports it."""


@dataclass(frozen=True, eq=False)
class Branches:
    """The `columns` of each branch that has output, by its name.

    The `shell` is the transformer fitted with its estimators dropped. It has chosen the columns,
    and has learnt nothing from any row.
    """

    shell: Any
    columns: dict[str, NumericColumns | CategoryColumns]


def steps_of(branch: Any) -> list[Any]:
    """List the estimators of a branch, of which "drop" and "passthrough" have none."""
    if class_name(branch) == "sklearn.Pipeline":
        return [step for _, step in branch.steps]
    return [] if isinstance(branch, str) else [branch]


def _by_name(model: Any) -> dict[str, Any]:
    return {name: branch for name, branch, _ in model.transformers} | {"remainder": model.remainder}


def read_branches(model: Any, X: Any) -> Branches | None:
    """Read the columns of each branch, or return None if any can't be shared."""

    def emptied(branch: Any) -> str:
        return branch if isinstance(branch, str) else "drop"

    shell = copy.copy(model)
    shell.transformers = [
        (name, emptied(part), chosen) for name, part, chosen in model.transformers
    ]
    shell.remainder = emptied(model.remainder)
    sample = take_rows(X, np.zeros(2, np.intp))
    try:
        shell.fit(sample)
    except _REFUSALS:
        return None
    if any(np.isscalar(chosen) for _, part, chosen in model.transformers if part != "drop"):
        return None
    names, found = getattr(shell, "feature_names_in_", None), {}
    for name, branch in _by_name(model).items():
        if branch != "drop" and len(places := shell._transformer_to_input_indices[name]):
            steps, table = steps_of(branch), X.iloc[:, places]
            columns: NumericColumns | CategoryColumns | None
            if any(hasattr(step, "categories") for step in steps):
                columns = read_categories(steps, table)
            else:
                own_names = None if names is None else names[places]
                columns = read_numbers(steps, table, sample.iloc[:, places], own_names)
            if columns is None:
                return None
            found[name] = columns
    return Branches(shell, found) if found else None


def fit_branches(
    shared: Branches, model: Any, train: Array, valid: Array | None
) -> Transformed | None:
    """Fit each branch, put their outputs side by side, and make `model` the fitted transformer."""
    unfitted, fitted, done = _by_name(model), {}, []
    for name, columns in shared.columns.items():
        branch = copy.copy(unfitted[name])
        steps = [copy.copy(step) for step in steps_of(branch)]
        if (part := _fit_steps(columns, steps, train, valid)) is None:
            return None
        if class_name(branch) == "sklearn.Pipeline":
            labels = [label for label, _ in branch.steps]
            branch.steps = list(zip(labels, part.step, strict=True))
        elif part.step:
            (branch,) = part.step
        fitted[name] = branch
        done.append(part)
    blocks = [part.train for part in done]
    widths = [block.shape[1] for block in blocks]
    is_sparse = any(map(containers.is_sparse, blocks)) and (
        sum(widths) > 0
        and sum(block.size for block in blocks) / (len(train) * sum(widths))
        < model.sparse_threshold
    )
    dtypes = {block.dtype for block in blocks}
    if is_sparse and np.dtype(np.float64) not in dtypes and dtypes != {np.dtype(np.float32)}:
        return None
    _adopt(model, shared.shell, unfitted | fitted, dict(zip(fitted, widths, strict=True)))
    model.sparse_output_ = is_sparse
    X_valid = None if valid is None else _stack([part.valid for part in done], is_sparse)
    return Transformed(model, _stack(blocks, is_sparse), X_valid)


def _fit_steps(
    columns: NumericColumns | CategoryColumns, steps: list[Any], train: Array, valid: Array | None
) -> Transformed | None:
    try:
        return columns.fit(steps, train, valid)
    except ValueError:
        return None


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
        values, indices, bounds = stack_sparse(blocks)
        width = sum(block.shape[1] for block in blocks)
        return csr_matrix(values.astype(dtype, copy=False), indices, bounds, width)
    if dtype == np.float64 and any(containers.is_sparse(b) and b.shape[1] > 1 for b in blocks):
        return stack_dense(blocks)  # by rows, as NumPy would join them after such a block
    return np.hstack([b.toarray() if containers.is_sparse(b) else b for b in blocks])


def read_encoder(model: Any, X: Any) -> CategoryColumns | None:
    """Read all columns, for an encoder that is a pipeline's first step."""
    return read_categories([model], X)


def fit_encoder(
    shared: CategoryColumns, model: Any, train: Array, valid: Array | None
) -> Transformed | None:
    """Fit an encoder that is a pipeline's first step."""
    done = _fit_steps(shared, [model], train, valid)
    return done and done._replace(step=done.step[0])
