"""Pack what predicts new rows, without the run's rows or anything that only training needed.

Everything passes through its stored form, so a view loses its base, and no learner, shortcut or job
comes along. The bytes hold what plain `pickle` can't, such as a notebook's functions.
"""

import copyreg
import inspect
import io
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.stored import Form
from cvkernel.data.predictions import Predictions
from cvkernel.data.records import field_values
from cvkernel.data.targets import Target
from cvkernel.folds.layouts import Blocks
from cvkernel.folds.plan import FoldPlan
from cvkernel.record.mixing import rank_curve
from cvkernel.record.origin import Origin, plain_values
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record, Training
from cvkernel.record.scored_rows import ScoredRows, without_rows
from cvkernel.storage import model_files, pickles, tags
from cvkernel.storage.predictors import describe_predictors, read_predictors

_KEPT: dict[str | None, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "result": dict,
    "cvkernel.SearchResult": lambda own: {
        "table": own["table"].iloc[:0, :0],
        "best_params": plain_values(own["best_params"]),
        "best": own["best"],
    },
    "cvkernel.TunedModel": lambda own: own | {"model": None, "candidates": None, "keywords": {}},
}
"""By tag, the attributes to keep of the objects that a nested run leaves inside a model."""


def pack(record: Record) -> bytes:
    """Return the record's predictor as bytes that `unpack` reads."""
    stream = io.BytesIO()
    pickler = _Pickler(stream, record.plan.n_rows)
    try:
        pickler.dump(replace(record, fold_models=()))
    except (pickle.PicklingError, TypeError) as error:
        raise TypeError(f"A fitted model can't be exported: {error}") from error
    for caution in dict.fromkeys(pickler.cautions):
        warnings.warn(caution, stacklevel=4)
    return stream.getvalue()


def unpack(packed: bytes) -> Record:
    """Return a record of no rows, with the predictor that was packed."""
    record: Record = pickles.Unpickler(io.BytesIO(packed)).load()
    return record


class _Pickler(pickles.Pickler):
    """Leaves the rows out. `cautions` say where it couldn't, or where that changes predictions."""

    def __init__(self, stream: io.BytesIO, n_rows: int):
        super().__init__(stream)
        self._n_rows = n_rows
        self.cautions: list[str] = []

    def persistent_id(self, value: Any) -> None:
        """Name our classes as any pickle does, since an export is tied to its release."""

    def describe(self, form: Form, value: Any) -> dict[str, Any]:
        return (form.for_serving or form.describe)(value)

    def reducer_override(self, value: Any) -> Any:
        kind: type = type(value)
        if kind is Record:
            predictor = value.predictor and self._with_curves(value.predictor, value.plan.n_repeats)
            return _record, _parts(replace(value, predictor=predictor))
        if kind is FoldPlan:  # a part's inner folds, with the run's groups or times
            return int, (len(value),)
        if kind is TrainingFold:
            raise TypeError(
                "it refers to its TrainingFold, which holds the training rows. Copy what it needs "
                "out of the fold first, as in classes = fold.classes."
            )
        if tags.is_ours(kind.__module__) and (keep := _KEPT.get(tags.tag_of(kind))):
            return copyreg.__newobj__, (kind,), keep(vars(value))  # type: ignore[attr-defined]
        reduced = super().reducer_override(value)
        if kind is FunctionType and reduced is not NotImplemented and self._n_rows:
            self._look_for_rows(value, reduced[2][1]["__globals__"])
        return reduced

    def _look_for_rows(self, function: FunctionType, used_globals: dict[str, Any]) -> None:
        with suppress(Exception):  # a cell may be empty, and any `shape` may raise
            variables = {**used_globals, **inspect.getclosurevars(function).nonlocals}
            for name, held in variables.items():
                shape = (len(held),) if isinstance(held, list) else getattr(held, "shape", None)
                if isinstance(shape, tuple) and shape[:1] == (self._n_rows,):
                    self.cautions.append(
                        f"The export holds {name}, which has an entry per training row, since your "
                        f"function {function.__qualname__} refers to it. Have the function refer "
                        "only to what it needs."
                    )

    def _with_curves(self, predictor: Predictor, copies: int) -> Predictor:
        """Put rank curves in place of the sorted scores that format versions 1 and 2 saved."""
        knots = predictor.knots
        if knots is not None and knots.ndim == 2:
            knots = np.array([rank_curve(scores, copies) for scores in knots])
            self.cautions.append(
                "cvkernel 0.1 saved this rank blend with each training row's scores. The export "
                "has a curve in their place, as a new blend does, so its ranks differ slightly."
            )
        members = tuple(
            self._with_curves(member, copies) if isinstance(member, Predictor) else member
            for member in predictor.members
        )
        return replace(predictor, members=members, knots=knots)


def _parts(record: Record) -> tuple[Any, ...]:
    """Take what `_record` needs. A record inside a model keeps its fold models too."""
    predictors, models = describe_predictors(replace(record, fold_predictors=None))
    stored, origin = tags.adapters(), record.training.origin
    known: Origin = {key: origin[key] for key in ("versions", "calibration") if key in origin}
    return (
        field_values(without_rows(record.scored_rows.target)),
        record.stored.rows(slice(0)).arrays,
        predictors,
        [(stored.as_pair(m.learner, m.fitted), m.seen, m.columns) for m in models],
        {
            "training": Training(record.training.model, origin=known),
            "threshold": record.threshold,
            "weights": record.weights,
        },
    )


def _record(
    target: dict[str, Any],
    outputs: dict[str, Any],
    predictors: dict[str, Any],
    models: list[model_files.Stored],
    others: dict[str, Any],
) -> Record:
    no_rows = ScoredRows(FoldPlan(Blocks(np.zeros(2, np.int64))), Target(**target))
    fields = read_predictors(predictors, model_files.restore(models))
    return Record(no_rows, Predictions(**outputs), (), **fields, **others)
