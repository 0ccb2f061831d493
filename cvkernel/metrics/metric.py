"""`Metric`, a user's own measure, and the forms in which the engine scores all folds at once."""

import inspect
import math
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from cvkernel.data.options import require_choice
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.targets import Target, Task
from cvkernel.kernels import counts
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of

Kind = Literal["label", "value", "proba", "score"]
_OUTPUTS: dict[Kind, tuple[Output, ...]] = {
    "label": ("values",),
    "value": ("values",),
    "proba": ("proba",),
    "score": ("decision", "proba"),
}


@dataclass(frozen=True)
class Metric:
    """A measure of your own, for `scoring=`.

    Parameters
    ----------
    function
        Called as `function(y_true, predictions)`, with `sample_weight=` if the run has weights.
    kind
        The predictions that it takes: "label" for whatever `predict` gives, "value" for a
        regression's, "proba" for probabilities, or "score" for probabilities or else decision
        values. For two classes the last two are one column, that of the greater class.
    greater_is_better
        False for a loss. Scores are reported as the function gives them, never negated.
    name
        The column name. By default, the function's.

    Examples
    --------
    >>> worst = cvk.Metric(lambda y, p: abs(y - p).max(), "value", False, name="worst")
    >>> plan = cvk.make_folds(4, 2, shuffle=False)
    >>> cvk.from_predictions([1, 2, 3, 4], [1, 2, 3, 7.5], plan, scoring=worst).pooled.tolist()
    [3.5]
    """

    function: Callable[..., float]
    kind: Kind = "label"
    greater_is_better: bool = True
    name: str | None = None

    def __post_init__(self) -> None:
        require_choice(self.kind, "kind", get_args(Kind))
        if not callable(self.function):
            raise TypeError(f"A Metric needs a function, not {self.function!r:.40}.")


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows ready to score, in segments that `bounds` marks: the folds, or the repeats.

    `target.truth`, `weights` and `predictions` hold those rows only. If `lenient`, an undefined
    score gets scikit-learn's stand-in value, where it has one, in place of NaN.
    """

    target: Target
    weights: Array | None
    predictions: Predictions
    bounds: Array
    lenient: bool = False

    @property
    def truth(self) -> Array:
        """The encoded targets."""
        return self.target.truth

    @property
    def fill(self) -> float:
        """The score for 0/0."""
        return 0.0 if self.lenient else math.nan

    def first_of(self, *outputs: Output) -> Array:
        """Return the first of `outputs` that the model gave."""
        arrays = self.predictions.arrays
        return next(arrays[output] for output in outputs if output in arrays)

    def count(self, weights: Array | None, *, margins: bool) -> Array:
        """Count true against predicted classes in every segment, in one pass."""
        values = self.first_of("values")
        if self.target.classes is None:
            return counts.column_margins(self.truth, values, weights, self.bounds)
        span = range(len(self.target.classes))
        return counts.count_pairs(self.truth, values, weights, self.bounds, span, margins=margins)

    @cached_property
    def margins(self) -> Array:
        """The counts that all counting metrics share."""
        return self.count(self.weights, margins=True)

    def take(self, rows: Array | slice, bounds: Array | None = None) -> "Scored":
        """Return some rows, by default as one segment."""
        truth = self.truth[rows]
        return Scored(
            replace(self.target, truth=truth),
            None if self.weights is None else self.weights[rows],
            self.predictions.rows(rows),
            np.array([0, len(truth)]) if bounds is None else bounds,
            self.lenient,
        )

    def segments(self) -> Iterator["Scored"]:
        """Yield each segment by itself."""
        return map(self.take, segments_of(self.bounds))


@dataclass(frozen=True, eq=False)
class Scorer:
    """A named metric that scores every segment.

    It takes the first of `needs` that the model gives. A scorer that needs the fitted model itself
    has `live` in place of `by_segment`. `of_margins` is set for counting metrics.
    """

    name: str
    by_segment: Callable[[Scored], Array] | None
    needs: tuple[Output, ...] = ("values",)
    tasks: tuple[Task, ...] = get_args(Task)
    greater_is_better: bool = True
    limits: tuple[float, float] = (-math.inf, math.inf)
    undefined: str = "the metric gave NaN"
    of_margins: Callable[[Array, int, float], Array] | None = None
    live: Callable[..., Any] | None = None
    takes_weights: bool = True
    takes_logs: bool = False

    def is_served_by(self, outputs: Collection[Output]) -> bool:
        """Tell whether one of `outputs` is among those that it can score."""
        return any(need in outputs for need in self.needs)

    def __call__(self, scored: Scored) -> Array:
        """Score each segment."""
        if self.by_segment is None:
            return np.full(len(scored.bounds) - 1, np.nan)
        return self.by_segment(scored)


def takes_keyword(function: Callable[..., Any], name: str) -> bool:
    """Tell whether `function` can be called with the keyword `name`."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def each_segment(score: Callable[[Scored], Any]) -> Callable[[Scored], Array]:
    """Score segment by segment.

    A segment has no score if its rows weigh nothing, or if the metric refuses it but takes others.
    """

    def by_segment(scored: Scored) -> Array:
        scores, refusals = np.full(len(scored.bounds) - 1, np.nan), []
        for position, part in enumerate(scored.segments()):
            if part.weights is None or part.weights.any():
                try:
                    scores[position] = score(part)
                except ValueError as error:
                    refusals.append(error)
        if len(refusals) == len(scores) or (refusals and scored.lenient):
            raise refusals[0]
        if refusals:
            warnings.warn(f"A metric is NaN in {len(refusals)} folds: {refusals[0]}", stacklevel=2)
        return scores

    return by_segment


def scorer_of(metric: Metric) -> Scorer:
    """Wrap a user's `Metric`."""
    needs = _OUTPUTS[metric.kind]

    def score(part: Scored) -> float:
        predictions = part.first_of(*needs)
        if needs == ("values",):
            predictions = part.target.decode(predictions)
        elif part.target.task == "binary" and predictions.ndim == 2:
            predictions = predictions[:, 1]
        weights = {} if part.weights is None else {"sample_weight": part.weights.copy()}
        return metric.function(part.target.decode(part.truth).copy(), predictions.copy(), **weights)

    classes: tuple[Task, ...] = ("binary", "multiclass", "multilabel")
    regression: tuple[Task, ...] = ("regression",)
    return Scorer(
        metric.name or getattr(metric.function, "__name__", "metric"),
        each_segment(score),
        needs,
        {"label": get_args(Task), "value": regression}.get(metric.kind, classes),
        metric.greater_is_better,
        takes_weights=takes_keyword(metric.function, "sample_weight"),
    )
