"""Tell which entries of a batch of items are the module's inputs. Targets never are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.rows import count_rows, take_rows
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.torch.feeding import (
    Entries,
    Reader,
    Signature,
    Source,
    fields_of,
    leaves,
)

_TARGET_NAMES = frozenset({"label", "labels", "target", "targets"})
_ROWS_READ, _CLASSES_READ, _ROWS_READ_TWICE = 64, 8, 32


def require_steady(reader: Reader, X: Any) -> None:
    """Refuse a Dataset or a `collate_fn` whose batches change from one reading to the next."""
    rows = _spread(np.arange(count_rows(X)), _ROWS_READ_TWICE)
    first, second = (
        _contents(reader.read(take_rows(X, rows)).batch(np.arange(len(rows)))) for _ in range(2)
    )
    if first != second:
        raise ValueError(
            "The same rows give another batch each time that they are read, so scored rows would "
            "be augmented too. Take the random transforms out of the Dataset or collate_fn, and "
            "pass them as augment=, which only training rows go through."
        )


def _contents(batch: Any) -> list[bytes]:
    dense = (leaf.to_dense() if isinstance(leaf, Tensor) else leaf for leaf in leaves(batch))
    arrays = [leaf for leaf in map(containers.from_tensor, dense) if isinstance(leaf, np.ndarray)]
    return [array.tobytes() for array in arrays if not array.dtype.hasobject]


def input_entries(module: nn.Module, source: Source, fold: TrainingFold) -> Entries | None:
    """Return the positions or keys to pass to `forward`, or None to pass the whole batch."""
    rows = _telling_rows(fold)
    batch, y = source.batch(rows), fold.encode(fold.y)[rows]
    if not isinstance(batch, Mapping) and type(batch) not in (tuple, list):
        fields = fields_of(batch)
        kept = [k for k in fields if not _holds_target(fields[k], y, fold.classes is not None)]
        return tuple(kept) if len(kept) < len(fields) else None
    parts = dict(batch) if isinstance(batch, Mapping) else dict(enumerate(batch))
    held = [key for key in parts if _holds_target(parts[key], y, fold.classes is not None)]
    if not held and not containers.is_dataset(fold.X):  # other rows are taken to be inputs
        return None
    targets = [key for key in parts if key in held or key in _TARGET_NAMES]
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


def _spread(rows: Array, count: int) -> Array:
    """Pick rows from end to end, since neighbours often share a subject."""
    return np.take(rows, np.unique(np.linspace(0, len(rows) - 1, count, dtype=int)))


def _telling_rows(fold: TrainingFold) -> Array:
    """Pick some rows: for classes, as many of each of the commonest."""
    if fold.classes is None:
        return _spread(np.arange(len(fold.y)), _ROWS_READ)
    codes = fold.encode(fold.y)
    common = np.argsort(-np.bincount(codes), kind="stable")[:_CLASSES_READ]
    count = _ROWS_READ // len(common)
    return np.concatenate([_spread(np.flatnonzero(codes == code), count) for code in common])


def _holds_target(part: Any, y: Array, is_classes: bool) -> bool:
    """Tell whether an entry of a batch is `y` in any unit, or has one value for each class."""
    if isinstance(part, Mapping):
        return any(_holds_target(inner, y, is_classes) for inner in part.values())
    arrays = (each for each in fields_of(part).values() if isinstance(each, np.ndarray | Tensor))
    if any(_holds_target(each, y, is_classes) for each in arrays):
        return True
    if isinstance(part, tuple | list) and any(isinstance(inner, Tensor) for inner in part):
        return any(_holds_target(inner, y, is_classes) for inner in part)
    is_text = isinstance(part, tuple | list) and all(isinstance(inner, str) for inner in part)
    if not (is_text or isinstance(part, np.ndarray | Tensor)):
        return False
    values = np.asarray(containers.from_tensor(part))
    if values.shape[:1] != (len(y),) or values.dtype.hasobject:
        return False
    values, truth = values.reshape(len(y), -1), y.reshape(len(y), -1)
    is_numbers = not is_text and truth.dtype.kind in "biuf" and values.dtype.kind in "biuf"
    is_alike = is_numbers and values.shape == truth.shape
    if is_alike and (np.allclose(values, truth, 1e-3, 0) or _is_in_order(values, truth)):
        return True
    if not is_classes or not 1 < (n_classes := len(set(y.tolist()))) < len(y):
        return False
    kinds = [row.tobytes() for row in values]
    return len(set(kinds)) == len(set(zip(kinds, y.tolist(), strict=True))) == n_classes


def _is_in_order(values: Array, truth: Array) -> bool:
    """Tell whether both vary, and each column of `values` rises with that of `truth`."""
    order = np.argsort(truth, axis=0, kind="stable")
    own, wanted = (
        np.diff(np.take_along_axis(each.astype(np.float64), order, 0), axis=0)
        for each in (values, truth)
    )
    is_same_steps = (own >= 0).all() and not own[wanted == 0].any()
    # Rounding may tie a few, but a coarse input that the target follows from is no target.
    return bool(is_same_steps and own.any() and (own > 0).sum() >= 0.9 * (wanted > 0).sum())
