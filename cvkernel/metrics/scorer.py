"""The forms in which all folds are scored at once."""

import math
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.targets import Target, Task
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import counts
from cvkernel.kernels.threads import segments_of, single_segment

WEIGHTLESS = "its rows have no weight"


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows ready to score, in segments that `bounds` marks: the folds, or the repeats.

    `target.truth`, `weights` and `predictions` hold those rows only. If `lenient`, an undefined
    score gets scikit-learn's stand-in value, where it has one, in place of NaN. `rows` holds each
    row's number in the input, and is None for rows that are made up.
    """

    target: Target
    weights: Array | None
    predictions: Predictions
    bounds: Array
    lenient: bool = False
    rows: Array | None = None

    @property
    def truth(self) -> Array:
        """The encoded targets."""
        return self.target.truth

    @property
    def fill(self) -> float:
        """The score for 0/0."""
        return 0.0 if self.lenient else math.nan

    def _output(self, outputs: tuple[Output, ...]) -> Output:
        if not self.target.has_classes:  # then the predictions can stand for scores too
            outputs = (*outputs, "values")
        return next(output for output in outputs if output in self.predictions.arrays)

    def first_of(self, *outputs: Output) -> Array:
        """Return the first of `outputs` that the model gave."""
        return self.predictions.arrays[self._output(outputs)]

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
        target = self.target.take(rows)
        return Scored(
            target,
            None if self.weights is None else self.weights[rows],
            self.predictions.rows(rows),
            single_segment(len(target.truth)) if bounds is None else bounds,
            self.lenient,
            None if self.rows is None else self.rows[rows],
        )

    def keep(self, positions: Array) -> "Scored":
        """Return the rows at rising `positions`, each in its segment. Empty segments go."""
        return self.take(positions, np.unique(positions.searchsorted(self.bounds)))

    def only(self, *outputs: Output) -> "Scored":
        """Keep just the first of `outputs` that the model gave, so that no other is copied."""
        output = self._output(outputs)
        return replace(self, predictions=Predictions(**{output: self.first_of(output)}))

    def segments(self) -> Iterator["Scored"]:
        """Yield each segment by itself."""
        return map(self.take, segments_of(self.bounds))


class Floor(NamedTuple):
    """A lower limit on values, which they may equal if it is `closed`."""

    limit: float
    closed: bool = False

    def bars(self, values: Array) -> Array:
        """Mark the values that are too low."""
        return values < self.limit if self.closed else values <= self.limit

    def __str__(self) -> str:
        return f"of {self.limit:g} or more" if self.closed else f"above {self.limit:g}"


class Sense(NamedTuple):
    """Whether higher or lower scores are better, or else those nearest an `ideal`."""

    greater_is_better: bool
    ideal: float | None = None

    def shortfall(self, scores: Any) -> Any:
        """Return keys that sort the best score first."""
        if self.ideal is not None:
            return abs(scores - self.ideal)
        return -scores if self.greater_is_better else scores

    def __str__(self) -> str:
        if self.ideal is not None:
            return f"best at {self.ideal:g}"
        return f"{'higher' if self.greater_is_better else 'lower'} is better"


@dataclass(frozen=True, eq=False)
class Scorer:
    """A named metric that scores every segment.

    It takes the first of `needs` that the model gives. A scorer that needs the fitted model itself
    has `model_scorer` in place of `by_segment`. `of_margins` is set for counting metrics.
    `floor` limits the targets. A user's `Metric` has its per-row `columns`, and `on_rows`, which
    prepares one segment to be scored with many different predictions.
    `built_in` is its own name if it is one of ours, whatever the user has called it.

    Its `scope` is "row" if it is a mean over rows or queries, "pairs" if it judges how rows are
    ordered, and "set" otherwise. One that `takes_log` has no bound at a probability of zero.
    One with an `ideal` is best at that value, and `greater_is_better` says nothing about it.
    """

    name: str
    by_segment: Callable[[Scored], Array] | None
    needs: tuple[Output, ...] = ("values",)
    tasks: tuple[Task, ...] = get_args(Task)
    greater_is_better: bool = True
    limits: tuple[float, float] = (-math.inf, math.inf)
    undefined: str = "the metric gave NaN"
    of_margins: Callable[[Array, int, float], Array] | None = None
    model_scorer: Callable[..., Any] | None = None
    takes_weights: bool = True
    floor: Floor | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    on_rows: Callable[[Scored], Callable[[Array], Any]] | None = None
    built_in: str | None = None
    scope: Literal["row", "pairs", "set"] = "set"
    needs_positive: bool = False
    takes_log: bool = False
    ideal: float | None = None

    @property
    def sense(self) -> Sense:
        """Which scores are the better ones."""
        return Sense(self.greater_is_better, self.ideal)

    def require_direction(self, what: str) -> None:
        """Refuse to choose by a metric that is best at a value."""
        if self.ideal is not None:
            raise ValueError(
                f"{what} can't be judged by {self.built_in}, which is best at {self.ideal:g}: a "
                "model with next to no skill can score that. Go by log_loss or brier, which also "
                "reward calibration, and report this beside it."
            )

    def compares_rows(self, target: Target) -> bool:
        """Tell whether it orders any two rows, and not only those of one query."""
        return self.scope == "pairs" and target.queries is None

    def is_served_by(self, outputs: Collection[Output], has_classes: bool = True) -> bool:
        """Tell whether it can score one of `outputs`. Without classes, values serve as scores."""
        return any(need in outputs or not has_classes for need in self.needs)

    def __call__(self, scored: Scored) -> Array:
        """Score each segment."""
        if self.by_segment is None:
            return np.full(len(scored.bounds) - 1, np.nan)
        return self.by_segment(scored)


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


def tolerant(scorer: Scorer) -> Scorer:
    """Let a user's function fail, as NaN, on rows that we chose or predictions that we made up."""
    if scorer.built_in or scorer.by_segment is None:
        return scorer

    def attempt(part: Scored) -> float:
        try:
            return float(scorer(part)[0])
        except Exception:
            return math.nan

    def by_segment(scored: Scored) -> Array:
        with warnings.catch_warnings(action="ignore"):
            return np.array([*map(attempt, scored.segments())])

    return replace(scorer, by_segment=by_segment)


