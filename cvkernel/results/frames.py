"""Hand predictions back in the user's terms: their labels, their index, and gaps as missing."""

from typing import Any

import numpy as np

from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array


def with_gaps(values: Array, mask: Array | None) -> Array:
    """Return a copy with the rows outside `mask` as NaN, or as None if they aren't numbers."""
    if mask is None or mask.all():
        return values.copy()
    kind = values.dtype.kind
    exact = kind == "f" or (kind in "iu" and np.abs(values).max() < 2**53)
    filled = values.astype(values.dtype if kind == "f" else np.float64 if exact else object)
    filled[~mask] = np.nan if exact else None
    return filled


def labelled(values: Array, index: Any, target: Target) -> Any:
    """Return a Series or DataFrame if the rows came with an index, or else the array."""
    if index is None or values.ndim > 2:
        return values
    import pandas as pd

    index = index.copy(deep=True)  # renaming it must not reach the result
    if target.task == "custom" and (values.ndim == 2 or values.dtype.names):
        return pd.DataFrame(values, index, copy=False)
    if values.ndim == 1:
        return pd.Series(values, index, copy=False)
    columns: Any = target.names if target.classes is None else target.classes
    return pd.DataFrame(values, index, None if columns is None else list(columns), copy=False)
