"""`ExportedModel`: a result's predictor by itself, for serving."""

from typing import Any

from cvkernel.data import containers
from cvkernel.data.predictions import Output
from cvkernel.kernels.jit import Array
from cvkernel.record.run import Record
from cvkernel.results.frames import present
from cvkernel.storage.serving import pack, unpack


class ExportedModel:
    """What `CVResult.export` returns. It predicts as the result does, and `pickle` takes it.

    It has its own copy of the models, with any blend, calibration and threshold. It has none of the
    run's targets, predictions, index, weights or folds.

    Examples
    --------
    >>> import pickle
    >>> from sklearn.naive_bayes import GaussianNB
    >>> result = cvk.evaluate(GaussianNB(), [[0], [1], [8], [9]] * 5, ["a", "a", "b", "b"] * 5)
    >>> served = pickle.loads(pickle.dumps(result.export()))
    >>> served.predict([[0.5], [8.5]]).tolist()
    ['a', 'b']
    """

    def __init__(self, record: Record):
        if record.predictor is None:
            raise ValueError(f"This result has no models to export: {record.no_models}.")
        self._record = unpack(pack(record))

    @property
    def task(self) -> str:
        """As the result's."""
        return self._record.task

    @property
    def classes(self) -> Array | None:
        """The sorted classes, or a multilabel target's columns. None for other tasks."""
        classes = self._record.classes
        return None if classes is None else classes.copy()

    @property
    def threshold(self) -> float | None:
        """The score from which the positive class is called, or None."""
        return self._record.threshold

    @property
    def calibration(self) -> str | None:
        """The method that calibrates the probabilities, or None."""
        calibrator = self._record.calibrator
        return None if calibrator is None else calibrator.method

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python and of the libraries that trained the models."""
        return dict(self._record.training.origin.get("versions", {}))

    def predict(self, X: Any) -> Any:
        """Predict labels or values. A pandas table gives pandas, with the same index."""
        return self._predict(X, "values")

    def predict_proba(self, X: Any) -> Any:
        """Predict probabilities, with a column for each of `classes`."""
        if self._record.stored.proba is None:
            raise ValueError("This model gives no probabilities. Use predict.")
        return self._predict(X, "proba")

    def _predict(self, X: Any, output: Output) -> Any:
        predictor, target = self._record.predictor, self._record.scored_rows.target
        assert predictor is not None
        return present(predictor.predict(X, target), output, target, containers.row_index(X), None)

    def __getstate__(self) -> bytes:
        return pack(self._record)

    def __setstate__(self, packed: bytes) -> None:
        self._record = unpack(packed)

    def __repr__(self) -> str:
        calibration = f", {self.calibration} calibration" if self.calibration else ""
        cut = "" if self.threshold is None else f", threshold {self.threshold:.4g}"
        return f"<ExportedModel: {self._record.training.model}{calibration}{cut}>"
