"""A custom task's arrays, whose cells may be objects, as data that needs no pickle."""

from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.storage.codec import encode


def pack(array: Array) -> Any:
    """Return an array without objects as it is, and any other in flat parts."""
    if not array.dtype.hasobject:
        return array
    if array.dtype.names:
        fields = {name: pack(array[name]) for name in array.dtype.names}
        return {"shape": array.shape, "fields": fields}
    _refuse_unknown(encode(cells := array.ravel(), {}))
    return {"shape": array.shape, "cells": cells}


def unpack(packed: Any) -> Array:
    """Undo `pack`."""
    if isinstance(packed, np.ndarray):
        return packed
    if "cells" in packed:
        return np.asarray(packed["cells"].reshape(packed["shape"]))
    shape, fields = packed["shape"], {name: unpack(part) for name, part in packed["fields"].items()}
    array = np.empty(shape, [(name, a.dtype, a.shape[len(shape) :]) for name, a in fields.items()])
    for name, part in fields.items():
        array[name] = part
    return array


def _refuse_unknown(encoded: Any) -> None:
    if isinstance(encoded, dict) and "text" in encoded:
        raise TypeError(
            f"This result can't be saved, as y or the predictions hold {encoded['text']:.60}. "
            "Only numbers, text, dates, and lists, dicts or arrays of them are stored."
        )
    if isinstance(encoded, dict | list):
        for part in encoded.values() if isinstance(encoded, dict) else encoded:
            _refuse_unknown(part)
