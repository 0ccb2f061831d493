"""Keep a training fold consistent when a step, such as imbalanced-learn's, changes its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.data.labels import encode_labels
from cvkernel.data.rows import take_rows
from cvkernel.data.targets import TaskHint


def is_resampler(step: Any) -> bool:
    """Tell whether a pipeline's step changes the training rows, and leaves all other rows alone."""
    return hasattr(step, "fit_resample") and not hasattr(step, "transform")


def traces_rows(sampler: Any) -> bool:
    """Tell whether a sampler will say, in `sample_indices_`, which row each new row comes from."""
    tags = get_tags(sampler) if isinstance(sampler, BaseEstimator) else None
    return bool(getattr(getattr(tags, "sampler_tags", None), "sample_indices", False))


def lost_weights(sampler: Any) -> ValueError:
    """Return the error for weights that can't follow the rows through a sampler."""
    return ValueError(
        f"{type(sampler).__name__} makes rows that have no sample_weight. Drop the weights, or "
        "use a sampler that only picks rows, such as RandomOverSampler."
    )


def resampled(fold: TrainingFold, sampler: Any, X: Any, y: Any) -> TrainingFold:
    """Return the fold with the rows that a fitted sampler gave. Its stop rows are not resampled."""
    rows = np.asarray(sampler.sample_indices_) if traces_rows(sampler) else None
    if rows is None and fold.sample_weight is not None:
        raise lost_weights(sampler)
    fold = with_targets(replace(fold, X=X, **fold.per_row(rows)), y, fold.task)
    stop = fold.stop
    if stop is None or fold.classes is None or (is_known := np.isin(stop.y, fold.classes)).all():
        return fold
    kept = np.flatnonzero(is_known)
    X, y, weights = (take_rows(part, kept) for part in (stop.X, stop.y, stop.sample_weight))
    sizes = np.diff(np.searchsorted(kept, np.cumsum(stop.sizes)), prepend=0)
    return replace(fold, stop=StopRows(X, y, weights, tuple(sizes.tolist())))


def with_targets(fold: TrainingFold, y: Any, task: TaskHint | None) -> TrainingFold:
    """Return the fold with these targets, and with the classes that they hold."""
    if task in (None, "ranking", "custom"):
        return replace(fold, y=y, y_as_given=y)
    values = np.asarray(y)
    is_wide = values.ndim == 2 and values.shape[1] > 1
    if task == "regression" or is_wide:
        kind: Any = "regression" if task == "regression" else "multilabel"
        return replace(fold, y=values if is_wide else values.ravel(), y_as_given=y, task=kind)
    labels = encode_labels(values.ravel(), "y")
    return replace(
        fold,
        y=labels.classes[labels.codes],
        y_as_given=y,
        classes=labels.classes,
        task=fold.task or ("multiclass" if len(labels.classes) > 2 else "binary"),
    )
