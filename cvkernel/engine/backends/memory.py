"""How much memory a job needs."""

from cvkernel.contract.job import Job
from cvkernel.data.rows import count_bytes, count_rows
from cvkernel.limits import free_memory, total_memory

MAX_FITS = 1_000_000
_SMALL = 1 << 26
_WORKER_BYTES = 400_000_000
"""What a worker process holds once it has imported its libraries."""
_COPIES_PER_FIT = 2.5
"""A fit holds its training rows, and most frameworks make a working copy or two of them."""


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
    width = job.target.truth[:1].size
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
