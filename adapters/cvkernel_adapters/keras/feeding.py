"""Make batches of the user's `X` for a Keras model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np

from cvkernel.data import containers
from cvkernel.data.rows import count_rows, map_parts
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.keras.introspection import layers_of
from cvkernel_adapters.keras.session import BACKEND
from cvkernel_adapters.networks.adapter import Examples
from cvkernel_adapters.networks.inputs import as_arrays, take_batch

_TAKE_INTEGERS = (
    keras.layers.Embedding,
    keras.layers.IntegerLookup,
    keras.layers.CategoryEncoding,
    keras.layers.Hashing,
)


def read(X: Any) -> Any:
    """Return each input as an array or a sparse matrix."""
    return as_arrays(map_parts(containers.from_tensor, X))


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
        return self._cast(batch) if isinstance(batch, np.ndarray) else map_parts(self._cast, batch)

    def __iter__(self) -> Iterator[Any]:
        return (self[rows] for rows in chunks(len(self), 1024))

    def _cast(self, part: Array) -> Array:
        keeps = self.keeps_integers and part.dtype.kind != "f"
        return np.array(part, np.int64 if keeps else self.floats)


class Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Examples in batches, in whatever `order` is set before each epoch."""

    def __init__(self, examples: Examples, size: int, most_steps: int | None = None):
        super().__init__()
        self._feed, self._size = examples.inputs, size
        floats = [examples.targets] + [examples.weights] * (examples.weights is not None)
        self._beside = [np.asarray(values, self._feed.floats) for values in floats]
        self.order = np.arange(len(examples.targets))
        steps = -(-len(self.order) // size)
        self._steps = min(steps, most_steps or steps)

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> tuple[Any, ...]:
        rows = self.order[step * self._size : (step + 1) * self._size]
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
