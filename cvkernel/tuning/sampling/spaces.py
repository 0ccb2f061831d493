"""Read distributions, or the user's function, as a space that Optuna can draw from."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cvkernel.extras import import_extra
from cvkernel.tuning.candidates import is_distribution, require_values

Space = Callable[[Any], Mapping[str, Any]]
"""A function of an Optuna trial that returns parameters."""

_TAIL = 1e-6
"""The share left out at each end of a distribution, where its quantiles may be infinite."""


def is_sampled(candidates: Any) -> bool:
    """Tell a space from a grid or a list of candidates."""
    if isinstance(candidates, Mapping):
        return any(map(is_distribution, candidates.values()))
    return isinstance(candidates, str) or callable(candidates)


def read_space(ranges: Mapping[str, Any]) -> Space:
    """Make a space of a distribution or a list of values for each hyperparameter."""
    draws = {name: _read_range(name, ranges[name]) for name in sorted(ranges)}
    return lambda trial: {name: draw(trial) for name, draw in draws.items()}


def _read_range(name: str, values: Any) -> Callable[[Any], Any]:
    if not is_distribution(values):
        return partial(_choice, name, require_values(name, values))
    if not hasattr(values, "to_internal_repr"):
        return _read_scipy(name, values)
    kinds = import_extra("optuna.distributions", "optuna")
    if isinstance(values, kinds.CategoricalDistribution):
        return partial(_choice, name, values.choices)
    draw = _whole if isinstance(values, kinds.IntDistribution) else _real
    return partial(draw, name, values.low, values.high, log=values.log, step=values.step)


def _read_scipy(name: str, values: Any) -> Callable[[Any], Any]:
    if callable(values):
        raise ValueError(f"The distribution for {name!r} needs its arguments, as in uniform(0, 1).")
    quantile = getattr(values, "ppf", None) or values.icdf
    with np.errstate(all="ignore"):
        (low, high), median = values.support(), quantile(0.5)
    if np.ndim(median) or math.isnan(median):
        raise ValueError(
            f"The distribution for {name!r} has an empty range, or arguments that aren't valid."
        )
    family = getattr(values, "dist", values)
    kind = getattr(family, "name", None)
    if kind == "randint":
        return partial(_whole, name, int(low), int(high))
    if kind == "uniform":
        return partial(_real, name, float(low), float(high))
    is_logarithmic = kind in ("loguniform", "reciprocal") and low > 0
    if is_logarithmic and math.isclose(median, math.sqrt(low * high)):  # unless it was shifted
        return partial(_real, name, float(low), float(high), log=True)
    is_discrete = hasattr(family, "pmf") and not hasattr(family, "pdf")
    return partial(_by_quantile, name, quantile, is_discrete)


def _real(name: str, low: float, high: float, trial: Any, **scale: Any) -> Any:
    return trial.suggest_float(name, low, high, **scale)


def _whole(name: str, low: int, high: int, trial: Any, **scale: Any) -> Any:
    return trial.suggest_int(name, low, high, **scale)


def _by_quantile(name: str, quantile: Callable[[float], Any], is_discrete: bool, trial: Any) -> Any:
    value = float(quantile(trial.suggest_float(f"{name} (quantile)", _TAIL, 1 - _TAIL)))
    return int(value) if is_discrete and value.is_integer() else value


def _choice(name: str, values: Sequence[Any], trial: Any) -> Any:
    """Optuna stores only plain values, and takes 1 for 1.0. Others are drawn by position."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    is_storable = all(value is None or isinstance(value, str | numbers.Real) for value in plain)
    if is_storable and len(set(plain)) == len(plain):
        return trial.suggest_categorical(name, plain)
    return values[trial.suggest_categorical(f"{name} (position)", range(len(values)))]
