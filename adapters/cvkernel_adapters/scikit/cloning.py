"""Copy a model's settings and nothing that it has learnt, and find what a copy can't leave out."""

import copy
import inspect
import re
from collections.abc import KeysView, Mapping
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from cvkernel.contract.plugins import adapter_for
from cvkernel_adapters.scikit.settings import (
    IMMUTABLE,
    comes_from,
    is_booster,
    is_estimator,
    is_scikit,
)

_USUAL_CLONE = BaseEstimator.__sklearn_clone__
_TRAINED_MARK = "_was_trained_before_cloning"
UNLISTED = "_params_that_get_params_omits"
"""The attribute for what a search has set on a model, and a copy of the model would lose."""


def unfitted(model: Any) -> Any:
    """Do what `clone` does, but faster, and also for CatBoost, which copies its arguments."""
    kind = type(model)
    if kind in IMMUTABLE:
        return model
    if kind in (list, tuple):
        return kind(map(unfitted, model))
    if kind is dict:
        return {key: unfitted(value) for key, value in model.items()}
    if has_own_clone(model):
        return clone(model)
    if is_estimator(model):
        return _rebuilt(model)
    if is_torch_module(model):
        twin = copy.deepcopy(model)
        if was_trained(model):
            setattr(twin, _TRAINED_MARK, True)  # since a copy has no gradients to tell by
        return twin
    # A network or an adapter, which only its own adapter knows how to copy, stays as it is.
    return model if hasattr(model, "fit") else copy.deepcopy(model)


def has_own_clone(model: Any) -> bool:
    """Tell whether the model's class decides what a copy of it keeps."""
    return getattr(type(model), "__sklearn_clone__", _USUAL_CLONE) is not _USUAL_CLONE


class _Carrier(BaseEstimator):  # type: ignore[misc]
    """Has no parameters. By cloning it, scikit-learn says which private attributes a copy keeps."""


def _rebuilt(model: Any) -> Any:
    kind: Any = type(model)
    if is_scikit(model):
        twin = kind(**{name: unfitted(getattr(model, name)) for name in parameter_names(kind)})
    elif is_booster(model):  # each framework's constructor has its own ways
        twin = adapter_for(model).model
    else:
        given = {name: unfitted(value) for name, value in model.get_params(deep=False).items()}
        if comes_from(model, "skorch") and getattr(model, "history_", None):  # only a net has one
            for module in filter(is_torch_module, given.values()):
                setattr(module, _TRAINED_MARK, True)
        twin = kind(**given)
        _require_kept(twin, given)
        if UNLISTED not in getattr(model, "__dict__", {}):  # else it passed before the search
            _require_whole(model, twin, given)
    state = getattr(model, "__dict__", {})
    if private := {name: value for name, value in state.items() if name.startswith("_")}:
        carrier: Any = _Carrier()
        vars(carrier).update(private)
        twin.__dict__.update(vars(clone(carrier)))
    if UNLISTED in state:
        set_params(twin, unfitted(state[UNLISTED]))
    return twin


@cache
def parameter_names(kind: Any) -> KeysView[str]:
    """Name the arguments of a class's constructor, in their order."""
    return inspect.signature(kind).parameters.keys()


def _require_kept(twin: Any, given: Mapping[str, Any]) -> None:
    """Refuse a constructor that changes an argument, since each copy would change it again."""
    kept = twin.get_params(deep=False)
    for name, value in given.items():
        found = kept.get(name, value)
        is_changed = (
            type(found) not in IMMUTABLE or found != value
            if type(value) in IMMUTABLE
            else isinstance(twin, BaseEstimator)
        )
        if found is not value and is_changed:
            raise TypeError(
                f"{type(twin).__name__} can't be copied for each fold, since its constructor "
                f"changes {name}. Store the argument as it is, and change it in fit."
            )


def _require_whole(model: Any, twin: Any, given: Mapping[str, Any]) -> None:
    """Refuse a copy without an argument that the constructor took, and `get_params` leaves out."""
    kind, state = type(model), getattr(model, "__dict__", {})
    arguments = inspect.signature(kind.__init__).parameters
    names = set(arguments)
    if any(each.kind is each.VAR_KEYWORD for each in arguments.values()):  # which may be any
        bases = (base for base in kind.__mro__ if inspect.isfunction(base.__init__))  # type: ignore[misc]
        names.update(*(inspect.signature(base.__init__).parameters for base in bases))  # type: ignore[misc]
        names.update(() if looks_fitted(model) else (n for n in state if n[0] != "_" != n[-1]))
    names -= given.keys()
    for key in sorted(key for key in state if key.removeprefix("_") in names):
        # What differs between any two new ones, such as an id, is no setting.
        if _shown(model, key) != (copied := _shown(twin, key)) == _shown(kind(**given), key):
            raise TypeError(
                f"{kind.__name__} can't be copied for each fold: get_params leaves out {key}, so a "
                f"copy has {copied:.60} for {_shown(model, key):.60}. Name it in the constructor "
                "and in get_params, or build the model in a function of the fold."
            )


def _shown(model: Any, name: str) -> str:
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr(vars(model).get(name)))


def set_params(model: Any, params: Mapping[str, Any]) -> None:
    """Set parameters, and leave each that `get_params` omits with the estimator that took it."""
    model.set_params(**params)
    listed = model.get_params(deep=True) if is_estimator(model) else params
    for path in (path for path in params if path not in listed):
        prefix, _, name = path.rpartition("__")
        owner = listed.get(prefix) if prefix else model
        if is_estimator(owner) and not is_booster(owner) and hasattr(owner, "__dict__"):
            vars(owner).setdefault(UNLISTED, {})[name] = params[path]


def params_of(step: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters that are named after a step, without that prefix."""
    prefix = f"{step}__"
    return {name.removeprefix(prefix): v for name, v in params.items() if name.startswith(prefix)}


def is_torch_module(value: Any) -> bool:
    """Tell whether `value` is a torch module, and neither its class nor a Keras model on torch."""
    is_module = hasattr(value, "named_parameters") and comes_from(value, "torch")
    return is_module and not comes_from(value, "keras")


def is_trainable(value: Any) -> bool:
    """Tell whether `value` is a network with weights that a fit would go on from."""
    if is_torch_module(value):
        return any(weights.requires_grad for weights in value.parameters())
    return comes_from(value, "keras") and bool(getattr(value, "trainable_weights", ()))


def was_trained(network: Any) -> bool:
    """Tell whether a network shows that it has taken a training step."""
    if is_torch_module(network):
        has_gradients = any(weights.grad is not None for weights in network.parameters())
        return has_gradients or hasattr(network, _TRAINED_MARK)
    return int(getattr(getattr(network, "optimizer", None), "iterations", 0)) > 0


def looks_fitted(model: Any) -> bool:
    """Tell whether a model says so, or has a value under a name that ends in an underscore."""
    if hasattr(model, "__sklearn_is_fitted__"):
        return bool(model.__sklearn_is_fitted__())
    return any(
        name.endswith("_") and not name.startswith("_") and not _is_blank(value)
        for name, value in getattr(model, "__dict__", {}).items()
    )


def _is_blank(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.any()
    return (type(value) in IMMUTABLE or isinstance(value, list | tuple | dict)) and not value
