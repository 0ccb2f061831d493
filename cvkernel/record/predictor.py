"""What predicts new rows: fold models, or other predictors that are blended or thresholded."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import count_rows
from cvkernel.data.schema import Schema, conform
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.record.averaging import Average
from cvkernel.record.calibrator import Calibrator
from cvkernel.record.mixing import as_features, at_threshold, mix
from cvkernel.record.models import FoldModel


@dataclass(frozen=True, eq=False)
class Predictor:
    """The mean of its `members`.

    A blend has `weights`, and `knots` if it averages ranks: each member's `rank_curve`, or its
    sorted scores as format versions 1 and 2 saved them. A stack has a `top`, which predicts from
    the members' predictions. Any `calibrator` acts on the outcome. With a `threshold`, the positive
    class is then called from that score upwards.
    """

    members: tuple["FoldModel | Predictor", ...]
    outputs: tuple[Output, ...] = ()
    schema: Schema | None = None
    weights: Array | None = None
    knots: Array | None = None
    threshold: float | None = None
    calibrator: Calibrator | None = None
    top: "Predictor | None" = None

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
        if self.top is not None:
            combined = self.top.on_predictions(parts, target)
        elif self.weights is not None:
            combined = mix(list(parts), self.weights, self.knots, target)
        elif len(self.members) <= 1:
            combined = next(iter(parts))
        else:
            average = Average(target, rows.stop)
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
