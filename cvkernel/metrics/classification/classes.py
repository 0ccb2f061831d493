"""Read the true classes that go with scores or probabilities."""

from typing import Any

import numpy as np

from cvkernel.data.columns import as_array, as_numbers, require_length
from cvkernel.data.labels import Labels, encode_classes, over_classes, positions_in
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import integer_range


def read_scores(values: Any, name: str, n_rows: int) -> Array:
    """Read a score per row, or per row and class."""
    scores = as_numbers(values, name)
    require_length(len(scores), name, n_rows, "y_true")
    return scores


def numbered(truth: Array | Labels, y_true: Any) -> tuple[Array, list[Any], int]:
    """Return consecutive whole numbers for the rows, the classes, and the first class's number.

    One or two neighbouring numbers are used as they are, with nothing stored per row.
    """
    if not isinstance(truth, Labels):
        span = integer_range(truth)
        if span and span[1] - span[0] <= 1:
            return truth, list(range(span[0], span[1] + 1)), span[0]
    labels = encode_classes(truth if isinstance(truth, Labels) else y_true, "y_true")
    return labels.codes, labels.classes.tolist(), 0


def positive_number(classes: list[Any], first: int, pos_label: Any) -> int:
    """Return the number that `numbered` gave `pos_label`, or one that no row has."""
    return first + (classes.index(pos_label) if pos_label in classes else len(classes))


def column_codes(truth: Array | Labels, y_true: Any, labels: Any, width: int, name: str) -> Array:
    """Return each row's column in a matrix whose `width` columns follow the sorted classes."""
    if labels is None and width == 2:
        codes, classes, first = numbered(truth, y_true)
        if len(classes) == 2 and first == 0:
            return codes
    encoded = encode_classes(truth if isinstance(truth, Labels) else y_true, "y_true")
    if labels is not None:
        known = encode_classes(as_array(labels, "labels"), "labels").classes
        if (strange := positions_in(known, encoded.classes) < 0).any():
            raise ValueError(f"y_true has {encoded.classes[strange].tolist()[:10]}, not in labels.")
        encoded = over_classes(encoded, known)
    if len(encoded.classes) != width:
        source = "y_true" if labels is None else "labels"
        raise ValueError(
            f"{name} is for {width} classes, but {source} has {len(encoded.classes)}. "
            "Pass labels= with every class, in sorted order."
        )
    return encoded.codes


def is_sorted(labels: Any) -> bool:
    """Tell whether `labels` is None, or lists distinct labels in sorted order."""
    if labels is None:
        return True
    codes = encode_classes(as_array(labels, "labels"), "labels").codes
    return np.array_equal(codes, np.arange(len(codes)))
