"""Read true and predicted labels, and count them by class."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cvkernel.data.columns import as_array, as_indicator, as_weights, require_length
from cvkernel.data.labels import (
    Labels,
    encode_classes,
    positions_in,
    read_labels,
    union_of,
)
from cvkernel.kernels.jit import Array, frozen
from cvkernel.kernels.labels import integer_range
from cvkernel.kernels.metrics import counts
from cvkernel.kernels.threads import single_segment

MAX_TABLE_CLASSES = 30_000
_BINARY = frozen(np.arange(2))


class Pair(NamedTuple):
    """Two columns of labels, or two 0/1 matrices, with their weights.

    `raw` holds the two inputs as they came, for messages that point at an index label.
    """

    truth: Array | Labels
    guess: Array | Labels
    weights: Array | None
    raw: tuple[Any, Any]

    @property
    def matrices(self) -> tuple[Array, Array] | None:
        """The two matrices of a multilabel task."""
        truth, guess = self.truth, self.guess
        if isinstance(truth, Labels) or isinstance(guess, Labels) or truth.ndim == 1:
            return None
        return truth, guess


def read_pair(y_true: Any, y_pred: Any, sample_weight: Any) -> Pair:
    """Check that the inputs match in length and in kind."""
    truth, guess = read_labels(y_true, "y_true"), read_labels(y_pred, "y_pred")
    require_length(len(guess), "y_pred", len(truth), "y_true")
    widths = getattr(truth, "shape", ())[1:], getattr(guess, "shape", ())[1:]
    if widths[0] != widths[1]:
        found = " and ".join(str((width or (1,))[0]) for width in widths)
        raise ValueError(
            f"y_true and y_pred have {found} columns. Pass labels in both, not probabilities."
        )
    if widths[0]:
        truth, guess = as_indicator(y_true, "y_true"), as_indicator(y_pred, "y_pred")
    return Pair(truth, guess, as_weights(sample_weight, len(truth), "y_true"), (y_true, y_pred))


def as_codes(pair: Pair, widest: int) -> tuple[Array, Array, range, Array]:
    """Return both columns as whole numbers in a range, and the label for each of the range.

    Numbers that span at most `widest` values are used as they are, with nothing stored per row.
    """
    truth, guess = pair.truth, pair.guess
    if not isinstance(truth, Labels) and not isinstance(guess, Labels):
        left, right = integer_range(truth), integer_range(guess)
        if left and right:
            span = range(min(left[0], right[0]), max(left[1], right[1]) + 1)
            if len(span) <= widest:
                return truth, guess, span, np.arange(span.start, span.stop)
    true, predicted = union_of(
        encode_classes(truth if isinstance(truth, Labels) else pair.raw[0], "y_true"),
        encode_classes(guess if isinstance(guess, Labels) else pair.raw[1], "y_pred"),
        "y_true and y_pred",
    )
    return true.codes, predicted.codes, range(len(true.classes)), true.classes


def count_classes(pair: Pair, *, margins: bool) -> tuple[Array, Array]:
    """Return the labels that occur, and their margins or their table as a single segment."""
    if pair.matrices is not None:
        if not margins:
            raise ValueError("This metric needs one label per row, not a multilabel matrix.")
        tally = counts.column_margins(*pair.matrices, pair.weights, single_segment(len(pair.truth)))
        return np.arange(tally.shape[2]), tally
    truth, guess, bounds = pair.truth, pair.guess, single_segment(len(pair.truth))
    if pair.weights is None and not isinstance(truth, Labels) and not isinstance(guess, Labels):
        table = counts.binary_table(truth, guess, bounds)
        if table is not None and max(table[0, 0, 0], table[0, 1, 1]) < len(truth):
            return _BINARY, counts.table_margins(table) if margins else table
    size = len(truth)
    widest = min(max(size, 256), 1 << 16) if margins else min(max(int(size**0.5), 64), 2048)
    true, predicted, span, classes = as_codes(pair, widest)
    if not margins and len(span) > MAX_TABLE_CLASSES:
        raise ValueError(
            f"There are {len(span):,} labels, and a table is limited to {MAX_TABLE_CLASSES:,}."
        )
    tally = counts.count_pairs(true, predicted, pair.weights, bounds, span, margins=margins)
    seen = occurring(
        tally if margins else counts.table_margins(tally),
        lambda: counts.count_pairs(true, predicted, None, bounds, span, margins=True),
    )[0]
    if seen.all():
        return classes, tally
    return classes[seen], tally[:, :, seen] if margins else tally[:, seen][:, :, seen]


def occurring(margins: Array, unweighted: Callable[[], Array]) -> Array:
    """Mark the classes that each segment has or predicts, even if only in rows of weight zero."""
    seen: Array = margins[:, counts.ACTUAL] + margins[:, counts.PREDICTED] > 0
    if margins.dtype.kind == "f" and not seen.all():
        return occurring(unweighted(), unweighted)
    return seen


def select(classes: Array, labels: Any, tally: Array, axes: tuple[int, ...]) -> Array:
    """Reorder the classes of `tally` as `labels`, with zeros for those that don't occur."""
    wanted = as_array(labels, "labels")
    if wanted.ndim != 1 or not len(wanted):
        raise ValueError("labels must list at least one label.")
    encoded = encode_classes(wanted, "labels")
    positions = positions_in(classes, encoded.classes)[encoded.codes]
    for axis in axes:
        tally = tally.take(positions, axis)
        np.moveaxis(tally, axis, 0)[positions < 0] = 0
    return tally
