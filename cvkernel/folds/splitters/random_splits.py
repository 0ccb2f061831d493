"""scikit-learn's random train and test splits. Each gives its namesake's rows for the same seed."""

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from cvkernel.data.columns import require_length
from cvkernel.data.labels import Labels, encode_labels, read_labels
from cvkernel.data.options import Seed, as_rng, require_choice, require_count, require_share
from cvkernel.data.rows import count_rows, sliceable, take_rows
from cvkernel.folds.make import read_groups
from cvkernel.folds.splitters.base import Splitter, UsesGroups
from cvkernel.kernels.folds.shuffle import permute, shuffle_segments
from cvkernel.kernels.folds.split import row_range, rows_by_id, split_indices
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import look_up, number_rows
from cvkernel.kernels.threads import single_segment

Size = int | float | None


class ShuffleSplit(Splitter):
    """Independent random splits. A size is a share of the rows, or a number of them.

    Examples
    --------
    >>> cv = cvk.ShuffleSplit(2, test_size=0.25, random_state=0)
    >>> [test.tolist() for train, test in cv.split(range(8))]
    [[6, 2], [1, 6]]
    """

    _sklearn_base = "BaseShuffleSplit"

    def __init__(
        self,
        n_splits: int = 10,
        *,
        test_size: Size = None,
        train_size: Size = None,
        random_state: Seed = None,
    ):
        self.n_splits = n_splits
        self.test_size = test_size
        self.train_size = train_size
        self.random_state = random_state

    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        return self._draw(n_rows, default=0.1)

    def _draw(self, n_units: int, default: float) -> Iterator[tuple[Array, Array]]:
        n_train, n_test = _sizes(n_units, self.train_size, self.test_size, default)
        rng = as_rng(self.random_state, "random_state")
        for _ in range(self.n_splits):
            order = permute(n_units, rng)
            yield order[n_test : n_test + n_train], order[:n_test]


