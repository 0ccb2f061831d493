"""Show a plan: as a table, a figure or a notebook view."""

import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from cvkernel.data.columns import as_numbers, require_length
from cvkernel.data.labels import Labels
from cvkernel.data.wording import literal
from cvkernel.extras import import_extra
from cvkernel.folds.layouts import ById, Layout
from cvkernel.folds.nesting import Spacing
from cvkernel.folds.space.maps import draw_places
from cvkernel.folds.space.places import Places
from cvkernel.folds.strata import read_strata
from cvkernel.folds.time.spans import Spans
from cvkernel.folds.time.timeline import ROW_ORDER, Timeline
from cvkernel.kernels.jit import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_ROLES = {"unused": "#d9d9d9", "train": "#6b9bd1", "valid": "#e8710a"}
_SHOWN_FOLDS = 30
_ENDS = ("train_from", "train_to", "valid_from", "valid_to")


class Plan(Protocol):
    """What is shown of a plan. Its `str` is its title."""

    @property
    def layout(self) -> Layout: ...

    @property
    def timeline(self) -> Timeline | None: ...

    @property
    def spacing(self) -> Spacing | None: ...

    def __iter__(self) -> Iterator[tuple[Array, Array]]: ...


def known_times(plan: Plan) -> Timeline | None:
    """Return the timeline, unless it only counts the rows, or the starts of purged folds."""
    if isinstance(plan.spacing, Spans):
        return plan.spacing.start
    return None if plan.timeline is None or plan.timeline.unit == ROW_ORDER else plan.timeline


def describe(plan: Plan, y: Any) -> "pd.DataFrame":
    """Tabulate each fold's sizes, and what its valid rows hold of `y`."""
    import pandas as pd

    sizes = [(len(train), len(valid)) for train, valid in plan]
    table = pd.DataFrame(sizes, columns=["train", "valid"]).rename_axis("fold")
    if plan.spacing is not None:
        table["dropped"] = plan.layout.n_rows - table.sum(axis=1)
    if (timeline := known_times(plan)) is not None:
        ends = [
            [end(timeline.times[rows]) for rows in pair for end in (np.min, np.max)]
            for pair in plan
        ]
        for name, column in zip(_ENDS, np.transpose(ends), strict=True):
            if plan.spacing is None or name.startswith("valid"):  # else it trains on both sides
                table[name] = timeline.shown(column)
    if y is None:
        return table
    matrix = np.ndim(y) == 2 and np.shape(y)[1] > 1
    values = as_numbers(y, "y") if matrix else read_strata(y, "y", 5)
    require_length(len(values), "y", plan.layout.n_rows, "The plan")
    rows, bounds = plan.layout.scored()
    folds = np.split(rows, bounds[1:-1])
    if isinstance(values, Labels):
        names = values.classes.tolist()
        cells = [np.bincount(values.codes[valid], minlength=len(names)) for valid in folds]
    elif matrix:
        names = list(getattr(y, "columns", range(values.shape[1])))
        cells = [values[valid].mean(axis=0) for valid in folds]
    else:
        names = ["mean", "std"]
        cells = [np.array([values[valid].mean(), values[valid].std()]) for valid in folds]
    return pd.concat([table, pd.DataFrame(cells, columns=names, index=table.index)], axis=1)


def _roles(plan: Plan, width: int) -> tuple[Array, Array]:
    """Return some folds, and each one's role for up to `width` evenly spaced rows."""
    rows = (
        np.linspace(0, plan.layout.n_rows - 1, min(width, plan.layout.n_rows))
        .round()
        .astype(np.intp)
    )
    if (timeline := known_times(plan) or plan.timeline) is not None:
        rows = np.argsort(timeline.times, kind="stable")[rows]
    folds = np.unique(np.linspace(0, plan.layout.n_folds - 1, _SHOWN_FOLDS).round().astype(int))
    if isinstance(plan.layout, ById):
        repeats, numbers = np.divmod(folds, plan.layout.repeat_bounds[1])
        return folds, 1 + (plan.layout.ids[:, rows][repeats] == numbers[:, None])
    roles = np.zeros((len(folds), len(rows)), np.uint8)
    for line, fold in zip(roles, folds, strict=True):
        role = np.zeros(plan.layout.n_rows, np.uint8)
        train, valid = plan.layout.split(fold)
        role[train], role[valid] = 1, 2
        line[:] = role[rows]
    return folds, roles


