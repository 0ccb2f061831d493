"""Read a dataclass without copying its arrays or taking its caches."""

from dataclasses import fields
from typing import Any


def field_values(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name."""
    return {field.name: getattr(record, field.name) for field in fields(record)}
