"""Read and fill in the settings of an estimator and of all the estimators inside it."""

import copy
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from cvkernel.contract.learner import Learner
from cvkernel.contract.seeds import derive_seed

SPACES = ("param_grid", "param_distributions", "search_spaces", "candidates")
"""The settings in which a search lists alternatives."""
IMMUTABLE = frozenset({type(None), bool, int, float, str, np.float64, np.int64})

_OTHER_PARAMS = {"lightgbm.sklearn": "_other_params", "xgboost.sklearn": "kwargs"}
_SEEDS = ("random_state", "random_seed", "seed")
_THREADED = ("sklearn.ensemble._forest", "sklearn.neighbors")


def is_estimator(value: Any) -> bool:
    """Tell whether `value` is an object with parameters, and not its class."""
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_scikit(estimator: Any) -> bool:
    """Tell whether the class is scikit-learn's own, and not a subclass."""
    return type(estimator).__module__.startswith("sklearn.")


def is_library_class(estimator: Any) -> bool:
    """Tell whether the class is scikit-learn's or imbalanced-learn's own."""
    return type(estimator).__module__.startswith(("sklearn.", "imblearn."))


def comes_from(model: Any, *packages: str) -> bool:
    """Tell whether the model's class, or one of its bases, is from one of these packages."""
    return any(base.__module__.partition(".")[0] in packages for base in type(model).__mro__)


def is_booster(model: Any) -> bool:
    """Tell whether the model is from CatBoost, LightGBM or XGBoost, or is a subclass of theirs."""
    return not is_scikit(model) and comes_from(model, "catboost", "lightgbm", "xgboost")


def settings_of(estimator: Any) -> dict[str, Any]:
    """Return an estimator's own parameters. An unfitted one of scikit-learn's stores just those."""
    # So do LightGBM's and XGBoost's own classes, whose get_params reads three signatures each time.
    others = _OTHER_PARAMS.get(type(estimator).__module__)
    if not (others or is_scikit(estimator)):
        return dict(estimator.get_params(deep=False))
    own = {name: value for name, value in vars(estimator).items() if name[0] != "_" != name[-1]}
    if others:
        own.pop(others, None)
        own |= getattr(estimator, others, {})
    return own


def items_of(value: Any) -> list[tuple[Any, Any]]:
    """List what a container holds by key or position, leaving out numbers and text."""
    if isinstance(value, dict):
        items: Any = value.items()
    elif isinstance(value, list | tuple):
        items = enumerate(value)
    else:
        is_objects = isinstance(value, np.ndarray) and value.dtype.hasobject
        items = enumerate(value.flat) if is_objects else ()
    return [(key, item) for key, item in items if type(item) not in IMMUTABLE]


def walk(model: Any, enters: Callable[[Any], bool] = lambda part: True) -> list[Any]:
    """List the model and, outermost first, the estimators inside each that it `enters`.

    Those in a search's grid count too. A frozen estimator is listed, but never entered.
    """
    if not is_estimator(model):
        return [inner for _, item in items_of(model) for inner in walk(item, enters)]
    is_open = not isinstance(model, FrozenEstimator) and enters(model)
    return [model, *walk(settings_of(model), enters)] if is_open else [model]


def components(model: Any) -> list[Any]:
    """List the estimators that a fit of the model fits, outermost first."""
    return [part for part in walk(model) if not isinstance(part, FrozenEstimator)]


def searched(estimator: Any) -> Iterator[tuple[str, Any]]:
    """Yield each parameter's name in a search's grids, with its values or its distribution."""
    settings = settings_of(estimator)
    for space in (settings[name] for name in SPACES if name in settings):
        for grid in space if isinstance(space, list | tuple) else [space]:
            yield from grid.items() if isinstance(grid, dict) else ()


def twin(model: Any, **changes: Any) -> Any:
    """Return a shallow copy with some other attributes, in a hundredth of the time of `clone`."""
    made = object.__new__(type(model))
    vars(made).update(vars(model), **changes)
    return made