def map_height(plan: Plan) -> float:
    """Return the inches that the fold map needs."""
    if isinstance(plan.spacing, Places):
        return 4.4
    return 1.4 + 0.3 * min(plan.layout.n_folds, 16) + 0.3 * (known_times(plan) is not None)


def draw(plan: Plan, ax: "Axes | None") -> "Axes":
    """Draw the fold map."""
    pyplot = import_extra("matplotlib.pyplot", "plot")
    axes: Axes = ax or pyplot.subplots(figsize=(6.4, map_height(plan)), layout="constrained")[1]
    if isinstance(plan.spacing, Places):
        draw_places(plan.spacing, plan.layout, axes)
    else:
        _draw_roles(plan, axes)
    axes.set_title(textwrap.fill(str(plan), 46), parse_math=False, fontsize="medium")
    return axes


def _draw_roles(plan: Plan, axes: "Axes") -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    folds, roles = _roles(plan, 400)
    axes.imshow(
        roles,
        cmap=ListedColormap(list(_ROLES.values())),
        vmin=0,
        vmax=2,
        aspect="auto",
        interpolation="nearest",
        extent=(0, plan.layout.n_rows, len(folds) - 0.5, -0.5),
    )
    axes.hlines(np.arange(len(folds) - 1) + 0.5, 0, plan.layout.n_rows, color="white", linewidth=2)
    axes.set_yticks(range(len(folds)), map(str, folds))
    axes.set(
        xlabel="row" if plan.timeline is None else "row, in time order", ylabel=_shown_folds(plan)
    )
    if (timeline := known_times(plan)) is not None:
        ordered = np.sort(timeline.times)
        marks = np.unique(ordered[np.linspace(0, plan.layout.n_rows - 1, 5).astype(np.intp)])
        axes.set_xticks(ordered.searchsorted(marks), timeline.texts(marks), rotation=20, ha="right")
        axes.set_xlabel("time")
    else:
        axes.locator_params(axis="x", integer=True, nbins=5)
        axes.xaxis.set_major_formatter("{x:,.0f}")
    keys = [Patch(color=color, label=role) for role, color in _ROLES.items()]
    axes.legend(handles=keys[int(roles.min()) :], loc="upper left", bbox_to_anchor=(1, 1))


def _shown_folds(plan: Plan) -> str:
    return (
        f"fold ({_SHOWN_FOLDS} of {plan.layout.n_folds:,})"
        if plan.layout.n_folds > _SHOWN_FOLDS
        else "fold"
    )


def html(plan: Plan) -> str:
    """Return the plan's description over a small fold map."""
    folds, roles = _roles(plan, 120)
    colors = ["#8884", *list(_ROLES.values())[1:]]
    shapes = []
    for line, cells in enumerate(roles):
        start = 0
        for role, run in groupby(cells.tolist()):
            width = len(list(run))
            shapes.append(
                f'<rect x="{start}" y="{line}" width="{width}" height=".8" fill="{colors[role]}"/>'
            )
            start += width
    key = " ".join(
        f'<span style="color:{color}">&#9632;</span> {role}'
        for role, color in list(zip(_ROLES, colors, strict=True))[int(roles.min()) :]
    )
    if (timeline := known_times(plan)) is not None:
        ends = timeline.texts([timeline.times.min(), timeline.times.max()])
        key += literal(" from {} to {}".format(*ends))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{literal(str(plan))}</b></p>'
        f'<svg viewBox="0 0 {roles.shape[1]} {len(folds)}" preserveAspectRatio="none" width="480" '
        f'height="{min(16 * len(folds), 240)}" shape-rendering="crispEdges" role="img" '
        f'aria-label="fold map">{"".join(shapes)}</svg><p>{key}</p></div>'
    )
