"""What a summary or a figure says about a plan's times."""

from collections.abc import Iterator

import numpy as np

from cvkernel.folds.display import known_times
from cvkernel.folds.plan import FoldPlan


def period_names(plan: FoldPlan) -> list[str] | None:
    """Return the first time that each fold scores, as text, if the plan has the user's times."""
    if (timeline := known_times(plan)) is None:
        return None
    rows, bounds = plan.layout.scored()
    return timeline.texts(np.minimum.reduceat(timeline.times[rows], bounds[:-1]))


def time_notes(plan: FoldPlan) -> Iterator[str]:
    """Say what is known about the order of the rows, and what follows from it."""
    follows = "Stop rows are the latest training rows, and inner folds go forward"
    follows += ", both after the gap." if plan.gap else "."
    if plan.spacing is None and (timeline := known_times(plan)) is not None:
        scored = timeline.times[plan.layout.scored()[0]]
        first, last = timeline.texts([scored.min(), scored.max()])
        yield f"Time folds, scored from {first} to {last}. {follows}"
    elif plan.timeline is not None:
        yield f"Time folds, with the rows taken to be in time order. {follows}"
    elif plan.lacks_times:
        yield (
            "The folds go forward but have no times, so any folds inside the model ignore time. "
            "Pass FoldPlan.from_pairs(pairs, times=...) as cv."
        )
