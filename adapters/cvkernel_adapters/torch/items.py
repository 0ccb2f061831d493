"""Tell which entries of a Dataset's items are the module's inputs. Targets never are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.kernels.jit import Array
from cvkernel_adapters.torch.feeding import Entries, Signature, Source, leaves

_TARGET_NAMES = frozenset({"label", "labels", "target", "targets"})
_CLASSES_READ, _ROWS_PER_CLASS, _ROWS_READ_TWICE = 8, 8, 32


def require_steady(dataset: Any) -> None:
    """Refuse a Dataset whose items change from one reading to the next."""
    for row in np.unique(np.linspace(0, len(dataset) - 1, _ROWS_READ_TWICE, dtype=int)).tolist():
        first, second = (_contents(dataset[row]) for _ in range(2))
        if first != second:
            raise ValueError(
                f"The Dataset gives another item each time that row {row} is read, so scored rows "
                "would be augmented too. Take the random transforms out of it, and pass them as "
                "augment=, which only training rows go through."
            )


def _contents(item: Any) -> list[bytes]:
    arrays = (np.array(containers.from_tensor(leaf)) for leaf in leaves(item))
    return [array.tobytes() for array in arrays if not array.dtype.hasobject]


def input_entries(module: nn.Module, source: Source, fold: TrainingFold) -> Entries | None:
    """Return the positions or keys to pass to `forward`, or None if an item is just one input."""
    rows = _telling_rows(fold)
    batch, y = source.batch(rows), fold.encode(fold.y)[rows]
    if not isinstance(batch, Mapping) and type(batch) not in (tuple, list):
        return None
    parts = dict(batch) if isinstance(batch, Mapping) else dict(enumerate(batch))
    targets = [
        key
        for key, part in parts.items()
        if key in _TARGET_NAMES or _holds_target(part, y, fold.classes is not None)
    ]
    forward = Signature(module)
    needed: list[Any]
    entries: list[Any]
    if isinstance(batch, Mapping):
        named = forward.keywords(batch)
        needed = [key for key in named if key in forward.required]
        entries = [key for key in named or parts if key not in targets]
    else:
        needed = list(parts)[: max(len(forward.required), 1)]
        entries = _by_position(len(parts), len(needed), forward.most_positional, targets)
    if leaking := [key for key in needed if key in targets]:
        raise ValueError(
            f"forward needs the entry {leaking[0]!r} of each item, which holds the target, so it "
            "would see the targets of the scored rows. Let it do without, and use them in loss. "
            "If that entry is an input after all, list the inputs in item_inputs=."
        )
    return tuple(entries)


def _by_position(count: int, needed: int, most: float, targets: list[int]) -> list[int]:
    """Pass all that comes before the target, if no entry is left that `forward` could take."""
    if needed >= min(count, most):
        return list(range(needed))
    if targets and targets == list(range(targets[0], count)):
        return list(range(int(min(targets[0], most))))
    raise ValueError(
        f"Each item has {count} entries. forward needs {needed} and could take more, so the others "
        "could be inputs or targets. List the positions of the inputs, as in "
        f"item_inputs={list(range(needed))}."
    )


def _telling_rows(fold: TrainingFold) -> Array:
    """Pick a few rows: for classes, several of each of the commonest."""
    if fold.classes is None:
        count = _CLASSES_READ * _ROWS_PER_CLASS
        return np.unique(np.linspace(0, len(fold.y) - 1, count, dtype=int))
    codes = fold.encode(fold.y)
    common = np.argsort(-np.bincount(codes), kind="stable")[:_CLASSES_READ]
    return np.concatenate([np.flatnonzero(codes == code)[:_ROWS_PER_CLASS] for code in common])


def _holds_target(part: Any, y: Array, is_classes: bool) -> bool:
    """Tell whether an entry of a batch is `y`, or has one value of its own for each class."""
    if isinstance(part, Mapping):
        return any(_holds_target(inner, y, is_classes) for inner in part.values())
    if isinstance(part, tuple | list) and any(isinstance(inner, Tensor) for inner in part):
        return any(_holds_target(inner, y, is_classes) for inner in part)
    is_text = isinstance(part, tuple | list) and all(isinstance(inner, str) for inner in part)
    if not (is_text or isinstance(part, np.ndarray | Tensor)):
        return False
    values = np.asarray(containers.from_tensor(part))
    if values.shape[:1] != (len(y),) or values.dtype.hasobject:
        return False
    values, truth = values.reshape(len(y), -1), y.reshape(len(y), -1)
    if not is_text and values.shape == truth.shape and np.allclose(values, truth, 1e-3, 0):
        return True
    if not is_classes or not 1 < (n_classes := len(set(y.tolist()))) < len(y):
        return False
    kinds = [row.tobytes() for row in values]
    return len(set(kinds)) == len(set(zip(kinds, y.tolist(), strict=True))) == n_classes
