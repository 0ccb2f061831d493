"""Find the candidates of a search that are alike, and so may share work."""

from collections.abc import Sequence
from typing import Any

from cvkernel.engine.checkpoint.code_hashing import hash_code


def families(keys: Sequence[Any], least: int = 2) -> list[tuple[int, ...]]:
    """Group the positions whose keys are equal and not None."""
    found: dict[Any, list[int]] = {}
    for position, key in enumerate(keys):
        if key is not None:
            found.setdefault(hash_code(key) if len(keys) > 1 else 0, []).append(position)
    return [tuple(members) for members in found.values() if len(members) >= least]
