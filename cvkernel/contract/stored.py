"""How a class of ours is stored: as a tag and plain state, which outlive any refactoring."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cvkernel.data.records import field_values


def _construct(kind: Any, /, **state: Any) -> Any:
    return kind(**state)


@dataclass(frozen=True)
class Form:
    """Where a class is today, how to `describe` an instance, and how to `build` it from that.

    `build` gets the class, and the description as keywords. It must go on taking whatever a release
    has stored. By default those are a dataclass's fields, so a new field needs a default.
    `for_serving` describes an instance for an export, if predicting needs less than is stored.
    """

    path: str
    describe: Callable[[Any], dict[str, Any]] = field_values
    build: Callable[..., Any] = _construct
    for_serving: Callable[[Any], dict[str, Any]] | None = None

    @property
    def kind(self) -> Any:
        """The class. Its framework is imported only now."""
        return pkgutil.resolve_name(self.path)
