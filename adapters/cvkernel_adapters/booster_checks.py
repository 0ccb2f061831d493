"""Refuse offsets and tasks that a booster can't serve, before any fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvkernel.data.targets import Task
from cvkernel_adapters.boosted import overrides


def read_offset(offset: Any, model: Any) -> str | int | None:
    """Refuse what names no column, and a subclass whose own methods might drop the offset."""
    if offset is None:
        return None
    if not isinstance(offset, str | int | np.integer) or isinstance(offset, bool):
        raise TypeError(
            f"offset must be the name or the position of a column of X, not {offset!r:.40}. Put "
            "the values in X, so that new rows bring their own."
        )
    for method in ("fit", "predict", "predict_proba", "decision_function"):
        if overrides(model, method):
            raise TypeError(
                f"{type(model).__name__} has its own {method}, which an offset can't reach."
            )
    return offset if isinstance(offset, str) else int(offset)


def check_task(adapter: Any, task: Task | None, params: Mapping[str, Any]) -> None:
    """Refuse a task that the offset, the fit parameters or the objective don't go with."""
    if adapter.offset is not None and task in ("multiclass", "multilabel"):
        raise ValueError(f"An offset is one number per row, which a {task} task can't use.")
    if task == "ranking" and (given := params.keys() & adapter.query_names):
        raise ValueError(
            f"fit_params has {min(given)}, but each fit takes its queries from groups=, and "
            "their weights from sample_weight=. Leave it out."
        )
    if task == "regression" and adapter.custom_objective and not adapter.sklearn_compat:
        raise ValueError(
            f"With the objective {adapter.custom_objective!r}, {adapter.name} does not predict y "
            'itadapter. Pass task="custom" with a metric of your own.'
        )
