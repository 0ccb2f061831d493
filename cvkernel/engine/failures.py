"""Say which fit failed, and which columns may be the cause."""

import re
import sys
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.contract.adapter import FitError
from cvkernel.contract.job import ALL_ROWS
from cvkernel.data.columns import beyond_float32, first_cell, non_numbers
from cvkernel.data.kinds import as_pandas, pandas_kind
from cvkernel.data.schema import Schema
from cvkernel.data.wording import listed
from cvkernel.engine.fitting import Fit
from cvkernel.engine.prepare import Run
from cvkernel.kernels.jit import Array

_COMPLAINTS = (
    (r"\binf(inity)?\b", ["infinite or huge numbers", "gaps"]),
    ("NaN|NAType", ["gaps"]),
    ("(?i)convert|float|numeric|dtype|string", ["text", "dates"]),
)


def is_pruning(error: Exception) -> bool:
    """Tell whether a callback has ended an Optuna trial, which is no failure."""
    return isinstance(error, getattr(sys.modules.get("optuna"), "TrialPruned", ()))


def failure(run: Run, fit: Fit) -> Exception:
    """Describe a failed fit, with the original error as its cause."""
    if fit.error is not None and is_pruning(fit.error):
        return fit.error
    learner = run.learners[fit.candidate]
    where = "the refit on all rows" if fit.fold == ALL_ROWS else f"fold {fit.fold}"
    message = f"{learner.label} failed in {where}: {type(fit.error).__name__}: {fit.error}"
    error = FitError(
        message + _suspect_columns(run.job.X, run.schema, str(fit.error)),
        None if fit.fold == ALL_ROWS else fit.fold,
    )
    error.__cause__ = fit.error
    return error


def _suspect_columns(X: Any, schema: Schema, message: str) -> str:
    """Name the columns behind a model's complaint about its input, and a cell at fault."""
    is_matrix = isinstance(X, np.ndarray) and X.ndim == 2
    if schema.columns is None and not is_matrix:
        return ""
    frame = pd.DataFrame(X, copy=False) if is_matrix else as_pandas(X)
    if "string names" in message:
        odd = [name for name in frame.columns if not isinstance(name, str)]
        return f"\nIn X, the columns {listed(odd, 20)} hold names that aren't text."
    notes = []
    for fault in next((faults for words, faults in _COMPLAINTS if re.search(words, message)), ()):
        found = [(name, cells) for name, cells in frame.items() if _cells_with(fault, cells).any()]
        if found:
            name, cells = found[0]
            notes.append(
                f"\nIn X, the columns {listed([name for name, _ in found], 20)} hold {fault}. "
                f"{name!r} has {first_cell(cells, _cells_with(fault, cells))}."
            )
    return "".join(notes)


def _cells_with(fault: str, column: "pd.Series[Any]") -> Array:
    kind, is_missing = pandas_kind(column), column.isna().to_numpy()
    if fault == "gaps":
        return is_missing
    if fault == "infinite or huge numbers" and kind == "numbers":
        return beyond_float32(column.to_numpy(float, na_value=np.nan))
    if fault == kind == "text" and (bad := non_numbers(column.to_numpy(object))).any():
        return bad
    return np.asarray(~is_missing & (fault == kind))
