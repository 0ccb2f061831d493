"""Average several models' predictions, one model at a time."""

import numpy as np

from cvkernel.data.custom import require_averageable
from cvkernel.data.predictions import Output, Predictions, likeliest
from cvkernel.data.targets import Target
from cvkernel.kernels.jit import Array


class Average:
    """A running weighted mean over `n_rows` rows, whose memory doesn't grow with the models.

    Classifiers average probabilities, else decision values, else vote. They also vote on rows
    where a model's own label is not its top score, as with a tuned threshold.
    """

    def __init__(self, target: Target, n_rows: int):
        self._target = target
        self._mass = np.zeros(n_rows)
        self._sums: dict[Output, Array] = {}
        self._unseen: Array | None = None
        self._contested = np.zeros(n_rows, bool)

    def add(self, part: Predictions, rows: Array | slice = slice(None), weight: float = 1) -> None:
        """Add one model's predictions for `rows`, which must be distinct."""
        self._mass[rows] += weight
        arrays = part.arrays
        if self._target.task == "custom":
            for array in arrays.values():
                require_averageable(
                    array, 'Pass final="refit" or "last", to predict with one model.'
                )
        if self._target.has_classes:
            values, own = arrays["values"], self._top(part)
            differs = np.ones(len(values), bool) if own is None else own != values
            self._contested[rows] |= differs.reshape(len(values), -1).any(axis=1)
            if self._target.classes is not None:
                arrays["values"] = values[:, None] == np.arange(len(self._target.classes))
        for output, array in arrays.items():
            if output not in self._sums:
                self._sums[output] = np.zeros((len(self._mass), *array.shape[1:]))
            is_by_class = output == "decision" and array.ndim == 2 and self._target.has_classes
            if is_by_class and (unseen := np.isinf(array)).any():
                # A model that never saw a class has no say on it.
                if self._unseen is None:
                    self._unseen = np.zeros(self._sums[output].shape)
                self._unseen[rows] += weight * unseen
                array = np.where(unseen, 0, array)
            self._sums[output][rows] += array if weight == 1 else weight * array

    def mean(self) -> Predictions:
        """Return the mean. Rows that got nothing hold NaN, or any class."""
        means: dict[Output, Array] = {}
        with np.errstate(invalid="ignore"):
            for output, total in self._sums.items():
                mass = self._mass.reshape(-1, *[1] * (total.ndim - 1))
                if output == "decision" and self._unseen is not None:
                    say = mass - self._unseen
                    means[output] = np.where((say <= 0) & (mass > 0), -np.inf, total / say)
                else:
                    means[output] = total / mass
        if not self._target.has_classes:
            return Predictions(**means)
        votes = means.pop("values")
        multilabel = self._target.classes is None
        top = self._top(Predictions(**means))
        if top is not None:  # the scores break a tied vote
            votes += 1e-9 * (
                2.0 * top - 1 if multilabel else top[:, None] == np.arange(votes.shape[1])
            )
        values = likeliest(votes, multilabel, cut=0.5)
        if top is not None:
            values[~self._contested] = top[~self._contested]
        return Predictions(values, **{str(output): array for output, array in means.items()})

    def _top(self, part: Predictions) -> Array | None:
        multilabel = self._target.classes is None
        if part.proba is not None:
            return likeliest(part.proba, multilabel, cut=0.5)
        return None if part.decision is None else likeliest(part.decision, multilabel, cut=0.0)
