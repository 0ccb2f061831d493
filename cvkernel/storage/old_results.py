"""Rebuild a whole `CVResult` that a user's adapter kept in a pickle of format version 1 or 2."""

from collections.abc import Callable
from functools import cache
from typing import Any

from cvkernel.data.predictions import Predictions
from cvkernel.data.schema import Schema
from cvkernel.data.targets import Target
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record, Training
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.storage import tags

PARTS = (
    "cvkernel.data.predictions:Predictions",
    "cvkernel.data.schema:Schema",
    "cvkernel.data.targets:Target",
    "cvkernel.metrics.scorer:Scored",
    "cvkernel.results.models:FoldModel",
    "cvkernel.results.predictor:Predictor",
    "cvkernel.results.record:Sheet",
    "cvkernel.results.record:Training",
)
"""The classes inside a result, which are read as mere holders of their attributes."""
_AS_THEY_WERE = ("scorers", "fold_scores", "pooled_scores", "test_index", "no_models", "threshold")


def record_of(old: dict[str, Any], pair: Callable[[Any, Any], tuple[Any, Any]]) -> Record:
    """Make a record of an old result's attributes. `pair` translates an adapter and its fit."""
    stored, sheet = tags.adapters(), old["sheet"]

    @cache
    def member(held: Any) -> Any:
        if hasattr(held, "members"):
            parts = {"members": tuple(map(member, held.members)), "schema": _schema(held.schema)}
            return Predictor(**vars(held) | parts)
        both = pair(held.adapter, held.fitted)
        return FoldModel(stored.learner_for(*both), stored.fit_for(*both), held.seen, held.columns)

    target = sheet.target
    return Record(
        ScoredRows(
            sheet.plan,
            Target(target.task, target.truth, target.classes, target.names),
            sheet.weights,
            sheet.index,
        ),
        _predictions(old["stored"]),
        training=Training(**vars(old["training"]), origin={}),
        test=old["test"] and _predictions(old["test"]),
        fold_models=tuple(map(member, old["fold_models"])),
        predictor=old["predictor"] and member(old["predictor"]),
        weights=old["weights"],
        **{name: old[name] for name in _AS_THEY_WERE},
    )


def _predictions(held: Any) -> Predictions:
    return Predictions(values=held.values, proba=held.proba, decision=held.decision)


def _schema(held: Any) -> Any:
    if held is None:
        return None
    parts = held.parts and {key: _schema(part) for key, part in held.parts.items()}
    return Schema(**vars(held) | {"parts": parts})
