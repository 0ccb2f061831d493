"""A fitted model with its learner, predicting in the columns of the whole target."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from cvkernel.contract.learner import Learner
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import Rows, as_indices, count_rows, take_columns, take_rows
from cvkernel.data.targets import Target
from cvkernel.data.text.categories import any_categories
from cvkernel.kernels.jit import Array
from cvkernel.record.alignment import align


@dataclass(frozen=True, eq=False)
class FoldModel:
    """What one fit gave.

    `seen` lists the classes of its training rows, as positions among all classes. `columns` lists
    those rows if `X` is a precomputed kernel.
    """

    learner: Learner
    fitted: Any
    seen: Array | None = None
    columns: Array | None = None

    @property
    def native(self) -> Any:
        """The framework's own model."""
        return self.learner.native(self.fitted)

    def inputs(self, X: Any, rows: Rows) -> Any:
        """Return the rows of `X` as this model takes them."""
        return take_columns(take_rows(X, rows), self.columns)

    @any_categories()
    def predict(
        self, X: Any, rows: Rows, target: Target, outputs: Collection[Output]
    ) -> Predictions:
        """Predict some rows of `X`."""
        part = self.inputs(X, rows)
        try:
            raw = self.learner.answer(self.fitted, part, target.task, outputs)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            # The model writes to its input, so it gets a copy in place of the view.
            raw = self.learner.answer(
                self.fitted, self.inputs(X, as_indices(rows)), target.task, outputs
            )
        return align(raw, count_rows(part), target, self.seen)
