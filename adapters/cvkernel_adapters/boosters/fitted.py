"""A fitted booster, and the estimator that gives it the user's own tables and labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from cvkernel.data.labels import encode_labels, positions_in
from cvkernel.data.options import takes_keyword
from cvkernel.data.predictions import METHOD_OUTPUTS
from cvkernel.kernels.jit import Array
from cvkernel_adapters.boosters.offsets import split_offset
from cvkernel_adapters.boosters.tables import Columns
from cvkernel_adapters.scikit.base import Adapted

Curves = Mapping[str, Mapping[str, Sequence[float]]]
"""Each metric's value per round, for each set of rows."""


class Stop(NamedTuple):
    """A set of stop rows' `best` number of rounds, and how many were `run` to find it."""

    best: int
    run: int


@dataclass(frozen=True, eq=False)
class Boosted:
    """A fitted booster, with the conversion that its input needs and the labels of its columns.

    `start_rounds` counts the rounds of the model that it went on from. A fit on several sets of
    stop rows has the `best_rounds` and the `curves` of one of them. `offset` is the column that is
    added to its predictions, and `offset_position` is where that stood among the training columns.
    `seconds` is how long the fit took.
    """

    model: Any
    columns: Columns | None
    classes: Array | None
    is_classifier: bool
    has_own_labels: bool = False
    start_rounds: int = 0
    best_rounds: int | None = None
    curves: Curves | None = None
    offset: str | int | None = None
    offset_position: int | None = None
    seconds: float = field(default=math.inf, repr=False)

    def state(self) -> dict[str, Any]:
        """Return all but the model, as the plain values that are saved."""
        offset = {} if self.offset is None else {"offset": [self.offset, self.offset_position]}
        return offset | {
            "columns": self.columns and asdict(self.columns),
            "classes": self.classes,
            "is_classifier": self.is_classifier,
            "has_own_labels": self.has_own_labels,
        }

    @classmethod
    def from_state(cls, model: Any, state: Mapping[str, Any]) -> Self:
        """Undo `state`, as any version wrote it."""
        columns = state["columns"] and Columns(**state["columns"])
        classes = None if state["classes"] is None else np.array(state["classes"])
        has_own_labels = state.get("has_own_labels", False)
        fitted = cls(model, columns, classes, state["is_classifier"], has_own_labels)
        offset, position = state.get("offset", (None, None))
        return replace(fitted, offset=offset, offset_position=position)

    @property
    def is_coded(self) -> bool:
        """Whether the model knows each label only by its position in `classes`."""
        if self.classes is None or self.has_own_labels:
            return False
        return set(self.classes.tolist()) != set(getattr(self.model, "classes_", ()))

    def decode(self, predicted: Any) -> Array:
        """Return the labels that the model predicted as the user's."""
        if self.classes is None:
            return np.asarray(predicted)
        labels = np.ravel(predicted)
        return self.classes[labels.astype(np.intp)] if self.is_coded else labels

    def by_sorted_class(self, scores: Any) -> Array:
        """Put the model's columns in the order of `classes`."""
        own, scores = getattr(self.model, "classes_", ()), np.asarray(scores)
        if self.classes is None or scores.shape[1:] != (len(own),) or self.has_sorted_classes:
            return np.asarray(scores)
        return np.asarray(scores[:, np.argsort(own)])

    @property
    def has_sorted_classes(self) -> bool:
        """False for CatBoost with `class_names`, or with digits as text."""
        own = list(getattr(self.model, "classes_", ()))
        return own == sorted(own)


def overrides(model: Any, method: str) -> bool:
    """Tell whether a method comes from the user's subclass, and not from the framework."""
    home = getattr(getattr(model, method, None), "__module__", None) or "sklearn"
    return home.partition(".")[0] not in ("catboost", "lightgbm", "xgboost", "sklearn")


class AdaptedBooster(Adapted):
    """Also gives a booster's own `score` the converted table and labels."""

    def convert(self, X: Any) -> Any:
        """Return a table as the booster's own `model` takes it, which is without the offset."""
        offset = self.fitted.offset
        return super().convert(X if offset is None else split_offset(X, offset).X)

    def _scores(self, method: str, X: Any) -> Array:
        if self.fitted.offset is None:
            return super()._scores(method, X)
        output = METHOD_OUTPUTS[method]
        return np.asarray(self._learner.respond(self.fitted, X, [output])[output])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the model's own score."""
        fitted = self.fitted
        own = getattr(self.model, "score", None) if fitted.offset is None else None
        is_accuracy = fitted.is_classifier and not overrides(self.model, "score")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        if own is None or is_accuracy or (weights and not takes_keyword(own, "sample_weight")):
            return super().score(X, y, sample_weight)
        if fitted.is_coded:
            labels = encode_labels(y, "y")
            y = positions_in(fitted.classes, labels.classes)[labels.codes]
        return float(own(self.convert(X), y, **weights))
