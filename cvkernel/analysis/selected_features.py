"""How often the fold models kept each feature."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.importances import own_importances
from cvkernel.record.run import Record


def selection_frequency(record: Record) -> "pd.Series[float]":
    """Return each feature's share of the fold models, greatest first."""
    if record.predictor is None or not record.fold_models:
        cause = record.no_models if record.predictor is None else "this result has none of its own"
        raise ValueError(f"selection_frequency needs the fold models, but {cause}.")
    schema = (record.predictor.top or record.predictor).schema
    columns = () if schema is None else schema.columns or ()
    found = [_kept(steps, columns) for steps in _chains(record.fold_models)]
    if known := [kept for kept in found if kept is not None]:
        table = pd.concat(known, axis=1, sort=False).fillna(0).T
    elif (importances := own_importances(record.predictor, record.fold_models)) is not None:
        table = importances != 0
    else:
        raise ValueError(
            f"{record.training.model} shows no selection step, coefficients or importances, so it "
            "doesn't say which features it kept. Any inside a wrapper, such as a calibrator or a "
            "ColumnTransformer, are not read: look at result.models for those."
        )
    shares = table.mean().rename("frequency").rename_axis("feature")
    return shares.sort_values(ascending=False, kind="stable")


def _chains(models: Iterable[Any]) -> Iterator[list[Any]]:
    """Yield the steps of each seed's model. A `TunedModel` at the end gives way to its winner's."""
    for native in (seed.native for model in models for seed in model.seeds):
        *earlier, last = _steps(native)
        winner = getattr(getattr(last, "best", None), "record", None)
        if isinstance(winner, Record) and winner.predictor is not None:
            yield from (earlier + rest for rest in _chains(winner.predictor.members))
        else:
            yield [*earlier, last]


def _kept(steps: list[Any], names: Any) -> "pd.Series[float] | None":
    """Mark what is left of the features that reach the first step which selects."""
    offered, changer = None, None
    for step in steps:
        mask = _support(step, step is steps[-1])
        if offered is None:
            names = getattr(step, "feature_names_in_", names)
        if mask is None and offered is None:
            with suppress(AttributeError, ValueError, TypeError):  # it doesn't name its outputs
                names = step.get_feature_names_out(names if len(names) else None)
        elif mask is None:
            changer = changer if _keeps_columns(step) else type(step).__name__
        elif changer is None:
            names = pd.Index(names if len(names) == len(mask) else range(len(mask)))
            offered, names = names if offered is None else offered, names[mask]
        elif not mask.all():
            raise ValueError(
                f"The model selects both before and after {changer}, which may make other "
                "features of those that it gets. So no one list says what was kept."
            )
    return None if offered is None else pd.Series(offered.isin(names), offered, float)


def _steps(model: Any) -> Iterator[Any]:
    """Yield the fitted steps in order, from within pipelines, searches and wrappers."""
    for wrapped in ("best_estimator_", "regressor_"):
        model = getattr(model, wrapped, model)
    if isinstance(steps := getattr(model, "steps", None), list):
        for _, step in steps:
            yield from _steps(step)
    else:
        yield model


def _support(step: Any, is_last: bool) -> Any:
    """Mark the inputs that a selector passes on, or that have a coefficient other than zero."""
    if hasattr(step, "get_support"):
        return step.get_support()
    if is_last and (coefficients := getattr(step, "coef_", None)) is not None:
        sizes = abs(coefficients).reshape(-1, coefficients.shape[-1]).sum(axis=0)
        return np.ravel(sizes) > 0
    return None


def _keeps_columns(step: Any) -> bool:
    with suppress(AttributeError, ValueError):
        inputs = getattr(step, "feature_names_in_", [f"x{i}" for i in range(step.n_features_in_)])
        return list(step.get_feature_names_out()) == list(inputs)
    return not hasattr(step, "transform")
