"""Work out the periods of a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvkernel.folds.layouts import Backtest
from cvkernel.folds.time.lengths import Length, by_local_days, end_of_period, shift
from cvkernel.folds.time.timeline import Timeline
from cvkernel.kernels.jit import Array

Period = tuple[float, float | None]
"""Where a scored period starts, and where it ends, if before the end of time."""


@dataclass(frozen=True, eq=False)
class Planner:
    """Lays out folds on a timeline. Each leaves out a `gap`, and looks back as far as `window`."""

    timeline: Timeline
    gap: Length
    window: Length | None

    @cached_property
    def _distinct(self) -> Array:
        return np.unique(self.timeline.times)

    @cached_property
    def _span(self) -> str:
        return "the times run from {} to {}".format(*self.timeline.texts(self._distinct[[0, -1]]))

    @cached_property
    def _slack(self) -> float:
        """How far a float may be from an edge and still be on it: 0.1 + 0.2 is not 0.3."""
        times = self._distinct
        if times.dtype.kind != "f":
            return 0
        return float(min(np.abs(times).max() * 2.0**-21, np.diff(times).min(initial=np.inf) / 1024))

    def _shift(self, time: float, length: Length, times: int) -> float:
        return shift(time, by_local_days(length, self.timeline), times, self.timeline)

    def ending_last(self, n_splits: int, horizon: Length, step: Length | None) -> Backtest:
        """Score `n_splits` horizons, `step` apart, of which the last holds the last time."""
        last = self._distinct.item(-1)
        whole = end_of_period(last, horizon, self.timeline)
        end = last if whole is None else whole
        if n_splits >= len(self._distinct):
            raise ValueError(
                f"{n_splits:,} time folds need {n_splits + 1:,} distinct times, but there are "
                f"{len(self._distinct):,}. Ask for fewer folds."
            )
        periods: list[Period] = []
        for back in range(n_splits):
            stop = self._shift(end, horizon if step is None else step, -back)
            start = (
                self._shift(end, horizon, -back - 1)
                if step is None
                else self._shift(stop, horizon, -1)
            )
            if start + (whole is None) * self._tick <= self._distinct.item(0):
                raise ValueError(
                    f"The data has room for {back:,} of the {n_splits:,} folds: {self._span}. Use "
                    "fewer folds, or a shorter horizon or step."
                    if back
                    else f"The horizon is longer than the data: {self._span}, which leaves nothing "
                    "to train on. Use a shorter horizon."
                )
            periods.insert(0, (start, stop))
        return self._layout(periods, self._tick if whole is None else -self._slack)

    def from_cutoffs(self, cutoffs: Sequence[float], horizon: Length | None) -> Backtest:
        """Score a horizon from each cutoff, or else up to the next one."""
        if horizon is None:
            return self._layout([*zip(cutoffs, [*cutoffs[1:], None], strict=True)], -self._slack)
        if self._shift(self._distinct.item(0), horizon, 1) > self._distinct.item(-1):
            raise ValueError(f"The horizon is longer than the data: {self._span}.")
        return self._layout([(cut, self._shift(cut, horizon, 1)) for cut in cutoffs], -self._slack)

    @property
    def _tick(self) -> float:
        """What moves an edge from just before a time to just after it."""
        if self._distinct.dtype.kind != "f":
            return 1
        return max(self._slack, float(np.spacing(np.abs(self._distinct).max())))

    def _layout(self, periods: Sequence[Period], nudge: float) -> Backtest:
        distinct, edges = self._distinct, []
        earliest, beyond = distinct.item(0), distinct.item(-1) + self._tick
        for start, stop in periods:
            known = self._shift(start, self.gap, -1)
            oldest = -np.inf if self.window is None else self._shift(known, self.window, -1)
            found = (oldest, known, start, np.inf if stop is None else stop)
            edges.append([min(max(edge + nudge, earliest), beyond) for edge in found])
        table = np.array(edges, distinct.dtype)
        for fold, (oldest, known, start, stop) in enumerate(distinct.searchsorted(table)):
            if oldest == known or start == stop:
                [cutoff] = self.timeline.texts([periods[fold][0]])
                raise ValueError(
                    f"Fold {fold}, which is cut at {cutoff}, has no "
                    + (
                        f"rows to score: {self._span}. Use a longer horizon or other cutoffs."
                        if start == stop
                        else f"training rows: {self._span}. Use a shorter gap, a longer window, "
                        "or fewer or later folds."
                    )
                )
        return Backtest(self.timeline.times, table)
