"""Tell a shortcut that a job is one of many like it, so that a small one is worth taking."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IN_A_WRAPPER = 100
"""About how often a run makes a job of one member, from a stack's folds to a selector's steps."""

REPEATS = ContextVar("cvkernel_repeats", default=1)


@contextmanager
def repeated() -> Iterator[None]:
    """Count each job within the block as many."""
    token = REPEATS.set(_IN_A_WRAPPER)
    try:
        yield
    finally:
        REPEATS.reset(token)
