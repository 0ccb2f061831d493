"""A model's predictions for some rows, in the columns of the whole target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cvkernel.data.labels import code_dtype
from cvkernel.kernels.jit import Array

Output = Literal["values", "proba", "decision"]
METHOD_OUTPUTS: dict[str, Output] = {
    "predict": "values",
    "predict_proba": "proba",
    "decision_function": "decision",
}
"""The output that each of an estimator's methods gives."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """What was predicted for each row.

    `values` is encoded like `Target.truth`. `proba` has a column per class or label. So has
    `decision`, except that it is 1-D for two classes. A class that the model never saw has
    probability 0 and decision value -inf.
    """

    values: Array | None = None
    proba: Array | None = None
    decision: Array | None = None

    @property
    def arrays(self) -> dict[Output, Array]:
        """The outputs that are present."""
        named: dict[Output, Array | None] = {
            "values": self.values,
            "proba": self.proba,
            "decision": self.decision,
        }
        return {output: array for output, array in named.items() if array is not None}

    def map(self, change: Callable[[Array], Array]) -> "Predictions":
        """Apply `change` to each output."""
        return Predictions(**{output: change(array) for output, array in self.arrays.items()})

    def rows(self, rows: Array | slice) -> "Predictions":
        """Return some of the rows."""
        return self.map(lambda array: array[rows])


def concatenate(parts: Sequence[Predictions]) -> Predictions:
    """Join the rows of several predictions that have the same outputs."""
    if len(parts) == 1:
        return parts[0]
    arrays = [part.arrays for part in parts]
    if len(shapes := {array.shape[1:] for p in parts if (array := p.values) is not None}) > 1:
        raise ValueError(
            f"A row's prediction must have the same shape in every fold, but has {sorted(shapes)}."
        )
    return Predictions(**{key: np.concatenate([part[key] for part in arrays]) for key in arrays[0]})


def likeliest(scores: Array, multilabel: bool, *, cut: float) -> Array:
    """Return the best class of each row or, where scores are independent, those above `cut`."""
    if multilabel or scores.ndim == 1:
        return np.asarray(scores > cut).view(np.uint8)
    if scores.shape[1] == 2:
        return np.asarray(scores[:, 1] > scores[:, 0]).view(np.uint8)
    return np.asarray(scores.argmax(axis=1), code_dtype(scores.shape[1]))
