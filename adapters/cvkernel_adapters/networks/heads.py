"""How a network's outputs stand for the targets."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit, softmax

from cvkernel.contract.fold import TrainingFold
from cvkernel.kernels.jit import Array

Link = Literal["sigmoid", "softmax", "exp"] | None
_ORDINARY_SPREAD = (0.05, 10.0)
_ORDINARY_MEAN = 10.0


@dataclass(frozen=True)
class Head:
    """The outputs of one fold's network.

    `shape` is that of one row's output, and `link` undoes logits or logarithms.
    `columns` places each of the fold's classes among those that the network has outputs for.
    With `is_raw`, as for a custom task, outputs keep their shape, which the targets need not have.
    """

    is_regression: bool
    shape: tuple[int, ...]
    link: Link = None
    columns: tuple[int, ...] | None = None
    is_raw: bool = False

    @property
    def width(self) -> int:
        """The number of outputs per row."""
        return math.prod(self.shape)

    def targets(self, fold: TrainingFold, y: Array, *, as_codes: bool) -> Array:
        """Return `y` as class numbers, or as values in the shape of the outputs."""
        values = fold.encode(y)
        if self.is_raw and values.size != len(values) * self.width:
            return values
        if self.columns is not None:
            values = np.asarray(self.columns)[values]
            if as_codes:
                return values
            if self.width > 1:
                values = values[:, None] == np.arange(self.width)
        return values.reshape(len(values), *self.shape)

    def predictions(self, outputs: Array) -> Array:
        """Return values, or probabilities with a column for each of the fold's classes."""
        values = outputs.reshape(len(outputs), -1).astype(np.float64)
        if self.is_regression:
            values = np.exp(values) if self.link == "exp" else values
            if self.width == 1:
                return values[:, 0]
            return values.reshape(len(values), *self.shape) if self.is_raw else values
        if self.link == "softmax":
            return np.asarray(softmax(values[:, self.columns], axis=1))
        if self.link == "sigmoid":
            values = expit(values)
        elif self.link == "exp":
            values = np.exp(values)
        if values.min() < 0 or values.max() > 1 + 1e-6:
            raise ValueError(
                f"the outputs run from {values.min():.4g} to {values.max():.4g}, so they are not "
                "probabilities. End the network in a sigmoid or softmax, or use a loss on logits."
            )
        if self.columns is None:
            return values
        if self.width == 1:
            values = np.hstack([1 - values, values]).clip(0, 1)
        # The floor gives equal shares where all the probability is on classes that the fold lacks.
        present = np.maximum(values[:, self.columns], np.finfo(np.float64).tiny)
        return np.asarray(present / present.sum(axis=1, keepdims=True))


def output_sizes(fold: TrainingFold) -> dict[str, int]:
    """Return the sizes of the output, as `build` may ask for them."""
    if (classes := fold.all_classes) is None:
        return dict.fromkeys(("n_outputs", "n_classes"), math.prod(np.shape(fold.y)[1:]))
    return {"n_outputs": 1 if len(classes) == 2 else len(classes), "n_classes": len(classes)}


def make_head(
    fold: TrainingFold, shape: tuple[int, ...], *, gives_logits: bool, loss_link: Link
) -> Head:
    """Match a network's outputs to the task. `loss_link` is what its loss assumes, if known."""
    if fold.task == "custom":
        return Head(True, shape, is_raw=True)
    width, sizes, classes = math.prod(shape), output_sizes(fold), fold.all_classes
    if loss_link == "softmax" and (width == 1 or classes is None):
        raise ValueError(
            f"The loss is for one class among several outputs, but the task is {fold.task} and the "
            f"network has {width}. Pass y as one label per row, with an output for each of "
            "n_classes, or use a binary loss."
        )
    columns = None
    if fold.classes is not None and classes is not None:
        if width in sizes.values():
            columns = tuple(np.searchsorted(classes, fold.classes).tolist())
        elif width == len(fold.classes):
            columns = tuple(range(width))
    if columns is None and width != sizes["n_outputs"]:
        raise ValueError(
            f"The network has {width} outputs per row, but this {fold.task} task needs "
            f"{' or '.join(map(str, sorted(set(sizes.values()))))}. Give build an argument "
            "n_outputs to size its last layer."
        )
    if columns is None and fold.task != "multilabel":
        return Head(True, shape)
    usual: Link = "softmax" if columns is not None and width > 1 else "sigmoid"
    return Head(False, shape, (loss_link or usual) if gives_logits else None, columns)


def is_lower(loss: float, other: float) -> bool:
    """Tell whether a loss is clearly lower than another, which may be infinite."""
    return loss < other and not math.isclose(loss, other, rel_tol=1e-3, abs_tol=1e-6)


def prefers_flags(loss_of: Callable[[Any], float], flags: Any) -> bool:
    """Tell whether a loss is lower for outputs that equal the 0/1 targets than for right logits."""
    return all(is_lower(loss_of(flags), loss_of(size * (2 * flags - 1))) for size in (1, 3))


@dataclass(frozen=True, eq=False)
class Scale:
    """The mean and spread of each target column, which a linear last layer can absorb.

    The loss is a mean of errors to this `power`.
    """

    mean: Array
    spread: Array
    power: int = 1

    @property
    def unit(self) -> float | None:
        """The size of a standardised error in the user's units, if all columns agree on it."""
        return float(self.spread[0]) if np.ptp(self.spread) == 0 else None

    def restore(self, outputs: Array) -> Array:
        """Undo `standardise`, for outputs with a column per target."""
        return np.asarray(outputs * self.spread + self.mean)

    def standardise(self, targets: Array) -> Array:
        """Return the targets to train on."""
        flat = (targets.reshape(len(targets), -1) - self.mean) / self.spread
        return np.asarray(flat.reshape(targets.shape))


def column_scale(values: Array) -> Scale:
    """Return each column's mean and spread. A constant column gets a spread of 1."""
    mean, spread = values.mean(axis=0), values.std(axis=0)
    spread[spread <= 1e-12 * np.abs(mean)] = 1
    return Scale(mean, spread)


def far_scale(fold: TrainingFold, outputs: Array, power: int) -> Scale | None:
    """Return the scale of targets that are far from 0 ± 1, and from the first rows' `outputs`."""
    targets = np.asarray(fold.y, np.float64).reshape(len(fold.y), -1)
    scale = replace(column_scale(targets), power=power)
    mean, spread, (low, high) = scale.mean, scale.spread, _ORDINARY_SPREAD
    is_far = ((spread < low) | (spread > high) | (np.abs(mean) > _ORDINARY_MEAN)).any()
    first = targets[: len(outputs)]
    errors = np.square(outputs.reshape(first.shape) - first).sum(axis=0)
    has_learnt = (errors < np.square(first - mean).sum(axis=0) / 2).any()
    return scale if is_far and not has_learnt else None


def is_fresh(weights: Sequence[Array], again: Sequence[Array]) -> bool:
    """Tell whether weights hold nothing: they are zero, or come out otherwise with another seed."""
    pairs = zip(weights, again, strict=True)
    return all(not first.any() or not np.array_equal(first, second) for first, second in pairs)
