"""The target of a run: checked, given a task and encoded, once."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import as_indicator, as_numbers, refuse_rows, require_finite
from cvkernel.data.custom import as_entries, as_records, as_table
from cvkernel.data.labels import Labels, encode_classes, has_fractions, read_labels
from cvkernel.data.options import require_choice
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array, frozen
from cvkernel.kernels.labels import look_up

Task = Literal["binary", "multiclass", "multilabel", "regression", "ranking", "custom"]
TaskHint = Task | Literal["classification"]
MAX_CLASSES = 100_000


def predicts_classes(task: TaskHint | None) -> bool:
    """Tell whether a task is known to be a classification, with one label per row or several."""
    return task in ("classification", "binary", "multiclass", "multilabel")


@dataclass(frozen=True, eq=False)
class Target:
    """What the predictions are scored against.

    `truth` holds class codes, a 0/1 matrix for a multilabel task, or numbers. `classes` is set for
    binary and multiclass tasks, and `names` holds the column names of a table. `pos_code` is the
    position of the positive class, if the user chose one. For a ranking task, `queries` holds a
    code for each row's query. A custom task's `truth` is any array. For a table it is a structured
    one, which `decode` makes a DataFrame again.
    """

    task: Task
    truth: Array
    classes: Array | None = None
    names: tuple[Any, ...] | None = None
    pos_code: int | None = None
    queries: Array | None = None

    def take(self, rows: Array | slice) -> "Target":
        """Return the target of some rows."""

        def cut(values: Array) -> Array:
            is_numbered = isinstance(rows, np.ndarray) and rows.dtype.kind != "b"
            return gather(values, np.asarray(rows)) if is_numbered else values[rows]

        queries = None if self.queries is None else cut(self.queries)
        return replace(self, truth=cut(self.truth), queries=queries)

    @property
    def has_classes(self) -> bool:
        """Whether the task is a classification, with one label per row or several."""
        return predicts_classes(self.task)

    @property
    def labels(self) -> Labels | None:
        """The classes with each row's code, for a binary or multiclass task."""
        return None if self.classes is None else Labels(self.classes, self.truth)

    @property
    def positive(self) -> int:
        """The class that binary F1 and its kin are about: label 1, or else the greater."""
        if self.pos_code is not None:
            return self.pos_code
        return 0 if self.classes is not None and self.classes[:1].tolist() == [1] else 1

    @property
    def pos_label(self) -> Any:
        """The positive class if the user chose one, and otherwise None."""
        if self.pos_code is None or self.classes is None:
            return None
        return self.classes.tolist()[self.pos_code]

    @property
    def scored_class(self) -> int:
        """The class whose score stands for both: the chosen positive one, or else the greater."""
        return 1 if self.pos_code is None else self.pos_code

    def orient(self, decision: Array) -> Array:
        """Turn decision values for the greater class, as stored, to `scored_class`, or back."""
        return decision if decision.ndim == 2 or self.scored_class else -decision.astype(np.float64)

    def decode(self, values: Array) -> Any:
        """Turn encoded values back into what the user would call them."""
        if self.classes is not None:
            is_long = values.ndim == 1 and len(values) > 4096 and self.classes.dtype.kind in "biu"
            return look_up(self.classes, values) if is_long else self.classes.take(values)
        if self.names is not None and values.dtype.names and values.dtype == self.truth.dtype:
            return as_table(values, self.names)
        return values.astype(np.int64) if self.task == "multilabel" else values


def with_positive(target: Target, pos_label: Any) -> Target:
    """Make `pos_label` the positive one of two classes."""
    if target.task != "binary" or target.classes is None:
        raise ValueError(f"pos_label is for two classes, but this task is {target.task}.")
    if pos_label not in (labels := target.classes.tolist()):
        raise ValueError(f"pos_label is {pos_label!r}, but the classes are {labels}.")
    return replace(target, pos_code=labels.index(pos_label))


