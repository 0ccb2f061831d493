"""Check what a model predicted, and put it in the columns of the whole target."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.custom import read_predictions
from cvkernel.data.labels import code_dtype, encode_labels, positions_in
from cvkernel.data.predictions import Output, Predictions, likeliest
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import look_up
from cvkernel.kernels.metrics.probability import inspect_probabilities

_ROUNDING = 0.01
"""By how much a row's probabilities may miss a sum of 1, as they do in half precision."""


def align(
    raw: Mapping[Output, Any], n_rows: int, target: Target, seen: Array | None
) -> Predictions:
    """Check raw predictions, whose columns are the classes `seen`, and widen them to all."""
    if target.task == "custom":
        return Predictions(**{key: read_predictions(part, n_rows) for key, part in raw.items()})
    shape = (n_rows, *target.truth.shape[1:])
    names = target.names if target.classes is None else target.classes[seen]
    raw = {output: in_order_of(names, part) for output, part in raw.items()}
    if not target.has_classes:
        return Predictions(_numbers(raw["values"], shape, "predictions"))
    multilabel = seen is None
    if seen is not None:
        shape = (n_rows, len(seen))
    values = proba = decision = None
    if "proba" in raw:
        is_single = not multilabel and shape[1] == 2 and np.size(raw["proba"]) == n_rows
        said = _both_columns(raw["proba"], target) if is_single else raw["proba"]
        proba = _probabilities(said, shape, multilabel)
        values = None if "values" in raw else likeliest(proba, multilabel, cut=0.5)
    if "decision" in raw:
        single = not multilabel and shape[1] == 2 and np.size(raw["decision"]) == n_rows
        decision = _numbers(raw["decision"], shape[:1] if single else shape, "decision values")
        if values is None and "values" not in raw:
            values = likeliest(decision, multilabel, cut=0.0)
    if target.classes is None or seen is None:
        if values is None:
            values = np.asarray(_numbers(raw["values"], shape, "labels") > 0.5).view(np.uint8)
        return Predictions(values, proba, decision)
    width = len(target.classes)
    if values is None:
        values = _codes(raw["values"], n_rows, target.classes)
    elif len(seen) < width:
        values = seen.astype(code_dtype(width))[values]
    if len(seen) < width:
        proba = None if proba is None else pad_class_columns(proba, seen, width, 0.0)
        decision = None if decision is None else pad_class_columns(decision, seen, width, -np.inf)
    if decision is not None and decision.shape[1:] == (2,):
        decision = decision[:, 1] - decision[:, 0]
    return Predictions(values, proba, decision)


def in_order_of(names: Any, predictions: Any) -> Any:
    """Reorder a table whose columns are named after the classes or the outputs."""
    if names is None or not containers.is_table(predictions):
        return predictions
    found, wanted = (list(map(str, side)) for side in (column_names(predictions), names))
    if found == wanted or sorted(found) != sorted(set(wanted)):
        return predictions
    return np.asarray(predictions)[:, [found.index(name) for name in wanted]]


def _numbers(raw: Any, shape: tuple[int, ...], what: str) -> Array:
    array = np.asarray(raw.toarray() if containers.is_sparse(raw) else raw)
    if len(shape) == 1 and array.shape == (*shape, 1):
        array = array[:, 0]
    if array.shape[1:] == shape[1:] and array.ndim and len(array) < shape[0]:
        raise ValueError(
            f"{len(array):,} {what} came back for {shape[0]:,} rows. A step may drop rows from the "
            "fit, as a resampler of imbalanced-learn does, but not from those that are scored."
        )
    if array.shape != shape:
        is_wider = what == "predictions" and array.size > np.prod(shape)
        advice = ' For several values per target, such as quantiles, pass task="custom".' * int(
            is_wider
        )
        raise ValueError(
            f"the {what} have the shape {array.shape}, but {shape} was expected.{advice}"
        )
    if array.dtype.char not in "fd":
        array = array.astype(np.float64)
    if not np.isfinite(array).all():
        raise ValueError(f"the {what} include NaN or infinity. The fit may have diverged.")
    return array.copy()  # a model may fill the same array again


def _both_columns(raw: Any, target: Target) -> Array:
    """Read one column as the probability of the greater of two classes."""
    column = np.ravel(raw)
    if column.dtype.kind != "f":
        raise ValueError(f"the probabilities are labels of type {column.dtype}, and no floats.")
    if target.pos_code == 0:
        raise ValueError(
            "one column of probabilities could be of pos_label or of the greater class. Return a "
            "column for each class."
        )
    return np.column_stack([1 - column, column])


def _probabilities(raw: Any, shape: tuple[int, ...], multilabel: bool) -> Array:
    proba = _numbers(raw, shape, "probabilities")
    outside, gap = inspect_probabilities(proba)
    if outside:
        if proba.min() < -1e-6 or proba.max() > 1 + 1e-6:
            raise ValueError(
                f"the probabilities run from {proba.min():.4g} to {proba.max():.4g}, outside 0..1."
            )
        proba = proba.clip(0, 1)
    if gap > _ROUNDING and not multilabel:
        _require_rounding(proba)
    return proba


def _require_rounding(proba: Array) -> None:
    """Refuse sums that are far from 1, unless one of two kinds of rounding explains them."""
    gaps = np.abs(proba.sum(axis=1) - 1)
    in_percent = np.isclose(proba, proba.round(2), 0, 1e-7).all(axis=1)
    is_explained = in_percent & (gaps <= min(0.005 * proba.shape[1] + 1e-6, 0.2))
    # float32 rounds huge log-likelihoods to multiples of 1/64 or more, and so their differences.
    steps = 64 * np.log(np.sort(proba, axis=1)[:, -2:].clip(1e-30).astype(float))
    is_explained |= (np.abs(steps - steps.round()) < 1e-4).all(axis=1) & (proba.dtype == np.float32)
    if (worst := gaps[~is_explained].max(initial=0)) > _ROUNDING:
        raise ValueError(f"a row's probabilities miss a sum of 1 by {worst:.4g}.")


def _codes(raw: Any, n_rows: int, classes: Array) -> Array:
    labels = encode_labels(raw, "the prediction")
    if len(labels) != n_rows:
        raise ValueError(f"{len(labels):,} labels were predicted for {n_rows:,} rows.")
    table = positions_in(classes, labels.classes)
    if (table < 0).any():
        strange = labels.classes[table < 0].tolist()[:5]
        raise ValueError(f"the predictions include {strange}, which y does not.")
    return look_up(table.astype(code_dtype(len(classes))), labels.codes)


def pad_class_columns(scores: Array, seen: Array, width: int, fill: float) -> Array:
    """Put the scores in the columns `seen` of `width`, and `fill` in the others."""
    wide = np.full((len(scores), width), fill, scores.dtype)
    wide[:, seen] = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return wide
