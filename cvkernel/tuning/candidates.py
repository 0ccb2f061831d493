"""Turn a grid or a list of parameters into candidates."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from typing import Any

import numpy as np

MAX_CANDIDATES = 100_000


def read_candidates(candidates: Any) -> list[dict[str, Any]]:
    """Expand a grid, with its last name in sorted order changing fastest, or copy a list."""
    if isinstance(candidates, Mapping):
        names = sorted(candidates)
        require_few(math.prod(len(require_values(name, candidates[name])) for name in names))
        return [
            dict(zip(names, values, strict=True))
            for values in product(*(candidates[name] for name in names))
        ]
    listed = (
        list(islice(candidates, MAX_CANDIDATES + 1)) if isinstance(candidates, Iterable) else []
    )
    if not listed or not all(isinstance(params, Mapping) for params in listed):
        raise ValueError(
            "candidates must be a dict of lists or distributions, a list of parameter dicts, "
            'a function of an Optuna trial, or "auto".'
        )
    require_few(len(listed))
    for name in (name for params in listed for name in params if is_distribution(params[name])):
        raise ValueError(
            f"A list of candidates is tried as it is, but {name!r} is a distribution. To sample, "
            "pass one dict, or a function of an Optuna trial."
        )
    return [dict(params) for params in listed]


def is_distribution(value: Any) -> bool:
    """Tell whether `value` is a distribution of SciPy's or of Optuna's."""
    return any(hasattr(value, method) for method in ("ppf", "icdf", "to_internal_repr"))


def require_values(name: str, values: Any) -> Any:
    """Refuse anything but a list that has values."""
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise ValueError(
            f"The search needs a list of values or a distribution for {name!r}, not {values!r:.40}."
        )
    return values


def require_few(count: int) -> None:
    """Refuse more candidates than the limit."""
    if count > MAX_CANDIDATES:
        raise ValueError(
            f"There are {count:,} candidates or more, and the limit is {MAX_CANDIDATES:,}. "
            "Sample the grid."
        )
