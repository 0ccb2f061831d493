"""Turn the user's `X` into arrays of numbers, and say why where that can't be done."""

import math
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import missing_mask, refuse_rows
from cvkernel.data.containers import column_names
from cvkernel.data.kinds import column_kinds
from cvkernel.data.rows import count_rows, map_parts, parts_of, take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks

_ROWS_CHECKED_AT_ONCE = 1 << 14


def as_arrays(X: Any) -> Any:
    """Return each input as an array, and a lone vector as a column. Tensors stay as they are."""
    arrays = map_parts(_as_array, X)
    is_column = isinstance(arrays, np.ndarray) and arrays.ndim == 1
    return arrays[:, None] if is_column else arrays


def _as_array(part: Any, name: str = "X") -> Any:
    if containers.is_sparse(part):
        return part.tocsr()
    if containers.is_tensor(part):
        return part.detach()
    if containers.is_table(part):
        kinds = zip(column_names(part), column_kinds(part), strict=True)
        if others := [column for column, kind in kinds if kind in ("text", "dates")]:
            raise ValueError(
                f"A network needs numbers, but {name} has text or dates in {others[:20]}. "
                "Encode those columns, for example in a Pipeline before the adapter."
            )
    try:
        array = np.asarray(part)
        if array.dtype.kind in "OUST" and not isinstance(array.flat[0], str | bytes):
            array = np.where(missing_mask(array), np.nan, array).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{name} must be numbers, with one shape for all rows. For sequences of different "
            "lengths, pad them, or use RNNAdapter or TorchAdapter's collate_fn."
        ) from error
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"A network needs numbers, but {name} has {array.flat[0]!r:.40}. Encode it, or use "
            "RNNAdapter for text."
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def take_batch(arrays: Any, rows: Array | slice) -> Any:
    """Return some rows of what `as_arrays` gave, dense."""
    if type(arrays) is np.ndarray:
        return arrays[rows]
    return map_parts(
        lambda part: part[rows].toarray() if containers.is_sparse(part) else part[rows], arrays
    )


def require_numbers(X: Any, name: str = "X") -> None:
    """Refuse text, ragged rows, and missing or infinite values, without copying `X` whole."""
    if (parts := parts_of(X)) is not None:
        for key, part in parts.items():
            require_numbers(part, f"{name}[{key!r}]")
        return
    bad = np.concatenate(
        [
            _unusable_rows(_as_array(take_rows(X, rows), name))
            for rows in chunks(count_rows(X), _ROWS_CHECKED_AT_ONCE)
        ]
    )
    if bad.any():
        advice = "A network can't take those: fill them, for example with an imputer in a Pipeline."
        if containers.is_table(X):
            cells = _as_array(take_rows(X, np.flatnonzero(bad)[:1]), name)[0]
            advice = (
                f"It is in the column {column_names(X)[np.isfinite(cells).argmin()]!r}. {advice}"
            )
        refuse_rows(X, bad, name, "missing or infinite", advice)


def _unusable_rows(part: Any) -> Array:
    if containers.is_sparse(part):
        part = np.asarray(part.sum(axis=1))
    finite = part.isfinite().cpu().numpy() if containers.is_tensor(part) else np.isfinite(part)
    return np.asarray(~finite.reshape(len(finite), -1).all(axis=1))


def input_sizes(batch: Any) -> dict[str, Any]:
    """Return the sizes of one row, as `build` may ask for them."""
    return {
        "input_shape": map_parts(lambda part: tuple(np.shape(part)[1:]), batch),
        "n_features": map_parts(lambda part: math.prod(np.shape(part)[1:][-1:]), batch),
    }
