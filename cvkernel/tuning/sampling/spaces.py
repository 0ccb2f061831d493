"""Read distributions, or the user's function, as a space that Optuna can draw from."""

import math
import numbers
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cvkernel.extras import import_extra
from cvkernel.record.parameters import plain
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
        return _read_choices(name, require_values(name, values))
    if not hasattr(values, "to_internal_repr"):
        return _read_scipy(name, values)
    kinds = import_extra("optuna.distributions", "optuna")
    if isinstance(values, kinds.CategoricalDistribution):
        return _read_choices(name, values.choices)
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
    record = _whole if is_discrete and not hasattr(family, "xk") else _real
    return partial(_by_quantile, name, quantile, record, is_discrete)


def _real(name: str, low: float, high: float, trial: Any, **scale: Any) -> Any:
    return trial.suggest_float(name, low, high, **scale)


def _whole(name: str, low: int, high: int, trial: Any, **scale: Any) -> Any:
    return trial.suggest_int(name, low, high, **scale)


def _by_quantile(
    name: str,
    quantile: Callable[[float], Any],
    record: Callable[..., Any],
    is_discrete: bool,
    trial: Any,
) -> Any:
    """Optuna lacks the distribution, so it draws a quantile, and is then shown the value."""
    if (value := _fixed(trial).get(name)) is None:
        value = quantile(trial.suggest_float(f"{name} (quantile)", _TAIL, 1 - _TAIL))
    value = int(value) if is_discrete and float(value).is_integer() else float(value)
    record(name, value, value, trial)
    return value


def _read_choices(name: str, values: Sequence[Any]) -> Callable[[Any], Any]:
    """Optuna stores only plain values, and takes 1 for 1.0. Others get a text for a label."""
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    labels = [
        value if value is None or isinstance(value, str | numbers.Real) else str(plain(value))
        for value in values
    ]
    counts = Counter(labels)
    labels = [own if counts[own] == 1 else f"{own} #{place}" for place, own in enumerate(labels)]
    return partial(_choice, name, dict(zip(labels, values, strict=True)))


def _choice(name: str, by_label: Mapping[Any, Any], trial: Any) -> Any:
    if name in (fixed := _fixed(trial)):
        wanted, choices = fixed[name], by_label.items()
        # A storage keeps a queued trial as JSON, in which a tuple is a list and a key is text.
        form = plain if isinstance(wanted, list | dict) else repr
        same = [label for label, value in choices if value is wanted]
        same += [label for label, value in choices if form(value) == form(wanted)]
        if same:
            trial._fixed_params = trial._fixed_params | {name: same[0]}
    return by_label[trial.suggest_categorical(name, [*by_label])]


def _fixed(trial: Any) -> dict[str, Any]:
    """Return what was queued for a trial, or is fixed by its sampler. Neither is public."""
    sampler = getattr(getattr(trial, "study", None), "sampler", None)
    return {**getattr(sampler, "_fixed_params", {}), **getattr(trial, "_fixed_params", {})}
