"""What another process is sent to make some fits, what it does with that, and what comes back."""

import pickle
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from cvkernel.contract.adapter import FitError
from cvkernel.contract.job import Job
from cvkernel.engine.backends.library_settings import Settings, applied, imported, read_settings
from cvkernel.engine.backends.local import run_here
from cvkernel.engine.backends.pickling import (
    GLOBAL_GENERATORS,
    PATCHES,
    Packed,
    is_users,
    pack,
    unpack,
)
from cvkernel.engine.backends.rng_lock import global_generators
from cvkernel.engine.batches import FitBatch
from cvkernel.engine.fitting import Fit
from cvkernel.limits import process_settings

Raised = tuple[str, type[Warning], str, int]
"""A warning's text, category, file and line."""

_raised: ContextVar[list[Raised]] = ContextVar("cvkernel_warnings")


class CallerState(NamedTuple):
    """The library settings and warning filters that a run started with."""

    settings: Settings
    filters: list[Any]

    @classmethod
    def here(cls) -> "CallerState":
        """Read this thread's. `for_export` adds the rest, which is slower and rarely needed."""
        return cls(read_settings(per_thread=True), list(warnings.filters))

    def for_export(self) -> "CallerState":
        """Add the process's settings. Name libraries' warnings, which then cause no import."""
        return CallerState(
            {**read_settings(per_thread=False), **self.settings},
            [
                (action, text, kind if is_users(kind.__module__) else _name_of(kind), *place)
                for action, text, kind, *place in self.filters
                if isinstance(kind, type)
            ],
        )


class Reply(NamedTuple):
    """The fits of each batch that was sent, and the warnings that they raised."""

    fits: list[list[Fit]]
    warnings: list[Raised]


@dataclass(frozen=True, eq=False)
class PackedJob:
    """A pickled job and its caller's state, with the memory of the arrays kept apart."""

    data: bytes
    buffers: Sequence[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedJob, (self.data, self.buffers)

    @cached_property
    def _contents(self) -> tuple[Any, list[Any]]:
        return unpack(self.data, GLOBAL_GENERATORS, self.buffers)

    def serve(self, request: bytes, threads: int) -> bytes:
        """Run the batches in `request` as the caller would, and return the packed `Reply`."""
        (job, caller, _, patches), known = self._contents
        batches, known = unpack(request, known)
        while True:
            in_force = imported(caller.settings)
            with _patched(patches), process_settings(threads), _caught(caller.filters) as raised:
                fits = [run_on_worker(job, batch, threads, caller.settings) for batch in batches]
            if imported(caller.settings) == in_force:  # or a fit imported a library, unconfigured
                break
        for fit in (fit for part in fits for fit in part):
            if fit.error is not None:  # a traceback doesn't survive pickling, but a note does
                fit.error.add_note("".join(traceback.format_tb(fit.error.__traceback__)))
        # What a fit has imported here goes back by name, and so becomes the caller's own.
        return pack(Reply(fits, raised), known, by_value=False).data


def pack_job(
    job: Job, caller: CallerState, batches: Sequence[FitBatch], *, for_workers: bool = False
) -> tuple[Packed, list[pickle.PickleBuffer]]:
    """Pack a `PackedJob`'s parts, with the code and the shortcuts that the `batches` refer to."""
    buffers: list[pickle.PickleBuffer] = []
    shared = batches[0].learners, [(b.shortcut, b.check) for b in batches if b.shortcut]
    contents = replace(job), caller.for_export(), shared, PATCHES  # `replace` drops what is cached
    return pack(contents, GLOBAL_GENERATORS, buffers=buffers, for_workers=for_workers), buffers


def run_on_worker(job: Job, batch: FitBatch, threads: int, settings: Settings) -> list[Fit]:
    """Run a batch on a thread that isn't ours: another process's, or an executor's."""
    with applied(settings), process_settings(threads):
        return list(run_here(job, batch, threads, run=None))


def one_by_one(batches: Sequence[FitBatch]) -> list[FitBatch]:
    """Give each fit a batch of its own, to find the one that killed a worker."""
    return [
        FitBatch({candidate: batch.learners[candidate]}, ((candidate, fold),))
        for batch in batches
        for candidate, fold in batch.wanted
    ]


def lost_fit(batch: FitBatch) -> Fit:
    """Return the failure of a batch of one fit, whose worker died."""
    [(candidate, fold)] = batch.wanted
    error = FitError(
        f"A worker process died in fold {fold}, by a crash or for lack of memory. "
        "Run fewer fits at a time, as with n_jobs=1."
    )
    return Fit(candidate, fold, error=error)


def warn_again(raised: Sequence[Raised], registry: dict[Any, Any]) -> None:
    """Raise a worker's warnings in this process. `registry` remembers those that were shown."""
    for text, kind, file, line in raised:
        message = kind.__new__(kind, text)  # its own constructor may take other arguments
        warnings.warn_explicit(message, kind, file, line, registry=registry)


@contextmanager
def _patched(patches: Sequence[tuple[Any, str, Any]]) -> Iterator[None]:
    """Put the user's functions in the libraries' place, for one thread at a time."""
    with ExitStack() as undo:
        if patches:
            undo.enter_context(global_generators(None))
        for owner, name, function in patches:
            if name in vars(owner):
                undo.callback(setattr, owner, name, vars(owner)[name])
            else:
                undo.callback(delattr, owner, name)
            setattr(owner, name, function)
        yield


def _name_of(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__name__


@contextmanager
def _caught(filters: Sequence[Any]) -> Iterator[list[Raised]]:
    """Collect this thread's warnings. `process_settings` undoes the rest, when all fits end."""
    own = []
    for action, text, kind, *place in filters:
        if isinstance(kind, tuple):
            kind = getattr(sys.modules.get(kind[0]), kind[1], None)
        if kind is not None:
            own.append((action, text, kind, *place))
    warnings.filters = own
    if getattr(warnings.showwarning, "func", None) is not _collect:
        warnings.showwarning = partial(_collect, warnings.showwarning)
    token = _raised.set([])
    try:
        yield _raised.get()
    finally:
        _raised.reset(token)


def _collect(show: Any, message: Any, kind: Any, file: str, line: int, *rest: Any) -> None:
    if (raised := _raised.get(None)) is None:
        show(message, kind, file, line, *rest)
    else:
        raised.append((str(message), kind, file, line))
