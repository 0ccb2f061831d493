"""Make batches of the user's `X`, and call a module on them."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass
from functools import cached_property, partial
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

Entries = tuple[Any, ...]
"""Positions or keys in a Dataset's item."""
Augment = Callable[[Any], Any]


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
    """Reads arrays, tables and Datasets, or any rows that `collate_fn` can join.

    Of a collated batch it keeps the `entries`. Until those are known, a Dataset's last may be a
    target.
    """

    collate_fn: Callable[[list[Any]], Any] | None = None
    entries: Entries | None = None

    def read(self, X: Any, augment: Augment | None = None) -> Source:
        """Prepare `X` for batching, with `augment` applied anew each time that a row is taken."""
        n_rows, is_dataset = count_rows(X), containers.is_dataset(X)
        if self.collate_fn is None and not is_dataset:
            arrays = as_arrays(X)
            take = partial(take_batch, arrays)
            return Source(n_rows, _augmenting(take, augment), arrays=arrays)
        collate, items = self.collate_fn or default_collate, map_parts(_by_position, X)
        entries = self.entries
        change = augment if self.collate_fn is not None else None

        def batch(rows: Array) -> Any:
            taken = [_item(items, row) for row in rows.tolist()]
            taken = taken if change is None else [change(copy.deepcopy(item)) for item in taken]
            return _selected(collate(taken), entries)

        lengths = kinds = None
        if self.collate_fn is not None:
            # A row's shapes when alone tell which rows can share a batch without padding.
            shapes = [_shapes(batch(np.array([row]))) for row in range(n_rows)]
            numbers = {shape: number for number, shape in enumerate(sorted(set(shapes)))}
            kinds = np.array([numbers[shape] for shape in shapes])
            lengths = kinds if len(numbers) > 1 else None
        take_rows = _augmenting(batch, augment if change is None else None)
        is_unsorted = is_dataset and entries is None
        return Source(n_rows, take_rows, lengths, kinds, "target" if is_unsorted else "input")

    def sizes(self, source: Source) -> dict[str, Any]:
        """Return the sizes of the input, or of the first tensor of a collated batch."""
        batch = source.batch(np.arange(1))
        return input_sizes(batch if source.arrays is not None else next(iter(_tensors(batch)), []))


def _by_position(part: Any) -> Any:
    return np.asarray(part) if containers.is_pandas(part) or containers.is_table(part) else part


def _item(items: Any, row: int) -> Any:
    return items[row] if parts_of(items) is None else map_parts(lambda part: part[row], items)


def _selected(batch: Any, entries: Entries | None) -> Any:
    """Keep some entries of a batch. New rows may come without the others."""
    if entries is None:
        return batch
    if not (isinstance(batch, Mapping) or type(batch) in (tuple, list)):
        is_named = all(isinstance(key, str) for key in entries)
        return _blanked(batch, fields_of(batch).keys() - entries) if is_named else batch
    parts = dict(batch) if isinstance(batch, Mapping) else dict(enumerate(batch))
    if missing := [key for key in entries if key not in parts]:
        raise ValueError(
            f"The module takes the entry {missing[0]!r}, but items have {list(parts)}."
        )
    if isinstance(batch, Mapping):
        return {key: parts[key] for key in entries}
    return parts[entries[0]] if len(entries) == 1 else tuple(parts[place] for place in entries)


def fields_of(batch: Any) -> dict[str, Any]:
    """Return what a batch object holds by name, as a named tuple, a dataclass or a graph does."""
    if isinstance(batch, np.ndarray | Tensor | PackedSequence) or containers.is_pandas(batch):
        return {}
    for method in ("_asdict", "to_dict"):
        if hasattr(batch, method):
            return dict(getattr(batch, method)())
    names = [*getattr(batch, "__dict__", ()), *getattr(batch, "__slots__", ())]
    return {name: getattr(batch, name, None) for name in names if not name.startswith("__")}


def _blanked(batch: Any, names: set[str]) -> Any:
    if isinstance(batch, tuple):
        return batch._replace(**dict.fromkeys(names))  # type: ignore[attr-defined]
    twin = copy.copy(batch)
    for name in names:
        (object.__setattr__ if is_dataclass(twin) else setattr)(twin, name, None)
    return twin


