"""The figures of tables: a leaderboard, and the scores of slices."""

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from cvkernel.analysis.notebook_text import number
from cvkernel.data.options import require_count
from cvkernel.metrics.scorer import Sense
from cvkernel.plots import scores
from cvkernel.plots.text import shorten, shorten_all
from cvkernel.record.run import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LINES = 30
_LEADERBOARD = ["difference", "low", "high", "p_adjusted"]


def plot_leaderboard(
    table: pd.DataFrame, ax: "Axes | None" = None, *, top: int = MOST_LINES
) -> "Axes":
    """Draw what `leaderboard` returns: each run's difference from the reference, best first.

    A run's score and adjusted p-value stand beside it, and its dot is filled if that is under 0.05.
    The first `top` runs are drawn, and the reference.

    Examples
    --------
    >>> y, plan = np.arange(6) / 2, cvk.make_folds(6, 3)
    >>> runs = {name: cvk.from_predictions(y, y * name, plan) for name in (1.1, 2)}
    >>> cvk.plot_leaderboard(cvk.leaderboard(runs, "mae")).get_xlabel()
    'difference in mae (lower is better)'
    """
    is_table = isinstance(table, pd.DataFrame) and "reference" in table.attrs
    if not is_table or not {"score", *_LEADERBOARD} <= set(table.columns):
        raise TypeError("Pass the table that cvk.leaderboard returns, or some of its rows.")
    if table.empty:
        raise ValueError("The table has no runs to draw.")
    reference, top = table.attrs["reference"], require_count(top, "top", 1)
    shown = table.iloc[[i for i, name in enumerate(table.index) if i < top or name == reference]]
    count = f"{len(shown)} of " * (len(shown) < len(table)) + f"{len(table):,}"
    # The reference is named even if its own row was cut from the table.
    name, level = shorten_all([reference, *shown.index], 26)[0], 100 * table.attrs["level"]
    return scores.differences(
        list(shown.index),
        shown[_LEADERBOARD].to_numpy(float),
        scores.direction(table.attrs["metric"], *_sense(table)),
        f"{count} runs against {name}, with {level:g}% intervals and adjusted p",
        ax,
        [
            number(score) + "   reference" * (run == reference)
            for run, score in shown["score"].items()
        ],
    )


def _sense(table: pd.DataFrame) -> Sense:
    return Sense(table.attrs["greater_is_better"], table.attrs.get("ideal"))


def worst_slices(table: pd.DataFrame, top: int) -> pd.DataFrame:
    """Return the `top` slices with the worst scores, worst first, and then any without one."""
    key = _sense(table).shortfall
    return table.sort_values("score", ascending=False, kind="stable", key=key).head(top)


def slice_name(label: Any) -> str:
    """Write a slice's label, or its several labels."""
    if isinstance(label, tuple):
        return ", ".join(map(slice_name, label))
    if isinstance(label, pd.Timestamp) and label == label.normalize():
        return str(label.date())
    return "(missing)" if pd.isna(label) is True else str(label)


def slice_names(table: pd.DataFrame) -> list[str]:
    """Name the slices, and mark any whose interval is over the rows of its one group."""
    marks = table.get("interval_over", [None] * len(table))
    return [
        slice_name(label) + " (over its rows)" * (mark == "rows")
        for label, mark in zip(table.index, marks, strict=True)
    ]


def plot_slices(
    record: Record, metric: Any, table: pd.DataFrame, top: int, ax: "Axes | None"
) -> "Axes":
    """Draw a table of `score_by`."""
    shown = table if len(table) <= top and _is_ordered(table.index) else worst_slices(table, top)
    keys = [key for key in table.index.names if key is not None]
    title = shorten(record.training.model) + " (optimistic)" * record.training.optimistic
    title += f" by {shorten(', '.join(map(str, keys)))}" * bool(keys)
    title += f": the worst {top:,} of {len(table):,}" * (len(table) > top)
    return scores.slices(
        slice_names(shown),
        shown[["rows", "score", "low", "high", "constant"]].to_numpy(float),
        record.pooled_by(record.scorer_for(metric)) if table.attrs["unit"] == "slice" else math.nan,
        scores.direction(table.attrs["metric"], *_sense(table)),
        title,
        ax,
    )


def _is_ordered(labels: pd.Index) -> bool:
    if isinstance(labels, pd.CategoricalIndex):
        return bool(labels.ordered)
    kind = labels.dropna().inferred_type
    return kind.startswith(("integer", "floating", "interval", "date", "time", "period"))
