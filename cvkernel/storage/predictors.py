"""Describe how a result's models combine for new rows, with each model as its number.

One that averages seeds is a list of their numbers.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cvkernel.data.records import field_values
from cvkernel.data.schema import Schema
from cvkernel.record.calibrator import Calibrator
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record


def describe_predictors(record: Record) -> tuple[dict[str, Any], list[FoldModel]]:
    """Describe the fields of a record that hold models, and list those models by number."""
    numbers: dict[FoldModel, int] = {}
    by_fold = None if record.predictor is None else record.fold_predictors
    description = {
        "fold_models": [_number(model, numbers) for model in record.fold_models],
        "predictor": record.predictor and _describe(record.predictor, numbers),
        "fold_predictors": by_fold and [_describe(each, numbers) for each in by_fold],
    }
    return description, list(numbers)


def read_predictors(description: dict[str, Any], models: Sequence[FoldModel]) -> dict[str, Any]:
    """Undo `describe_predictors`, and return the record's fields."""
    by_fold = description.get("fold_predictors")
    return {
        "fold_models": tuple(_model(number, models) for number in description["fold_models"]),
        "predictor": description["predictor"] and _read(description["predictor"], models),
        "fold_predictors": by_fold and tuple(_read(each, models) for each in by_fold),
    }


def _number(model: FoldModel, numbers: dict[FoldModel, int]) -> int | list[int]:
    found = [numbers.setdefault(each, len(numbers)) for each in model.seeds]
    return found if len(found) > 1 else found[0]


def _model(number: int | list[int], models: Sequence[FoldModel]) -> FoldModel:
    if isinstance(number, int):
        return models[number]
    return FoldModel.of_seeds([models[each] for each in number])


def _describe(predictor: Predictor, numbers: dict[FoldModel, int]) -> dict[str, Any]:
    """Describe a predictor. Any model that `numbers` lacks is added to it."""
    members = [
        _describe(member, numbers) if isinstance(member, Predictor) else _number(member, numbers)
        for member in predictor.members
    ]
    schema = predictor.schema and _flatten(predictor.schema)
    calibrator = predictor.calibrator and field_values(predictor.calibrator)
    parts = {"members": members, "schema": schema, "calibrator": calibrator}
    described = field_values(predictor) | parts
    del described["top"], described["recipe"]  # which an earlier release refuses
    return described | ({"top": _describe(predictor.top, numbers)} if predictor.top else {})


def _read(description: dict[str, Any], models: Sequence[FoldModel]) -> Predictor:
    """Undo `_describe`."""
    members = tuple(
        _read(m, models) if isinstance(m, dict) else _model(m, models)
        for m in description["members"]
    )
    schema = description["schema"] and _rebuild(description["schema"])
    stored = description.get("calibrator")
    calibrator = Calibrator(**stored) if stored else None
    top = _read(description["top"], models) if "top" in description else None
    predictor = Predictor(**description)
    return replace(predictor, members=members, schema=schema, calibrator=calibrator, top=top)


def _flatten(schema: Schema) -> dict[str, Any]:
    parts = schema.parts
    return field_values(schema) | {
        "parts": None if parts is None else {k: _flatten(p) for k, p in parts.items()}
    }


def _rebuild(flat: dict[str, Any]) -> Schema:
    return replace(
        Schema(**flat), parts=flat["parts"] and {k: _rebuild(p) for k, p in flat["parts"].items()}
    )
