"""Make batches of the user's `X` for a Keras model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import refuse_rows
from cvkernel.data.rows import count_rows, map_parts, parts_of, take_rows
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.networks.base import Examples
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.inputs import as_arrays, require_numbers, take_batch
from cvkernel_adapters.networks.keras.introspection import layers_of
from cvkernel_adapters.networks.keras.preprocessing import vectorisers
from cvkernel_adapters.networks.keras.session import BACKEND

_TAKE_INTEGERS = (
    keras.layers.Embedding,
    keras.layers.IntegerLookup,
    keras.layers.CategoryEncoding,
    keras.layers.Hashing,
)


def _is_text(part: Any) -> bool:
    """Tell whether an input is one column that starts with a string."""
    shape = getattr(part, "shape", (0,))
    is_other = containers.is_sparse(part) or parts_of(part) is not None
    if is_other or tuple(shape[1:]) not in ((), (1,)):
        return False
    first = np.asarray(containers.from_tensor(take_rows(part, np.arange(1))), object)
    return first.size == 1 and isinstance(first.flat[0], str)


def has_text(X: Any) -> bool:
    """Tell whether any of the inputs is text."""
    return any(map(_is_text, (parts_of(X) or {None: X}).values()))


def _as_text(part: Any) -> Array:
    cells = np.asarray(part, object).reshape(-1, 1)
    is_other = np.array([not isinstance(cell, str) for cell in cells.flat])
    if is_other.any():
        refuse_rows(part, is_other, "X", "missing or non-text", 'Fill them, for example with "".')
    return cells


def check(X: Any, model: Any) -> None:
    """Refuse what isn't finite numbers, or text for a model that has a layer for it."""
    parts = parts_of(X) or {None: X}
    takes_text = model is None or bool(vectorisers(model))
    for key, part in parts.items():
        if not (takes_text and _is_text(part)):
            require_numbers(part, "X" if key is None else f"X[{key!r}]")
        elif BACKEND != "tensorflow":
            raise ValueError(
                "X has text, which Keras takes only on TensorFlow, through TextVectorization. Set "
                "KERAS_BACKEND=tensorflow, encode the text in a Pipeline, or use RNNAdapter."
            )
        else:
            _as_text(part)


def read(X: Any) -> Any:
    """Return each input as an array or a sparse matrix, and text as a column of strings."""
    if not has_text(X):
        return as_arrays(map_parts(containers.from_tensor, X))
    return map_parts(lambda part: _as_text(part) if _is_text(part) else read(part), X)


@dataclass(frozen=True, eq=False)
class Feed:
    """Rows in the types that a model takes. Integers stay so only if it looks them up."""

    arrays: Any
    floats: str
    keeps_integers: bool

    @classmethod
    def of(cls, model: Any, arrays: Any) -> "Feed":
        """Pair what `read` gave with a model's types."""
        looks_up = any(isinstance(layer, _TAKE_INTEGERS) for layer in layers_of(model))
        return cls(arrays, "float64" if model.variable_dtype == "float64" else "float32", looks_up)

    def __len__(self) -> int:
        return count_rows(self.arrays)

    def __getitem__(self, rows: Array | slice) -> Any:
        batch = take_batch(self.arrays, rows)
        is_numbers = isinstance(batch, np.ndarray) and not batch.dtype.hasobject
        return self._cast(batch) if is_numbers else self._typed(batch)

    def __iter__(self) -> Iterator[Any]:
        return (self[rows] for rows in chunks(len(self), 1024))

    @property
    def blank(self) -> Any:
        """One row that holds nothing of the data."""
        row = take_batch(self.arrays, slice(1))
        return self._typed(
            map_parts(lambda part: np.full_like(part, "" if part.dtype.hasobject else 0), row)
        )

    def _typed(self, batch: Any) -> Any:
        if not any(part.dtype.hasobject for part in keras.tree.flatten(batch)):
            return map_parts(self._cast, batch)
        return map_parts(self._as_tensor, batch)  # text must be one, and then all inputs must

    def _as_tensor(self, part: Array) -> Any:
        if part.dtype.hasobject:
            return keras.ops.convert_to_tensor(part.tolist(), "string")
        return keras.ops.convert_to_tensor(self._cast(part))

    def _cast(self, part: Array) -> Array:
        keeps = self.keeps_integers and part.dtype.kind != "f"
        return np.array(part, np.int64 if keeps else self.floats)


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Examples in batches, of whatever `rows` are set before each epoch."""

    def __init__(self, examples: Examples, size: int, most_steps: int | None = None):
        super().__init__()
        self._feed = examples.inputs
        floats = [examples.targets] + [examples.weights] * (examples.weights is not None)
        self._beside = [np.asarray(values, self._feed.floats) for values in floats]
        self.rows = Batching(1, size).cut(np.arange(len(examples.targets)))[:most_steps]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, step: int) -> tuple[Any, ...]:
        rows = self.rows[step]
        return self._feed[rows], *(values[rows] for values in self._beside)


def outputs_for(model: Any, feed: Feed, batch_size: int) -> Array:
    """Return the model's output for all rows. Batches are padded to few sizes, to compile few."""
    if model.steps_per_execution != 1:  # on JAX, `predict_on_batch` would take rows for steps
        model.steps_per_execution, model.predict_function = 1, None
    # TensorFlow would trace a function for each fold's model, and warn about that.
    apply = partial(model, training=False) if BACKEND == "tensorflow" else model.predict_on_batch
    outputs = []
    for rows in chunks(len(feed), max(batch_size, 256)):
        count = rows.stop - rows.start
        padded = np.arange(max(1 << (count - 1).bit_length(), 32)).clip(max=count - 1)
        outputs.append(np.asarray(apply(feed[rows.start + padded]))[:count])
    return np.concatenate(outputs)
