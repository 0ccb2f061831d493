"""`Metric`, a user's own measure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from cvkernel.data.options import require_choice, takes_keyword
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task
from cvkernel.metrics.known import Kind, known_metric
from cvkernel.metrics.scorer import Scored, Scorer, each_segment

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
        values. For two classes the last two are one column, that of `pos_label` if the run
        has one, and otherwise that of the greater class.
    greater_is_better
        False for a loss. Scores are reported as the function gives them, never negated. This and
        `kind` are required, except for the functions of `cvkernel.metrics` and `sklearn.metrics`.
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
    kind: Kind | None = None
    greater_is_better: bool | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"A Metric needs a function, not {self.function!r:.40}.")
        known = known_metric(self.function) or (None, None)
        for name, value in zip(("kind", "greater_is_better"), known, strict=True):
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)
        if self.kind is None or self.greater_is_better is None:
            raise TypeError(
                f"Say what {_name(self.function)} takes and which way it points: pass kind= "
                '("label", "value", "proba" or "score") and greater_is_better= (False for a loss).'
            )
        require_choice(self.kind, "kind", get_args(Kind))
        require_choice(self.greater_is_better, "greater_is_better", (True, False))


def _name(function: Callable[..., float]) -> str:
    return getattr(function, "__name__", "metric")


def scorer_of(metric: Metric) -> Scorer:
    """Wrap a user's `Metric`."""
    assert metric.kind is not None and metric.greater_is_better is not None
    needs = _OUTPUTS[metric.kind]

    def score(part: Scored) -> float:
        predictions = part.first_of(*needs)
        if needs == ("values",):
            predictions = part.target.decode(predictions)
        elif part.target.task == "binary" and predictions.ndim == 2:
            predictions = predictions[:, part.target.scored_class]
        elif part.target.task == "binary" and not part.target.scored_class:
            predictions = -predictions
        weights = {} if part.weights is None else {"sample_weight": part.weights.copy()}
        return metric.function(part.target.decode(part.truth).copy(), predictions.copy(), **weights)

    classes: tuple[Task, ...] = ("binary", "multiclass", "multilabel")
    regression: tuple[Task, ...] = ("regression",)
    return Scorer(
        metric.name or _name(metric.function),
        each_segment(score),
        needs,
        {"label": get_args(Task), "value": regression}.get(metric.kind, classes),
        metric.greater_is_better,
        takes_weights=takes_keyword(metric.function, "sample_weight"),
    )
