"""The figures that suit a task, as SVG."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.analysis.figures import ResultPlots
from cvkernel.analysis.report.parts import LeftOut, Picture, label
from cvkernel.extras import import_extra
from cvkernel.folds.display import map_height
from cvkernel.plots.canvas import axes_of, resize
from cvkernel.record.run import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Draw = Callable[..., Any]
"""Draws on the keyword `ax`."""
_MOST_OUTPUTS = 3
_STYLE = {
    "figure.figsize": (4.8, 3.6),  # narrow enough to read on a phone
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "cvkernel",
    "savefig.dpi": 150,
}


def picture(title: str, caption: str, draw: Draw, *, keeps_title: bool = False) -> Picture:
    """Draw a figure in the report's style, without pyplot, which would open a window.

    The page shows `title`, so the figure loses its own unless it `keeps_title`.
    """
    style, figures = (import_extra(f"matplotlib.{name}", "plot") for name in ("style", "figure"))
    file = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        ax = axes_of(figure := figures.Figure())
        try:
            draw(ax=ax)
        except ValueError as reason:  # each plot says why it doesn't apply
            raise LeftOut(str(reason)) from None
        ax.title.set_visible(keeps_title)
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return Picture(
        title, caption, base64.b64encode(file.getvalue()).decode(), figure.get_figwidth()
    )


def fold_map(record: Record) -> Picture:
    """Draw the plan."""

    def draw(ax: "Axes") -> None:
        resize(ax, height=map_height(record.plan))
        record.plan.plot(ax)

    return picture("Fold map", "The rows that each fold trains on and is scored on.", draw)


def suited(record: Record) -> Iterator[tuple[str, str, Draw]]:
    """Yield the title, the caption and the drawing of each figure for this task."""
    plots, task = ResultPlots(record), record.task

    def scores(ax: "Axes") -> None:
        if np.isnan(record.by_fold()[1]).all():
            raise LeftOut("No fold has a score.")
        plots.scores(ax=ax)

    yield "Scores by fold", "Each dot is one fold's score on its validation rows.", scores
    if task == "regression":
        yield from _of_regression(record, plots)
    elif record.classes is not None:
        counts = "Rows" if record.scored_rows.weights is None else "Sums of weights"
        counts += " per repeat" * (record.plan.n_repeats > 1)
        whole = "label's outcomes" if task == "multilabel" else "true class"
        many = len(record.classes) > 10
        each = f" Each {'of the ten commonest' if many else 'class'} is set against the rest."
        each *= task != "binary"
        name = "model" if task == "binary" else None  # its own may be long, and heads the page
        yield (
            "Confusion matrix",
            f"{counts}, shaded by their share of the {whole}.",
            plots.confusion_matrix,
        )
        yield "ROC curve", f"The dashed line is chance.{each}", partial(plots.roc, name=name)
        yield (
            "Precision and recall",
            f"Precision as the threshold falls and more of the class is found.{each}",
            partial(plots.precision_recall, name=name),
        )
        yield (
            "Calibration",
            "On the dashed line, a probability comes true as often as it says.",
            partial(plots.calibration, name="model"),
        )
    if any(str(scorer.built_in).startswith("net_benefit") for scorer in record.scorers):
        yield (
            "Decision curve",
            "Acting on the model does good at the thresholds where it is above both other lines.",
            partial(plots.decision_curve, name="model"),
        )
    if any(record.training.histories):
        yield "Training curves", "There is a line for each fold.", plots.training_curves


def _of_regression(record: Record, plots: ResultPlots) -> Iterator[tuple[str, str, Draw]]:
    target = record.scored_rows.target
    outputs = [None] if target.truth.ndim == 1 else target.names or range(target.truth.shape[1])
    some = f" The first {_MOST_OUTPUTS} of {len(outputs):,} outputs are drawn."
    some *= len(outputs) > _MOST_OUTPUTS
    for output in outputs[:_MOST_OUTPUTS]:
        whose = "" if output is None else f" of output {label(output)}"
        yield (
            f"Residuals{whose}",
            f"Above the dashed line, the prediction was too low.{some}",
            partial(plots.residuals, output=output),
        )
        yield (
            f"Calibration{whose}",
            "Rows are binned by their prediction. On the dashed line, a bin is right on average.",
            partial(plots.calibration, output=output, name="model"),
        )
