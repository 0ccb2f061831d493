"""Find the adapter for a model, through the entry points in the group "cvkernel.adapters".

An entry point's name is a top-level package, and its value is a function that takes a model whose
class comes from that package. It returns an adapter, or None to pass.
"""

import inspect
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.function import FunctionAdapter, is_function
from cvkernel.contract.learner import Learner


@cache
def _registered() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="cvkernel.adapters")}


def is_adapter_package(module: str) -> bool:
    """Tell whether `module` is part of an installed package that registers adapters."""
    roots = {entry.module.partition(".")[0] for entry in _registered().values()}
    return module.partition(".")[0] in roots


def is_adapter(model: Any) -> bool:
    """Tell whether `model` has `fit(fold)` and `predict(fitted, X)`."""
    if not (callable(getattr(model, "fit", None)) and callable(getattr(model, "predict", None))):
        return False
    if hasattr(type(model), "__learner__"):  # a built-in one, whose two take X and y
        return True
    required = [
        parameter
        for parameter in inspect.signature(model.predict).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
    ]
    return len(required) == 2


def adapt(model: Any) -> Learner:
    """Return the learner for an adapter, or for a model that has one registered."""
    return learner_of(adapter_for(model))


def adapter_for(model: Any) -> Any:
    """Return `model` if it is an adapter, or else the adapter that is registered for it."""
    if isinstance(model, type):
        raise TypeError(f"model is the class {model.__name__}. Pass an instance of it.")
    if is_adapter(model):
        return model
    if is_function(model):
        return FunctionAdapter(model)
    packages = dict.fromkeys(base.__module__.partition(".")[0] for base in type(model).__mro__)
    for package in packages:
        if (
            package in _registered()
            and (adapter := _registered()[package].load()(model)) is not None
        ):
            return adapter
    raise TypeError(
        f"No adapter takes a {type(model).__name__}. Pass an estimator, a function of the fold, "
        "or an object with fit(fold) and predict(fitted, X). For a network, wrap the function "
        "that builds it in KerasAdapter or TorchAdapter."
    )