def encode_target(y: Any, hint: TaskHint | None) -> Target:
    """Check and encode `y`. Without a `hint`, the task must be plain from `y` alone."""
    require_choice(hint, "task", (*get_args(Task), "classification", None))
    if y is None:
        raise ValueError("y is None, but scoring needs a target for each row.")
    names = containers.column_names(y) if containers.is_table(y) else None
    if hint == "custom":
        return _custom_target(y, names)
    _refuse_other_forms(y)
    if hint == "ranking":
        return _ranking_target(y)
    if hint == "regression":
        require_finite(y, "y")
        return Target(hint, frozen(as_numbers(y, "y").copy()), names=names)
    values = read_labels(y, "y")
    if not isinstance(values, Labels):
        if hint is None:
            require_finite(y, "y")
            values = as_numbers(values, "y")
            if has_fractions(values):
                return encode_target(y, "regression")
            if not np.isin(values, (0, 1)).all():
                raise ValueError(
                    "y holds whole numbers, which could be classes or amounts, and the model "
                    'does not say which. Pass task="regression", "binary" or "multiclass".'
                )
        if values.ndim == 2:
            if hint in ("binary", "multiclass"):
                raise ValueError(f"A {hint} task needs one column in y, not {values.shape[1]}.")
            return Target("multilabel", frozen(as_indicator(y, "y").copy()), names=names)
        values = encode_classes(y, "y")
    return _class_target(encode_classes(values, "y"), hint, names)


def _custom_target(y: Any, names: tuple[Any, ...] | None) -> Target:
    truth = as_entries(y) if names is None else as_records(y)
    if not truth.ndim:
        raise ValueError(f"y must be an array, a table or a list, not a {type(y).__name__}.")
    return Target("custom", frozen(truth), names=names)


def _refuse_other_forms(y: Any) -> None:
    fields, shape = getattr(getattr(y, "dtype", None), "names", None), getattr(y, "shape", ())
    if fields or len(shape) > 2:
        found = f"the fields {list(fields)}" if fields else f"the shape {tuple(shape)}"
        raise ValueError(
            f"y has {found}, so it is not a column or a matrix of labels or numbers. "
            'Pass task="custom" with a metric of your own.'
        )


def _ranking_target(y: Any) -> Target:
    require_finite(y, "y")
    relevance = as_numbers(y, "y")
    if relevance.ndim > 1:
        raise ValueError(f"A ranking task needs one column in y, not {relevance.shape[1]}.")
    if (negative := relevance < 0).any():
        refuse_rows(y, negative, "y", "negative", "Relevance must be zero or more.")
    return Target(
        "ranking",
        frozen(relevance.astype(np.uint8 if relevance.dtype == bool else relevance.dtype)),
    )


def _class_target(labels: Labels, hint: TaskHint | None, names: tuple[Any, ...] | None) -> Target:
    count = len(labels.classes)
    if hint == "multilabel":
        raise ValueError("A multilabel task needs a 0/1 matrix in y, with a column per label.")
    if count == 1:
        raise ValueError(f"y has one class only, {labels.classes.tolist()[0]!r}. It needs two.")
    if hint == "binary" and count > 2:
        raise ValueError(f'task is "binary", but y has {count:,} classes. Use "multiclass".')
    if count > MAX_CLASSES:
        raise ValueError(
            f"y has {count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If it holds amounts, use a regression model."
        )
    task: Task = "binary" if count == 2 else "multiclass"
    return Target(task, frozen(labels.codes), frozen(labels.classes), names)


def lookalike_classes(classes: Array) -> list[list[str]]:
    """List the sets of text labels that differ only in case or in surrounding spaces."""
    alike = defaultdict(list)
    for label in classes.tolist():
        if isinstance(label, str):
            alike[label.strip().casefold()].append(label)
    return [labels for labels in alike.values() if len(labels) > 1]