class GroupShuffleSplit(UsesGroups, ShuffleSplit):
    """Independent random splits of whole groups. Sizes count groups.

    Examples
    --------
    >>> cv = cvk.GroupShuffleSplit(1, test_size=1, random_state=0)
    >>> [test.tolist() for train, test in cv.split(range(4), groups=["a", "b", "b", "a"])]
    [[1, 2]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: Size = None,
        train_size: Size = None,
        random_state: Seed = None,
    ):
        super().__init__(
            n_splits, test_size=test_size, train_size=train_size, random_state=random_state
        )

    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        members = read_groups(groups, n_rows)
        for train, test in self._draw(len(members.classes), default=0.2):
            sides = np.full(len(members.classes), -1, np.int8)
            sides[train], sides[test] = 0, 1
            ids = look_up(sides, members.codes)
            rest, scored = split_indices(ids, 1)
            yield rest if sides.min() == 0 else split_indices(ids, 0)[1], scored


class StratifiedShuffleSplit(ShuffleSplit):
    """Independent random splits that keep each class's share.

    Examples
    --------
    >>> cv = cvk.StratifiedShuffleSplit(1, test_size=2, random_state=0)
    >>> [sorted(test // 3) == [0, 1] for train, test in cv.split(range(6), [0, 0, 0, 1, 1, 1])]
    [True]
    """

    _needs_y = True

    def _pairs(self, n_rows: int, y: Any, groups: Any) -> Iterator[tuple[Array, Array]]:
        sizes = _sizes(n_rows, self.train_size, self.test_size, 0.1)
        labels = _read_classes(y)
        if (labels.counts < 2).any():
            lonely = labels.classes[labels.counts < 2].tolist()
            raise ValueError(
                f"A class needs a row on each side, but these have one: {lonely[:10]}."
            )
        if min(sizes) < len(labels.classes):
            raise ValueError(
                f"train_size and test_size give {sizes[0]} and {sizes[1]} rows, but each side "
                f"needs as many as there are classes, {len(labels.classes)}."
            )
        rng = as_rng(self.random_state, "random_state")
        by_class, bounds = rows_by_id(labels.codes, len(labels.classes))
        for _ in range(self.n_splits):
            to_train = _apportion(labels.counts, sizes[0], rng)
            to_test = _apportion(labels.counts - to_train, sizes[1], rng)
            rows = by_class.astype(np.int32)
            shuffle_segments(rows, bounds, rng)
            runs = np.column_stack([to_train, to_test, labels.counts - to_train - to_test])
            sides = np.tile(np.arange(3, dtype=np.int8), len(runs)).repeat(runs.ravel())
            train, test = rows[sides == 0], rows[sides == 1]
            for part in (train, test):
                shuffle_segments(part, single_segment(len(part)), rng)
            yield train.astype(np.intp), test.astype(np.intp)


def train_test_split(
    *arrays: Any,
    test_size: Size = None,
    train_size: Size = None,
    random_state: Seed = None,
    shuffle: bool = True,
    stratify: Any = None,
) -> list[Any]:
    """Split each of `arrays` into the same train and test rows. A quarter is tested by default.

    Examples
    --------
    >>> cvk.train_test_split(["a", "b", "c", "d"], shuffle=False)
    [['a', 'b', 'c'], ['d']]
    """
    if not arrays:
        raise ValueError("train_test_split needs at least one array.")
    require_choice(shuffle, "shuffle", (True, False))
    n_rows = count_rows(arrays[0], "array 0")
    for position, array in enumerate(arrays):
        if array is not None:
            name = f"array {position}"
            require_length(count_rows(array, name), name, n_rows, "Array 0")
    n_train, n_test = _sizes(n_rows, train_size, test_size, 0.25)
    if shuffle:
        scheme = ShuffleSplit if stratify is None else StratifiedShuffleSplit
        splitter = scheme(1, test_size=n_test, train_size=n_train, random_state=random_state)
        sides = next(splitter.split(arrays[0], stratify))
    elif stratify is None:
        sides = row_range((0, n_train)), row_range((n_train, n_train + n_test))
    else:
        raise ValueError("stratify needs shuffle=True.")
    ready = (sliceable(array, ["csr"]) for array in arrays)
    return [take_rows(array, rows) for array in ready for rows in sides]


def _sizes(n_units: int, train_size: Size, test_size: Size, default: float) -> tuple[int, int]:
    """Return the train and test counts. A share rounds down for train, and up for test."""

    def count(size: Size, name: str, rounding: Any) -> int | None:
        if size is None:
            return None
        if isinstance(size, numbers.Integral):
            return require_count(size, name, 1)
        return int(rounding(require_share(size, name) * n_units))

    if train_size is None and test_size is None:
        test_size = default
    n_train, n_test = (
        count(train_size, "train_size", math.floor),
        count(test_size, "test_size", math.ceil),
    )
    n_train = n_units - (n_test or 0) if n_train is None else n_train
    n_test = n_units - n_train if n_test is None else n_test
    shares = sum(size for size in (train_size, test_size) if isinstance(size, float))
    if min(n_train, n_test) < 1 or n_train + n_test > n_units or shares > 1:
        raise ValueError(
            f"train_size={train_size} and test_size={test_size} don't fit {n_units:,} samples. "
            "Each side needs at least one, and together they can't exceed the whole."
        )
    return n_train, n_test


def _apportion(counts: Array, total: int, rng: np.random.RandomState) -> Array:
    """Share `total` out in proportion to `counts` by largest remainder, breaking ties at random."""
    exact = counts / counts.sum() * total
    seats: Array = exact.astype(np.int64)
    remainders = exact - seats
    left = total - int(seats.sum())
    while left > 0:
        tied = (remainders == remainders.max()).nonzero()[0]
        rng.shuffle(tied)
        seats[tied[:left]] += 1
        remainders[tied] = -1
        left -= len(tied)
    return seats


def _read_classes(y: Any) -> Labels:
    """Encode `y`. The rows of a matrix are classes, which scikit-learn orders as joined text."""
    matrix = read_labels(y, "y")
    if isinstance(matrix, Labels) or matrix.ndim == 1:
        return encode_labels(matrix, "y")
    codes, first = number_rows(matrix.astype(str) if matrix.dtype.hasobject else matrix)
    names = encode_labels(np.array([" ".join(row) for row in matrix[first].astype(str)]), "y")
    return Labels(names.classes, look_up(names.codes, codes))
