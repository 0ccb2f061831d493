"""What is known beforehand about where some batches run best."""

from collections.abc import Sequence
from typing import NamedTuple

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.data import containers
from cvkernel.data.rows import count_bytes
from cvkernel.engine.batches import FitBatch

_LARGE_BYTES = 1 << 25
"""A fit on a matrix this large spends its time in compiled code, which releases the GIL."""


class Placement(NamedTuple):
    """Whether batches `may_move` to worker processes, and what speaks for that.

    If a fit `holds_gil`, or the lock on the generators, a second thread gains nothing.
    """

    is_safe: bool
    may_move: bool
    holds_gil: bool
    interruptible: bool


def place(job: Job, batches: Sequence[FitBatch], is_safe: bool) -> Placement:
    """Keep to threads the fits that are known to need no more, and shortcuts, which share work."""
    learners = {learner for batch in batches for learner in batch.learners.values()}
    interruptible = all(learner.interruptible for learner in learners)
    if any(learner.exclusive for learner in learners):
        return Placement(is_safe, False, False, interruptible)
    if not is_safe:
        return Placement(is_safe, True, True, interruptible)
    is_matrix = containers.is_sparse(job.X) or getattr(job.X, "ndim", 0) == 2
    is_large = is_matrix and not containers.is_pandas(job.X) and count_bytes(job.X) > _LARGE_BYTES
    is_plain = all(batch.shortcut is None for batch in batches)
    may_move = is_plain and not is_large and all(map(_is_scikit, learners))
    return Placement(is_safe, may_move, may_move and any(map(_reads_text, learners)), interruptible)


def _is_scikit(learner: Learner) -> bool:
    return learner.first is not None or type(learner.model).__module__.startswith("sklearn.")


def _reads_text(learner: Learner) -> bool:
    step = learner.first
    return step is not None and type(step.model).__module__.startswith("sklearn.feature_extraction")
