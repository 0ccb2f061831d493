"""Gather the parts of the report, and write the page."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from cvkernel.analysis.report import pictures, tables
from cvkernel.analysis.report.methods import methods
from cvkernel.analysis.report.parts import LeftOut, label
from cvkernel.analysis.report.weak_slices import weak_slices
from cvkernel.analysis.report.worst_rows import worst_rows
from cvkernel.analysis.slices.outputs import score_by
from cvkernel.analysis.summary import summarise, task_name
from cvkernel.analysis.table_figures import MOST_LINES, plot_slices
from cvkernel.data.columns import require_length
from cvkernel.data.options import require_count
from cvkernel.data.rows import count_rows, require_same_order
from cvkernel.extras import import_extra
from cvkernel.record.info import info_of, is_tuned_on_its_folds
from cvkernel.record.run import Record
from cvkernel.stats.audit.checks import Finding, audit
from cvkernel.stats.audit.features import readable
from cvkernel.storage.files import write_atomically

_Part = TypeVar("_Part")


@dataclass(frozen=True)
class _Omissions:
    """The names of the parts that were left out, by reason."""

    reasons: dict[str, list[str]] = field(default_factory=dict)

    def attempt(self, name: str, make: Callable[[], _Part]) -> _Part | None:
        """Make a part, or note why there is none."""
        try:
            return make()
        except LeftOut as reason:
            self.reasons.setdefault(str(reason), []).append(name)
            return None


def write_report(
    record: Record,
    path: str | os.PathLike[str],
    *,
    title: str | None,
    by: Any,
    X: Any,
    importances: pd.DataFrame | None,
    rows: int,
) -> Path:
    """Write the page. A file at `path` is replaced only once the whole page is on the disk."""
    jinja = import_extra("jinja2", "plot")
    import_extra("matplotlib", "plot")
    path, rows = Path(path).expanduser(), require_count(rows, "rows", 0)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file, such as {path / 'report.html'}.")
    if importances is not None and not {"mean", "std"} <= set(getattr(importances, "columns", ())):
        raise TypeError("importances must be a table such as feature_importances returns.")
    if X is not None:
        require_length(count_rows(X), "X", record.plan.n_rows, "The result")
        require_same_order(record.scored_rows.index, X, "X", "result.oof")
        record = replace(record, X=X)
    environment = jinja.Environment(
        autoescape=True, undefined=jinja.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    page = environment.from_string(template).render(_contents(record, title, by, importances, rows))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path.resolve(), page.encode("utf-8", errors="replace"))
    return path


def _contents(
    record: Record, title: str | None, by: Any, importances: pd.DataFrame | None, rows: int
) -> dict[str, Any]:
    omissions, info, summary = _Omissions(), info_of(record), summarise(record)
    attempt = omissions.attempt
    slices = slices_picture = None
    if by is not None:
        scores = score_by(record, None, by)
        draw = partial(plot_slices, record, None, scores, MOST_LINES)
        caption = "A cross is what a constant prediction scores on the slice."
        caption *= bool(scores["constant"].notna().any())
        slices_picture = pictures.picture("Slices", caption, draw, keeps_title=True)
        slices = tables.slices(scores)
    drawn = [attempt(p[0], partial(pictures.picture, *p)) for p in pictures.suited(record)]

    def ranked_features() -> pd.DataFrame:
        return tables.default_importances(record) if importances is None else importances

    return {
        "title": label(record.training.model) if title is None else str(title),
        "model": None if title is None else label(record.training.model),
        "task": task_name(record),
        "plan": str(record.plan),
        "date": (info["date"] or "")[:10],
        "is_optimistic": record.training.optimistic or is_tuned_on_its_folds(info),
        "cards": [
            dict(zip(summary.table[0], row, strict=True), lead=row[1], sense=str(scorer.sense))
            for row, scorer in zip(summary.table[1:], record.scorers, strict=True)
        ],
        "notes": summary.notes,
        "members": tables.members(info) if info["members"] and info["blend"] != "stack" else None,
        "findings": attempt("Audit", lambda: _audit(record)),
        "pictures": list(filter(None, drawn)),
        "slices": slices,
        "slices_picture": slices_picture,
        "weak_slices": attempt(
            "Worst slices", lambda: weak_slices(_labelled(record), _columns(record))
        ),
        "worst_rows": attempt("Worst predictions", lambda: worst_rows(record, rows))
        if rows
        else None,
        "importances": attempt("Importances", lambda: tables.importances(ranked_features())),
        "fold_map": pictures.fold_map(record),
        "folds": tables.folds(record),
        "methods": methods(record, info),
        "facts": tables.facts(info),
        "parameters": tables.parameters(info),
        "omissions": omissions.reasons,
    }


def _columns(record: Record) -> Any:
    if record.X is None:
        raise LeftOut("This result doesn't hold the data. Pass it as X=.")
    if any(model.columns is not None for model in record.fold_models):
        raise LeftOut("A precomputed kernel has no features.")
    try:
        return readable(record.X)
    except TypeError:
        raise LeftOut("A Dataset has no columns to read. Pass its arrays or table as X=.") from None


def _labelled(record: Record) -> Record:
    try:
        return record.labelled
    except ValueError as reason:
        raise LeftOut(str(reason)) from None


def _audit(record: Record) -> list[Finding]:
    target = record.scored_rows.target
    if record.scored_rows.is_assessment:
        raise LeftOut("An assessment has no training rows to compare with.")
    if target.task == "custom":
        raise LeftOut("A custom target is neither labels nor numbers.")
    y = target.decode(target.truth)
    y = pd.DataFrame(y, columns=list(target.names)) if y.ndim == 2 and target.names else y
    return audit(_columns(record), y, replace(record.plan, index=None), task=target.task)
