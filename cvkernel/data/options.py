"""Check the scalar arguments that many functions share."""

import inspect
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

Seed = int | np.random.RandomState | None


def require_count(value: Any, name: str, minimum: int) -> int:
    """Return `value` as an int, refusing any other type and anything below `minimum`."""
    is_whole = type(value) is int or (
        isinstance(value, numbers.Integral) and not isinstance(value, bool)
    )
    if not is_whole or value < minimum:
        found = f"a {type(value).__name__}" if hasattr(value, "__len__") else repr(value)
        raise ValueError(f"{name} must be an integer of at least {minimum}, but is {found}.")
    return int(value)


def require_share(value: Any, name: str, *, ends: bool = False) -> float:
    """Return `value` as a float between 0 and 1. `ends` allows 0 and 1 themselves."""
    if isinstance(value, numbers.Real) and (0 < float(value) < 1 or (ends and value in (0, 1))):
        return float(value)
    raise ValueError(f"{name} must be between 0 and 1, but is {value!r:.40}.")


def require_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not any(value is choice or (np.isscalar(value) and value == choice) for choice in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, but is {value!r:.40}.")


def takes_keyword(function: Callable[..., Any], name: str) -> bool:
    """Tell whether `function` can be called with the keyword `name`."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


class _Unseeded(np.random.bit_generator.ISeedSequence):
    """`RandomState(seed)` first hashes fresh entropy, which takes longer than a small split."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [0] * n_words


def as_rng(seed: Any, name: str = "seed") -> np.random.RandomState:
    """Return the generator for an int, the `RandomState` itself, or NumPy's global one for None."""
    if isinstance(seed, np.random.RandomState):
        return seed
    if seed is None or seed is np.random:
        return np.random.mtrand._rand
    if isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**32:
        rng = np.random.RandomState(np.random.MT19937(_Unseeded()))  # type: ignore[arg-type]
        rng.seed(int(seed))
        return rng
    raise ValueError(
        f"{name} must be an integer from 0 to 2**32 - 1, a RandomState or None, "
        f"but is {seed!r:.40}."
    )