def _augmenting(take: Callable[[Array], Any], augment: Augment | None) -> Callable[[Array], Any]:
    """Pass each row of a batch through `augment`, as tensors. The batch is a copy already."""
    if augment is None:
        return take

    def augmented(rows: Array) -> Any:
        batch = take(rows)
        tensors = map_parts(torch.as_tensor, batch)
        changed = default_collate([augment(_item(tensors, row)) for row in range(len(rows))])
        changed = tuple(changed) if isinstance(changed, list) else changed
        was_arrays = all(isinstance(leaf, np.ndarray) for leaf in leaves(batch))
        return map_parts(containers.from_tensor, changed) if was_arrays else changed

    return augmented


def leaves(batch: Any) -> list[Any]:
    """List what an item or a batch holds, at any depth."""
    if not isinstance(batch, Mapping | tuple | list):
        return [batch]
    parts = batch.values() if isinstance(batch, Mapping) else batch
    return [leaf for part in parts for leaf in leaves(part)]


def _tensors(batch: Any) -> list[Any]:
    return [leaf for leaf in leaves(batch) if hasattr(leaf, "shape")]


def _shapes(batch: Any) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(tensor.shape) for tensor in _tensors(batch))


class Signature:
    """What a module's `forward` takes."""

    def __init__(self, module: nn.Module):
        parameters = inspect.signature(module.forward).parameters.values()
        kinds = {each.kind for each in parameters}
        positional = [each for each in parameters if each.kind < each.VAR_POSITIONAL]
        self.required = [each.name for each in positional if each.default is each.empty]
        takes_any = inspect.Parameter.VAR_POSITIONAL in kinds
        self.most_positional = math.inf if takes_any else len(positional)
        takes_all_names = inspect.Parameter.VAR_KEYWORD in kinds and not self.most_positional
        self._names = None if takes_all_names else {each.name for each in parameters}

    def keywords(self, batch: Mapping[str, Any]) -> list[str]:
        """List the keys of a batch that it takes by name."""
        return [key for key in batch if self._names is None or key in self._names]


class Caller:
    """Calls a module on batches, as tensors of its own type, in the way that `forward` asks."""

    def __init__(self, module: nn.Module, device: str):
        self.module, self.device, self.names_logits = module, device, False
        floats = (weight.dtype for weight in module.parameters() if weight.is_floating_point())
        self.dtype = next(floats, torch.float32)
        self._looks_up = any(
            isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in module.modules()
        )

    @cached_property
    def _forward(self) -> Signature:
        return Signature(self.module)

    def __call__(self, source: Source, rows: Array) -> Tensor:
        """Return the module's output for some rows."""
        return self.on_batch(source.batch(rows), source.last, len(rows))

    def on_batch(self, batch: Any, last: str, n_rows: int) -> Tensor:
        """Return the module's output, or the `logits` in it, which sets `names_logits`."""
        args, keywords = self._arguments(batch, last)
        output = self.module(*args, **keywords)
        if not isinstance(output, Tensor):
            kind, self.names_logits = type(output).__name__, True
            is_mapping = isinstance(output, Mapping)
            output = output.get("logits") if is_mapping else getattr(output, "logits", None)
            if not isinstance(output, Tensor):
                raise TypeError(
                    f"The module must return one tensor, or an object with logits, not a {kind}."
                )
        if n_rows == 1 and output.shape[:1] != (1,):
            output = output[None]  # `squeeze()` also drops the axis of a batch of one
        if output.shape[:1] != (n_rows,):
            raise ValueError(
                f"The module returned the shape {tuple(output.shape)} for {n_rows} rows. "
                "The rows must be the first axis."
            )
        return output

    def _arguments(self, batch: Any, last: str) -> tuple[list[Any], dict[str, Any]]:
        if isinstance(batch, np.ndarray | Tensor):
            return [self.tensors(batch)], {}
        takes_several = self._forward.most_positional > 1
        if last == "lengths":  # they stay on the CPU, where packing needs them
            return [self.tensors(batch[0]), *batch[1:] * takes_several], {}
        if type(batch) in (tuple, list):
            if last == "target" and len(batch) > max(len(self._forward.required), 1):
                batch = batch[:-1]
            if last == "target" and len(batch) == 1:
                return self._arguments(batch[0], "input")
            if takes_several:
                return [self.tensors(part) for part in batch], {}
        elif isinstance(batch, Mapping):
            named = self._forward.keywords(batch)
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
