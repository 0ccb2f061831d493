"""How much memory a job needs, and how much there is."""

from contextlib import suppress
from pathlib import Path

import psutil

from cvkernel.contract.job import Job
from cvkernel.data.rows import count_bytes, count_rows

MAX_FITS = 1_000_000
_SMALL = 1 << 26
_WORKER_BYTES = 400_000_000
"""What a worker process holds once it has imported its libraries."""
_COPIES_PER_FIT = 2.5
"""A fit holds its training rows, and most frameworks make a working copy or two of them."""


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
    used = own.rss - getattr(own, "shared", 0)  # the pages of a memmap can be dropped
    return int(min(psutil.virtual_memory().available, total_memory() - used))


def fits_that_fit(job: Job, wanted: int, *, now: bool) -> int:
    """Count how many of `wanted` fits have room at once: right `now`, or on an idle machine."""
    each = _COPIES_PER_FIT * count_bytes(job.X)
    if each * wanted < _SMALL:
        return wanted
    room = free_memory() if now else total_memory()
    return max(min(wanted, int(room // each)), 1)


def workers_that_fit(job: Job, wanted: int) -> int:
    """Count how many of `wanted` new worker processes have room, with a fit in each."""
    return min(wanted, int(free_memory() // (_WORKER_BYTES + _COPIES_PER_FIT * count_bytes(job.X))))


def require_room(job: Job, n_models: int) -> None:
    """Refuse too many fits, and predictions that can't be held."""
    n_fits = n_models * len(job.plan)
    if n_fits > MAX_FITS:
        raise ValueError(
            f"This needs {n_fits:,} fits, and the limit is {MAX_FITS:,}. "
            "Use fewer folds, repeats or candidates."
        )
    if job.target is None:
        return
    width = job.target.truth[0].size
    if job.target.classes is not None and any("values" not in need for need in job.needs):
        width = len(job.target.classes)
    n_rows = job.plan.n_rows * job.plan.n_repeats
    n_rows += 0 if job.X_test is None else 2 * count_rows(job.X_test)
    needed = 2 * 8 * width * n_rows  # the folds' parts, and the array that joins them
    if needed > _SMALL and needed > (free := free_memory()):
        raise MemoryError(
            f"The predictions, {n_rows:,} rows by {width:,} columns, need {needed / 1e9:,.1f} GB "
            f"of memory, and {free / 1e9:,.1f} GB is free. Use fewer rows, repeats or classes."
        )