def as_loss(scorer: Scorer, negated_name: str | None) -> Iterator[Scorer]:
    """Yield a positive loss, and scikit-learn's negated form of it."""
    yield replace(scorer, greater_is_better=False, limits=(0.0, math.inf))
    if negated_name is not None:
        yield replace(
            scorer, name=negated_name, by_segment=lambda s: -scorer(s), limits=(-math.inf, 0.0)
        )


def mean_known(scores: Array, weights: Array | None = None) -> float:
    """Average the scores that are not NaN, and have some weight."""
    known = ~np.isnan(scores) if weights is None else ~np.isnan(scores) & (weights > 0)
    if not known.any():
        return math.nan
    if weights is None:
        return float(scores[known].mean())
    return float(np.average(scores[known], weights=weights[known]))


def count_pairs(scored: Scored) -> Array:
    """Weigh each segment's pairs of rows. With classes, only pairs that differ in class count."""
    truth, starts, classes = scored.truth, scored.bounds[:-1], scored.target.classes
    weights = np.ones(len(truth)) if scored.weights is None else scored.weights
    mass = np.add.reduceat(weights, starts)
    if scored.target.task == "multilabel":
        marked = np.add.reduceat(truth * weights[:, None], starts)
        return np.asarray((marked * (mass[:, None] - marked)).sum(axis=1))
    if classes is None:
        return np.asarray((mass**2 - np.add.reduceat(weights**2, starts)) / 2)
    by_class = count_classes(scored, weights)
    return np.asarray((by_class.sum(axis=1) ** 2 - np.square(by_class).sum(axis=1)) / 2)


def count_classes(scored: Scored, weights: Array | None = None) -> Array:
    """Count the rows of each class, in a line per segment."""
    plain = replace(scored, predictions=Predictions(scored.truth))
    return plain.count(weights, margins=True)[:, counts.ACTUAL]


def joint_score(scorer: Scorer, scored: Scored) -> float:
    """Average over the segments, which a metric of order weighs by their pairs of rows."""
    by_pairs = scorer.compares_rows(scored.target)
    return mean_known(scorer(scored), count_pairs(scored) if by_pairs else None)
