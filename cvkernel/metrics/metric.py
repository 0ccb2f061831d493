"""`Metric`, a user's own measure."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from cvkernel.data import containers
from cvkernel.data.columns import as_array
from cvkernel.data.options import require_choice, takes_keyword
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task
from cvkernel.kernels.jit import Array
from cvkernel.metrics.known import Kind, for_two_classes, known_metric, known_traits
from cvkernel.metrics.queries import numbered_queries
from cvkernel.metrics.scorer import Scored, Scorer, each_segment

_OUTPUTS: dict[Kind, tuple[Output, ...]] = {
    "label": ("values",),
    "value": ("values",),
    "proba": ("proba",),
    "score": ("decision", "proba"),
}
_OF_CLASSES: tuple[Task, ...] = ("binary", "multiclass", "multilabel")
_TASKS: dict[Kind, tuple[Task, ...]] = {
    "label": get_args(Task),
    "value": ("regression", "ranking", "custom"),
    "proba": (*_OF_CLASSES, "custom"),
    "score": (*_OF_CLASSES, "ranking", "custom"),
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A measure of your own, for `scoring=`.

    Parameters
    ----------
    function
        Called as `function(y_true, predictions)`, with `sample_weight=` if the run has weights.
        In a ranking task, a parameter named `queries` or `groups` gets each row's query number.
    kind
        The predictions that it takes: "label" for whatever `predict` gives, "value" for a
        regression's, "proba" for probabilities, or "score" for probabilities or else decision
        values. For two classes the last two are one column, that of `pos_label` if the run
        has one, and otherwise that of the greater class. In a ranking or custom task, a model
        that gives neither is scored on its predictions as they are.
    greater_is_better
        False for a loss. Scores are reported as the function gives them, never negated. This and
        `kind` are required, except for the functions of `cvkernel.metrics` and `sklearn.metrics`.
    name
        The column name. By default, the function's.
    columns
        Further values for each row of `X`, by name, such as `{"amount": df["amount"]}`. They are
        copied, and the function gets those of the scored rows as keyword arguments.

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
    columns: Mapping[str, Any] | None = field(default=None, repr=False)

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
        if self.columns is not None:
            object.__setattr__(self, "columns", _copied(self.columns, self.function))


def _copied(columns: Any, function: Callable[..., float]) -> dict[str, Any]:
    """Check the columns' names, and copy their values. A pandas column keeps its index."""
    if containers.is_table(columns):
        columns = {name: columns[name] for name in containers.column_names(columns)}
    if not isinstance(columns, Mapping):
        raise TypeError(
            'columns must give values by name, as {"amount": df["amount"]} does, but is a '
            f"{type(columns).__name__}."
        )
    copies = {}
    for name, values in columns.items():
        if name == "sample_weight":
            raise ValueError("Pass sample_weight to the run itself, and the metric gets it too.")
        if not isinstance(name, str) or not takes_keyword(function, name):
            raise TypeError(f"columns has {name!r}, but {_name(function)} has no such parameter.")
        array = as_array(values, f"columns[{name!r}]")
        if containers.is_pandas(values):
            copies[name] = values.copy().set_axis(containers.copy_of_index(values))
        else:
            copies[name] = array.copy()
    return copies


def _name(function: Callable[..., float]) -> str:
    return getattr(function, "__name__", "metric")


def scorer_of(metric: Metric) -> Scorer:
    """Wrap a user's `Metric`."""
    assert metric.kind is not None and metric.greater_is_better is not None
    needs, columns = _OUTPUTS[metric.kind], metric.columns or {}
    arrays = {name: as_array(values, name) for name, values in columns.items()}
    for_queries = {"queries", "groups"} & inspect.signature(metric.function).parameters.keys()

    def on_rows(part: Scored) -> Callable[[Array], float]:
        assert part.rows is not None or not arrays
        keywords = {name: values[part.rows] for name, values in arrays.items()}
        if part.weights is not None:
            keywords["sample_weight"] = part.weights
        if for_queries and part.target.queries is not None:
            keywords = dict.fromkeys(for_queries, numbered_queries(part)[0]) | keywords
        truth, function, column = part.target.decode(part.truth), metric.function, 1
        if part.target.task == "binary":
            function, column = for_two_classes(function, part.target)

        def score(predictions: Array) -> float:
            if needs == ("values",) and part.target.has_classes:
                predictions = part.target.decode(predictions)
            elif part.target.task == "binary" and predictions.ndim == 2:
                predictions = predictions[:, column]
            elif part.target.task == "binary" and not column:
                predictions = -predictions
            copies = {name: values.copy() for name, values in keywords.items()}
            return function(truth.copy(), predictions.copy(), **copies)

        return score

    return Scorer(
        metric.name or _name(metric.function),
        each_segment(lambda part: on_rows(part)(part.first_of(*needs))),
        needs,
        _TASKS[metric.kind],
        metric.greater_is_better,
        takes_weights=takes_keyword(metric.function, "sample_weight"),
        columns=columns,
        on_rows=on_rows,
        **known_traits(metric.function, metric.kind),
    )
