"""A fitted model with its adapter, predicting in the columns of the whole target."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from cvkernel.data import containers
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import Rows, as_indices, count_rows, take_rows
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array
from cvkernel.record.alignment import align


def outputs_of(adapter: Any) -> Collection[Output]:
    """Return what the adapter can predict for classes."""
    outputs: Collection[Output] = getattr(adapter, "outputs", ("values", "proba"))
    return outputs


@dataclass(frozen=True, eq=False)
class FoldModel:
    """What one fit gave.

    `seen` lists the classes of its training rows, as positions among all classes. `columns` lists
    those rows if `X` is a precomputed kernel.
    """

    adapter: Any
    fitted: Any
    seen: Array | None = None
    columns: Array | None = None

    @property
    def native(self) -> Any:
        """The framework's own model."""
        unwrap = getattr(self.adapter, "native", None)
        return self.fitted if unwrap is None else unwrap(self.fitted)

    def inputs(self, X: Any, rows: Rows) -> Any:
        """Return the rows of `X` as this model takes them."""
        return take_columns(take_rows(X, rows), self.columns)

    def predict(
        self, X: Any, rows: Rows, target: Target, outputs: Collection[Output]
    ) -> Predictions:
        """Predict some rows of `X`."""
        part = self.inputs(X, rows)
        try:
            raw = self.respond(part, target, outputs)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            # The model writes to its input, so it gets a copy in place of the view.
            raw = self.respond(self.inputs(X, as_indices(rows)), target, outputs)
        return align(raw, count_rows(part), target, self.seen)

    def respond(self, X: Any, target: Target, outputs: Collection[Output]) -> Mapping[Output, Any]:
        """Return what the adapter says about `X`, unchecked."""
        if target.task != "regression" and hasattr(self.adapter, "respond"):
            raw: Mapping[Output, Any] = self.adapter.respond(self.fitted, X, outputs)
            return raw
        output: Output = "values" if target.task == "regression" else "proba"
        return {output: self.adapter.predict(self.fitted, X)}


def take_columns(X: Any, columns: Array | None) -> Any:
    """Cut a precomputed kernel down to the columns of the training rows."""
    if columns is None:
        return X
    return X.iloc[:, columns] if containers.is_pandas(X) else X[:, columns]