def copy_of(model: Any) -> Any:
    """Copy an unfitted model, so that a fit can change nothing that another fit sees."""
    if is_scikit(model) and IMMUTABLE.issuperset(map(type, vars(model).values())):
        return twin(model)  # deepcopy costs a tenth of a small fit
    # As in `clone`, all fits share scikit-learn's callbacks and any frozen estimator.
    shared = [
        part if isinstance(part, FrozenEstimator) else getattr(part, "_skl_callbacks", None)
        for part in walk(model)
    ]
    return copy.deepcopy(model, {id(value): value for value in shared if value is not None})


def fresh(learner: Learner, seed: int, threads: int = 1) -> Any:
    """Return the unfitted model or step that a learner starts with, as a plain fit would make it.

    `seed` is the fold's. The copy has its seeds and threads filled in, if it `is_seeded`.
    """
    step = learner.first
    model = copy_of(learner.model if step is None else step.model)
    if learner.is_seeded:
        fill_in(model, seed if step is None else step_seed(seed, step.position), threads)
    return model


def step_seed(seed: int, position: int) -> int:
    """Return the seed of a pipeline's transformer. The last step has the fold's own."""
    return derive_seed(seed, -2 - position)


def fill_in(model: Any, seed: int, threads: int, position: int = 0) -> None:
    """Give each part whose seed is unset its own, and keep the model within `threads`.

    The model itself gets `seed`, or its last step does. `position` is that of its first step.
    """
    if not is_estimator(model):
        _fill_in_value(model, seed, threads, are_alternatives=False)
    elif isinstance(model, Pipeline) and model.steps:
        *steps, (_, last) = model.steps
        for place, (_, step) in enumerate(steps, position):
            fill_in(step, step_seed(seed, place), threads)
        fill_in(last, seed, threads, position + len(steps))
    elif isinstance(model, TransformedTargetRegressor):
        fill_in(model.transformer, step_seed(seed, position), threads)
        fill_in(model.regressor, seed, threads, position + 1)
    elif not isinstance(model, FrozenEstimator):
        settings = settings_of(model)
        changes = _own_seed(model, settings, seed) | _own_threads(model, settings, threads)
        if is_scikit(model):
            vars(model).update(changes)  # set_params costs a tenth of a small fit
        elif changes:
            model.set_params(**changes)
        share = threads // (changes.get("n_jobs") or 1)
        for name, value in items_of(settings):
            _fill_in_value(value, _part_seed(seed, name), share, are_alternatives=name in SPACES)


def _fill_in_value(value: Any, seed: int, threads: int, *, are_alternatives: bool) -> None:
    """Look for estimators and splitters. A search's alternatives for one part share its seed."""
    if is_estimator(value):
        fill_in(value, seed, threads)
    elif hasattr(value, "split") and getattr(value, "random_state", 0) is None:
        if getattr(value, "shuffle", True):
            value.random_state = seed
    else:
        for key, item in items_of(value):
            own = (
                seed if are_alternatives and not isinstance(value, dict) else _part_seed(seed, key)
            )
            _fill_in_value(item, own, threads, are_alternatives=are_alternatives)


def _part_seed(seed: int, key: Any) -> int:
    return derive_seed(seed, zlib.crc32(str(key).encode()))


def _own_seed(model: Any, settings: dict[str, Any], seed: int) -> dict[str, Any]:
    names = [name for name in _SEEDS if name in settings]
    if any(settings[name] is not None for name in names):
        return {}
    if not names and not is_scikit(model) and comes_from(model, "catboost"):
        return {"random_seed": seed}  # CatBoost lists only the parameters that are set
    return dict.fromkeys(names[:1], seed)


def _own_threads(model: Any, settings: dict[str, Any], threads: int) -> dict[str, Any]:
    def within(asked: int | None) -> int:
        return threads if asked is None or asked <= 0 else min(asked, threads)

    if not is_scikit(model) and comes_from(model, "catboost"):
        return {
            "thread_count": within(settings.get("thread_count")),
            "allow_writing_files": settings.get("allow_writing_files", False),
        }
    if "n_jobs" not in settings:
        return {}
    by_itself = is_booster(model) or any(
        base.__module__.startswith(_THREADED) for base in type(model).__mro__
    )
    is_used = by_itself or settings["n_jobs"] is not None
    return {"n_jobs": within(settings["n_jobs"])} if is_used else {}
