"""Refuse a job that a booster can't serve, before any fit."""

from collections.abc import Mapping
from typing import Any

from cvkernel.data.columns import require_columns
from cvkernel.data.options import takes_keyword
from cvkernel.data.targets import Task
from cvkernel.data.text.advice import describe
from cvkernel.data.text.readings import Readings, read_text_columns
from cvkernel_adapters.boosters.fitted import overrides
from cvkernel_adapters.boosters.forms import decide_text
from cvkernel_adapters.boosters.offsets import locate, refuse_offset_params, split_offset
from cvkernel_adapters.boosters.settings import BoosterSettings
from cvkernel_adapters.scikit.base import refuse_stop_rows


def check_job(
    adapter: BoosterSettings, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
) -> list[str]:
    """Refuse what would leak, be lost or be a guess, and say which text is read as numbers."""
    if adapter.conventions.guard:
        refuse_stop_rows(params)
    refuse_offset_params(params)
    _check_task(adapter, task, params)
    if adapter.offset is not None and X is not None:
        split_offset(X, adapter.offset)
    if overrides(adapter.model, "fit"):  # which may read any text itself
        for name, is_needed in (("sample_weight", weighted), ("eval_set", adapter.stops_early)):
            if is_needed and not takes_keyword(adapter.model.fit, name):
                raise ValueError(f"This run needs {name}, which {adapter.name}.fit doesn't take.")
        return []
    if X is None:
        return []
    require_columns(X)
    return describe(X, settle_text(adapter, X, params))


def settle_text(adapter: BoosterSettings, X: Any, params: Mapping[str, Any]) -> Readings:
    """Read the text among the features, and number its columns as `X` does."""
    if adapter.offset is None:
        return decide_text(adapter, X, read_text_columns(X), adapter.declared(X, params))
    position, features = locate(X, adapter.offset), split_offset(X, adapter.offset).X
    declared = adapter.declared(features, params)
    found = decide_text(adapter, features, read_text_columns(features), declared)
    names = (*found.names[:position], adapter.offset, *found.names[position:])
    columns = {i + (i >= position): own for i, own in found.columns.items()}
    return Readings(names, columns, tuple(i + (i >= position) for i in found.raw))


def _check_task(adapter: BoosterSettings, task: Task | None, params: Mapping[str, Any]) -> None:
    """Refuse a task that the offset, the fit parameters or the objective don't go with."""
    if adapter.offset is not None and task in ("multiclass", "multilabel"):
        raise ValueError(f"An offset is one number per row, which a {task} task can't use.")
    if task == "ranking" and (given := params.keys() & adapter.query_names):
        raise ValueError(
            f"fit_params has {min(given)}, but each fit takes its queries from groups=, and "
            "their weights from sample_weight=. Leave it out."
        )
    if task == "regression" and adapter.custom_objective and adapter.conventions.guard:
        raise ValueError(
            f"With the objective {adapter.custom_objective!r}, {adapter.name} does not predict y "
            'itself. Pass task="custom" with a metric of your own.'
        )
