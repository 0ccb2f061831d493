"""What predicts new rows: fold models, or other predictors that are blended or thresholded."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.records import field_values
from cvkernel.data.rows import count_rows
from cvkernel.data.schema import Schema, conform
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.record.averaging import Average
from cvkernel.record.calibrator import Calibrator
from cvkernel.record.mixing import as_features, at_threshold, mix
from cvkernel.record.models import FoldModel
from cvkernel.record.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Predictor:
    """The mean of its `members`.

    A blend has `weights`, and `knots` if it averages ranks: each member's `rank_curve`, or its
    sorted scores as format versions 1 and 2 saved them. A stack has a `top`, which predicts from
    the members' predictions. Any `calibrator` acts on the outcome. With a `threshold`, the positive
    class is then called from that score upwards. Members that are a run's models may have a
    `recipe`.
    """

    members: tuple["FoldModel | Predictor", ...]
    outputs: tuple[Output, ...] = ()
    schema: Schema | None = None
    weights: Array | None = None
    knots: Array | None = None
    threshold: float | None = None
    calibrator: Calibrator | None = None
    top: "Predictor | None" = None
    recipe: Recipe | None = None

    def predict(self, X: Any, target: Target) -> Predictions:
        """Predict all rows of `X`."""
        if self.schema is not None:
            X = conform(X, self.schema, "X")
        rows = slice(0, count_rows(X))
        parts = (
            member.predict(member.own_columns(X), target)
            if isinstance(member, Predictor)
            else member.predict(X, rows, target, self.outputs)
            for member in self.members
        )
        return self.combine(parts, target)

    def combine(self, parts: Iterator[Predictions], target: Target) -> Predictions:
        """Make one prediction of the members' own."""
        if self.top is not None:
            combined = self.top.on_predictions(parts, target)
        elif self.weights is not None:
            combined = mix(list(parts), self.weights, self.knots, target)
        elif len(self.members) <= 1:
            combined = next(parts)
        else:
            first = next(parts)
            average = Average(target, len(first.arrays["values"]))
            average.add(first)
            for part in parts:
                average.add(part)
            combined = average.mean()
        if self.calibrator is not None:
            combined = self.calibrator.apply(combined, target)
        if self.threshold is None:
            return combined
        return at_threshold(combined, self.threshold, target)

    def on_predictions(self, parts: Iterable[Predictions], target: Target) -> Predictions:
        """Predict as a stack's second level."""
        assert self.schema is not None
        table = np.column_stack([as_features(part, target.task) for part in parts])
        return self.predict(pd.DataFrame(table, columns=self.schema.columns), target)

    def own_columns(self, X: Any) -> Any:
        """Leave out the columns of a table that are there for a blend's other members."""
        if self.schema is None or self.schema.columns is None or not containers.is_table(X):
            return X
        own = set(self.schema.columns)
        names = column_names(X)
        if containers.is_pandas(X):
            return X.iloc[:, [position for position, name in enumerate(names) if name in own]]
        return X.select([name for name in names if name in own])

    def recipes(self) -> list[Recipe | None]:
        """List the recipe of each run whose models predict, but for a stack's second level."""
        inner = [member for member in self.members if isinstance(member, Predictor)]
        return [recipe for member in inner for recipe in member.recipes()] or [self.recipe]

    def without_recipes(self) -> "Predictor":
        """Return a predictor that lets go of the training rows."""
        members = (m.without_recipes() if isinstance(m, Predictor) else m for m in self.members)
        return replace(self, members=tuple(members), recipe=None)

    def __getstate__(self) -> dict[str, Any]:
        return field_values(self) | {"recipe": None}
