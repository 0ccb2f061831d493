"""`make_time_folds`: train on the past, and score on what follows."""

from dataclasses import replace
from typing import Any

from cvkernel.data import containers
from cvkernel.data.options import require_count
from cvkernel.folds.layouts import Backtest, Forward
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.time.backtest import Planner
from cvkernel.folds.time.lengths import longest, read_length
from cvkernel.folds.time.reading import is_number, read_cutoffs, read_timeline
from cvkernel.kernels.folds.periods import period_starts
from cvkernel.kernels.jit import Array


def make_time_folds(
    times: Any,
    n_splits: int | None = None,
    *,
    horizon: Any = None,
    step: Any = None,
    cutoffs: Any = None,
    gap: Any = 0,
    window: Any = None,
) -> FoldPlan:
    """Make folds that each score a period of time by a fit on the times before it.

    Without `horizon` or `cutoffs`, time is cut into `n_splits + 1` periods of about equal rows, and
    all but the first are scored. Rows may come in any order, and equal times stay together.
    For datetimes, a length is a timedelta, a pandas offset, or text such as `"7D"` or `"3MS"`.

    Parameters
    ----------
    times
        A number or a datetime per row, with or without a time zone.
    n_splits
        The number of folds, by default 5.
    horizon
        How long each scored period is. The last one ends at the last time, or with the month,
        quarter or year that holds it, if the horizon counts those.
    step
        How far apart the periods start. By default, one horizon.
    cutoffs
        The times at which the periods start, in place of `n_splits` and `step`. Without a
        `horizon`, each lasts until the next.
    gap
        The time left out before a fold's scored period, its stop rows and its inner folds.
    window
        How far back the training rows reach. By default, to the start.

    Examples
    --------
    >>> plan = cvk.make_time_folds([10, 20, 30, 40, 50, 60], 2, gap=10)
    >>> [(train.tolist(), valid.tolist()) for train, valid in plan]
    [([0], [2, 3]), ([0, 1, 2], [4, 5])]
    >>> days = np.arange("2024-01-01", "2024-05-01", dtype="datetime64[D]")
    >>> cvk.make_time_folds(days, 3, horizon="1MS").describe()["valid"].tolist()
    [29, 31, 30]
    """
    if cutoffs is not None and (n_splits is not None or step is not None):
        raise ValueError("cutoffs say where each fold starts, so leave out n_splits and step.")
    if step is not None and horizon is None:
        raise ValueError("step needs a horizon, which is the length of each scored period.")
    n_splits = require_count(5 if n_splits is None else n_splits, "n_splits", 1)
    timeline = read_timeline(times)
    lag = read_length(gap, "gap", timeline)
    reach = None if window is None else read_length(window, "window", timeline)
    horizon, step = (
        None if length is None else read_length(length, name, timeline, is_step=True)
        for name, length in (("horizon", horizon), ("step", step))
    )
    planner = Planner(timeline, lag, reach)
    layout: Forward | Backtest
    if cutoffs is not None:
        layout = planner.from_cutoffs(read_cutoffs(cutoffs, timeline), horizon)
    elif horizon is not None:
        layout = planner.ending_last(n_splits, horizon, step)
    elif is_number(lag) and (reach is None or is_number(reach)):
        layout = _forward(timeline.times, n_splits, lag, reach)
    else:
        cuts = _forward(timeline.times, n_splits, 0, None).cuts
        layout = planner.from_cutoffs(cuts.tolist(), None)
    timeline = replace(timeline, gap=longest(lag, timeline))
    return FoldPlan(layout, "forward in time", None, containers.copy_of_index(times), timeline)


def inner_time_folds(times: Array, n_splits: int, gap: float) -> FoldPlan:
    """Make time folds within a training fold. They start later if the gap needs the room."""
    distinct, cuts = period_starts(times, n_splits)
    if gap and cuts[0] - gap <= distinct[0]:
        later = times[times >= distinct[0] + gap]
        distinct, cuts = period_starts(later, n_splits) if len(later) else (later, cuts)
    if len(distinct) <= n_splits:
        raise ValueError(
            f"A training fold has too few distinct times for {n_splits:,} inner folds"
            f"{' after the gap' if gap else ''}. Ask for fewer folds, inner or outer."
        )
    return FoldPlan(Forward(times, cuts, gap, None), "forward in time")


def _forward(times: Array, n_splits: int, gap: float, window: float | None) -> Forward:
    distinct, cuts = period_starts(times, n_splits)
    if len(distinct) <= n_splits:
        raise ValueError(
            f"{n_splits:,} time folds need {n_splits + 1:,} distinct times, but there are "
            f"{len(distinct):,}. Ask for fewer folds."
        )
    for fold, cut in enumerate(cuts.tolist() if gap or window is not None else ()):
        end = cut - gap
        if end <= distinct.item(0) or (
            window is not None and distinct.item(distinct.searchsorted(end) - 1) < end - window
        ):
            raise ValueError(
                f"Fold {fold} has no training rows. Use a shorter gap, a longer window or "
                "fewer folds."
            )
    return Forward(times, cuts, gap, window)
