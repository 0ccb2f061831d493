"""Keep each fit within its threads, and tell how much memory there is."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import ThreadpoolController

from cvkernel.kernels.threads import after_fork, core_budget


@lru_cache(maxsize=1)
def _libraries(_n_modules: int) -> list[Any]:
    """Find the BLAS and OpenMP libraries. That takes milliseconds, so only after an import."""
    return list(ThreadpoolController().lib_controllers)


@contextmanager
def at_most(threads: int, api: str, *, folder: str = "") -> Iterator[None]:
    """Lower, but never raise, the threads of the "blas" or "openmp" libraries under `folder`."""
    with ExitStack() as undo:
        for library in _libraries(len(sys.modules)):
            if library.user_api == api and folder in library.filepath:
                before = library.num_threads or threads
                _set_threads(library, min(before, threads))
                if before > threads:
                    undo.callback(_set_threads, library, before)
        yield


def current_limit(api: str) -> int:
    """Return the most threads that any of the "blas" or "openmp" libraries would use now."""
    libraries = [library for library in _libraries(len(sys.modules)) if library.user_api == api]
    return max((library.num_threads or 1 for library in libraries), default=1)


def _set_threads(library: Any, threads: int) -> None:
    # From threadpoolctl 3.8, the first thread to limit OpenBLAS is the only one that can. We let go
    # of that right, since frameworks set limits of their own from inside our threads.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    if library.num_threads != threads:
        library.set_num_threads(threads)
        release(force=True)


class _Process:
    """What all threads share: the BLAS limit and the warning filters."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users, self._undo = 0, ExitStack()

    @contextmanager
    def settings(self, threads: int) -> Iterator[None]:
        """Let the first of several overlapping runs set the limit, and the last restore it."""
        with self._lock:
            if not self._users:
                # Frameworks use catch_warnings, which corrupts the filters when threads overlap.
                self._undo.enter_context(warnings.catch_warnings())
                self._undo.enter_context(at_most(threads, "blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users = max(self._users - 1, 0)
                if not self._users:
                    self._undo.close()


_process = _Process()
process_settings = _process.settings
after_fork(_process.reset)


@contextmanager
def thread_settings(threads: int) -> Iterator[None]:
    """Limit OpenMP and the kernels on this thread."""
    with at_most(threads, "openmp"), core_budget(threads):
        yield


def total_memory() -> int:
    """Return the machine's memory, or the limit of the container or the batch job."""
    return int(min([psutil.virtual_memory().total, *cgroup_limits(Path("/"))]))


def cgroup_limits(root: Path) -> list[int]:
    """List the memory limits of this process's control group and of those above it."""
    membership = root / "proc/self/cgroup"
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        path = Path(group.lstrip("/"))
        for folder in (path, *path.parents):
            with suppress(OSError, ValueError):  # it has no such file, or the limit is "max"
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
                )
    return limits


def free_memory() -> int:
    """Return the memory that this process can still take."""
    own = psutil.Process().memory_info()
    # The pages of a memmap can be dropped. Only Linux counts them apart, and only it has cgroups.
    used = own.rss - getattr(own, "shared", own.rss)
    return int(min(psutil.virtual_memory().available, total_memory() - used))
