"""Say which fit failed, and which columns may be the cause."""

import re
from typing import Any

from cvkernel.contract.adapter import FitError
from cvkernel.contract.job import ALL_ROWS
from cvkernel.data import containers
from cvkernel.data.schema import Schema
from cvkernel.data.wording import listed
from cvkernel.engine.fitting import Fit
from cvkernel.engine.prepare import Run


def failure(run: Run, fit: Fit) -> FitError:
    """Describe a failed fit, with the original error as its cause."""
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
    """Name the columns behind a model's complaint about text, dates, gaps or names."""
    if schema.columns is None:
        return ""
    found: dict[str, list[Any]] = {
        kind: [name for name, own in zip(schema.columns, schema.kinds, strict=True) if own == kind]
        for kind in ("text", "dates")
    }
    if not re.search("convert|float|numeric|dtype|string", message, re.IGNORECASE):
        found = {}
    if "string names" in message:
        found = {
            "names that aren't text": [name for name in schema.columns if not isinstance(name, str)]
        }
    if re.search("NaN|NAType", message) and containers.is_pandas(X):
        found = {"gaps": list(X.columns[X.isna().any().to_numpy()])}
    notes = [
        f"the columns {listed(names, 20)} hold {kind}" for kind, names in found.items() if names
    ]
    return f"\nIn X, {' and '.join(notes)}." if notes else ""
