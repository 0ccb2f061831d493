"""Make batches of the user's `X`, and call a module on them."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import default_collate

from cvkernel.data import containers
from cvkernel.data.rows import count_rows, map_parts, parts_of
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.inputs import as_arrays, input_sizes, take_batch


@dataclass(frozen=True, eq=False)
class Source:
    """Rows to take batches from.

    Rows of like `lengths` are trained on together, and only rows of one of `kinds` are predicted
    together. `last` says what the last entry of a tuple batch may be. `arrays` is all of the rows,
    if they are arrays.
    """

    n_rows: int
    batch: Callable[[Array], Any]
    lengths: Array | None = None
    kinds: Array | None = None
    last: Literal["input", "target", "lengths"] = "input"
    arrays: Any = None


class Reader(Protocol):
    """What a fitted network needs to take rows."""

    def read(self, X: Any) -> Source:
        """Prepare `X` for batching."""

    def sizes(self, source: Source) -> dict[str, Any]:
        """Return the sizes of the input, as `build` may ask for them."""


@dataclass(frozen=True)
class RowReader:
    """Reads arrays, tables and Datasets, or any rows that `collate_fn` can join."""

    collate_fn: Callable[[list[Any]], Any] | None = None

    def read(self, X: Any) -> Source:
        """Prepare `X` for batching."""
        n_rows, is_dataset = count_rows(X), containers.is_dataset(X)
        if self.collate_fn is None and not is_dataset:
            arrays = as_arrays(X)
            return Source(n_rows, lambda rows: take_batch(arrays, rows), arrays=arrays)
        collate = self.collate_fn or default_collate
        items = map_parts(_by_position, X)

        def batch(rows: Array) -> Any:
            return collate([_item(items, row) for row in rows.tolist()])

        lengths = kinds = None
        if self.collate_fn is not None:
            # A row's shapes when alone tell which rows can share a batch without padding.
            shapes = [_shapes(batch(np.array([row]))) for row in range(n_rows)]
            numbers = {shape: number for number, shape in enumerate(sorted(set(shapes)))}
            kinds = np.array([numbers[shape] for shape in shapes])
            lengths = kinds if len(numbers) > 1 else None
        return Source(n_rows, batch, lengths, kinds, "target" if is_dataset else "input")

    def sizes(self, source: Source) -> dict[str, Any]:
        """Return the sizes of the input, or of the first tensor of a collated batch."""
        batch = source.batch(np.arange(1))
        return input_sizes(batch if source.arrays is not None else next(iter(_tensors(batch)), []))


def _by_position(part: Any) -> Any:
    return np.asarray(part) if containers.is_pandas(part) or containers.is_table(part) else part


def _item(items: Any, row: int) -> Any:
    return items[row] if parts_of(items) is None else map_parts(lambda part: part[row], items)


def _tensors(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping | tuple | list):
        parts = batch.values() if isinstance(batch, Mapping) else batch
        return [tensor for part in parts for tensor in _tensors(part)]
    return [batch] if hasattr(batch, "shape") else []


def _shapes(batch: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(tensor.shape) for tensor in _tensors(batch))


class Caller:
    """Calls a module on batches, as tensors of its own type, in the way that `forward` asks."""

    def __init__(self, module: nn.Module, device: str):
        self.module, self.device = module, device
        floats = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
        self.dtype = next(floats, torch.float32)
        self._looks_up = any(
            isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in module.modules()
        )

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.module.forward).parameters.values())

    def __call__(self, source: Source, rows: Array) -> Tensor:
        """Return the module's output for some rows."""
        args, keywords = self._arguments(source.batch(rows), source.last)
        output = self.module(*args, **keywords)
        if not isinstance(output, Tensor):
            raise TypeError(f"The module must return one tensor, not a {type(output).__name__}.")
        if len(rows) == 1 and output.shape[:1] != (1,):
            output = output[None]  # `squeeze()` also drops the axis of a batch of one
        if output.shape[:1] != (len(rows),):
            raise ValueError(
                f"The module returned the shape {tuple(output.shape)} for {len(rows)} rows. "
                "The rows must be the first axis."
            )
        return output

    def _arguments(self, batch: Any, last: str) -> tuple[list[Any], dict[str, Any]]:
        parameters = self._parameters if not isinstance(batch, np.ndarray | Tensor) else []
        positional = [each for each in parameters if each.kind <= each.VAR_POSITIONAL]
        takes_several = len(positional) > 1 or any(p.kind is p.VAR_POSITIONAL for p in positional)
        if last == "lengths":  # they stay on the CPU, where packing needs them
            return [self.tensors(batch[0]), *batch[1:] * takes_several], {}
        if type(batch) in (tuple, list):
            n_needed = max(sum(each.default is each.empty for each in positional), 1)
            if last == "target" and len(batch) > n_needed:
                batch = batch[:-1]
            if last == "target" and len(batch) == 1:
                return self._arguments(batch[0], "input")
            if takes_several:
                return [self.tensors(part) for part in batch], {}
        elif isinstance(batch, Mapping):
            named = batch.keys() & {each.name for each in parameters}
            if any(each.kind is each.VAR_KEYWORD for each in parameters) and not positional:
                named = set(batch)
            if named and (last == "target" or len(named) == len(batch)):
                return [], {name: self.tensors(batch[name]) for name in named}
        return [self.tensors(batch)], {}

    def tensors(self, batch: Any) -> Any:
        """Move a batch to the device. An array's integers stay so only if there is an embedding."""
        if isinstance(batch, np.ndarray):
            keeps = self._looks_up and batch.dtype.kind != "f"
            dtype = (torch.bool if batch.dtype.kind == "b" else torch.int64) if keeps else None
            return torch.from_numpy(batch).to(self.device, dtype or self.dtype)
        if isinstance(batch, Tensor):
            return batch.to(self.device, self.dtype if batch.is_floating_point() else None)
        if isinstance(batch, PackedSequence):
            packed: Any = batch._replace(data=self.tensors(batch.data))
            return packed.to(self.device)
        if isinstance(batch, Mapping):
            return {name: self.tensors(part) for name, part in batch.items()}
        if type(batch) in (tuple, list):
            return type(batch)(map(self.tensors, batch))
        return batch
