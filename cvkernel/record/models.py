"""A fitted model with its learner, predicting in the columns of the whole target."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cvkernel.contract.learner import Learner
from cvkernel.contract.seed_average import SeedAverage
from cvkernel.data.custom import require_averageable
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import Rows, as_indices, count_rows, take_columns, take_rows
from cvkernel.data.targets import Target
from cvkernel.data.text.categories import any_categories
from cvkernel.kernels.jit import Array
from cvkernel.record.alignment import align
from cvkernel.record.averaging import Average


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

    @cached_property
    def _seeds(self) -> list["FoldModel"]:
        members = self.learner.members if isinstance(self.learner, SeedAverage) else ()
        return [replace(self, learner=m, fitted=self.fitted[i]) for i, m in enumerate(members)]

    @property
    def seeds(self) -> list["FoldModel"]:
        """The model of each seed that this one averages, or else just itself."""
        return self._seeds or [self]

    @staticmethod
    def of_seeds(models: Sequence["FoldModel"]) -> "FoldModel":
        """Undo `seeds`."""
        learner = SeedAverage([model.learner for model in models])
        return replace(models[0], learner=learner, fitted=tuple(m.fitted for m in models))

    def inputs(self, X: Any, rows: Rows) -> Any:
        """Return the rows of `X` as this model takes them."""
        return take_columns(take_rows(X, rows), self.columns)

    @any_categories()
    def predict(
        self, X: Any, rows: Rows, target: Target, outputs: Collection[Output]
    ) -> Predictions:
        """Predict some rows of `X`."""
        if len(self.seeds) > 1:
            average = Average(target, len(as_indices(rows)))
            for model in self.seeds:
                said = model.predict(X, rows, target, outputs)
                if target.task == "custom":
                    require_averageable(said.arrays["values"], "Leave out n_seeds.")
                average.add(said)
            return average.mean()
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
