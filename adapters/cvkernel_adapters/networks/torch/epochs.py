"""The batches of each epoch: in our own order, or from the user's `DataLoader` arguments."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from joblib import wrap_non_picklable_objects
from torch.utils.data import DataLoader

from cvkernel.contract.fold import TrainingFold
from cvkernel.kernels.jit import Array
from cvkernel_adapters.networks.batches import Batching
from cvkernel_adapters.networks.torch.feeding import Source

Batches = Iterable[tuple[Array, Any]]
"""Row numbers, each with the module's input for them."""
_SAMPLERS = ("sampler", "batch_sampler")


def check_loader(loader: Any) -> None:
    """Refuse fixed arguments that would have to differ between folds."""
    if loader is None or callable(loader):
        return
    _require_arguments(loader)
    if given := [name for name in _SAMPLERS if loader.get(name) is not None]:
        raise ValueError(
            f"A {given[0]} numbers the rows of one training fold. Pass loader as a function of "
            f'the fold, as in loader=lambda fold: {{"{given[0]}": ...}}.'
        )


def _require_arguments(arguments: Any) -> None:
    if not isinstance(arguments, Mapping):
        raise TypeError(
            "loader must be a dict of DataLoader's arguments, or a function of the fold that "
            f"returns one, not a {type(arguments).__name__}."
        )
    if given := sorted(arguments.keys() & {"dataset", "collate_fn"}):
        raise ValueError(f"loader can't set {given[0]}. Pass X, and collate_fn=, by themselves.")


def epochs_of(
    source: Source, batching: Batching, fold: TrainingFold, loader: Any
) -> tuple[Iterator[Batches], int]:
    """Return each epoch's batches, and how many an epoch has."""
    if loader is None:
        return _own_epochs(source, batching, fold.seed), batching.steps(source.n_rows)
    arguments = loader(fold) if callable(loader) else loader
    _require_arguments(arguments)
    usual: dict[str, Any] = {}
    if arguments.get("batch_sampler") is None:
        is_ordered = arguments.get("sampler") is not None
        usual = {"batch_size": batching.size, "shuffle": batching.shuffle and not is_ordered}
    collate = partial(_with_rows, wrap_non_picklable_objects(source.batch, keep_wrapper=False))
    rows: Any = range(source.n_rows)
    batches = DataLoader(rows, collate_fn=collate, **usual | dict(arguments))
    return iter([batches] * batching.epochs), len(batches)


def _with_rows(batch: Any, rows: list[int]) -> tuple[Array, Any]:
    return (numbers := np.array(rows)), batch(numbers)


def _own_epochs(source: Source, batching: Batching, seed: int) -> Iterator[Batches]:
    for order in batching.orders(source.n_rows, seed):
        if source.lengths is None or not batching.shuffle:
            batches = batching.cut(order)
        else:
            batches = batching.cut_by_length(order, source.lengths)
        yield ((rows, source.batch(rows)) for rows in batches)
