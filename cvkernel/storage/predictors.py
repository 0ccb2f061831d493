"""Describe how a result's models combine for new rows, with each model as its number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cvkernel.data.records import field_values
from cvkernel.data.schema import Schema
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor


def describe_predictor(predictor: Predictor, numbers: dict[FoldModel, int]) -> dict[str, Any]:
    """Describe a predictor. Any model that `numbers` lacks is added to it."""
    members = [
        describe_predictor(member, numbers)
        if isinstance(member, Predictor)
        else numbers.setdefault(member, len(numbers))
        for member in predictor.members
    ]
    schema = predictor.schema and _flatten(predictor.schema)
    return field_values(predictor) | {"members": members, "schema": schema}


def read_predictor(description: dict[str, Any], models: Sequence[FoldModel]) -> Predictor:
    """Undo `describe_predictor`."""
    members = tuple(
        models[m] if isinstance(m, int) else read_predictor(m, models)
        for m in description["members"]
    )
    schema = description["schema"] and _rebuild(description["schema"])
    return replace(Predictor(**description), members=members, schema=schema)


def _flatten(schema: Schema) -> dict[str, Any]:
    parts = schema.parts
    return field_values(schema) | {
        "parts": None if parts is None else {k: _flatten(p) for k, p in parts.items()}
    }


def _rebuild(flat: dict[str, Any]) -> Schema:
    return replace(
        Schema(**flat), parts=flat["parts"] and {k: _rebuild(p) for k, p in flat["parts"].items()}
    )
