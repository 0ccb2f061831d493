"""Refuse a model whose copies would remember an earlier fit, perhaps on the scored rows."""

from collections.abc import Sequence
from typing import Any

from sklearn.frozen import FrozenEstimator

from cvkernel_adapters.scikit import cloning, settings
from cvkernel_adapters.scikit.wrappers.members import known_fit

_OPTIMISTIC = "If it has seen these rows, the scores are optimistic."


def check(model: Any, components: Sequence[Any]) -> list[str]:
    """Refuse what is known to be trained, and return notes on what the user may have meant so."""
    notes = []
    if not settings.is_estimator(model):
        _require_unfitted(model, type(model).__name__)
    for part in settings.walk(model):
        # Only an estimator that decides how it is cloned can still be fitted here.
        if isinstance(part, FrozenEstimator) or (
            cloning.has_own_clone(part) and cloning.looks_fitted(part)
        ):
            notes.append(f"A frozen estimator is not refitted. {_OPTIMISTIC}")
    for part in components:
        if settings.comes_from(part, "skorch"):
            _refuse_shared_files(_objects_in(getattr(part, "callbacks", None)))
        for name, value in settings.items_of(settings.settings_of(part)):
            for held in _objects_in(value):
                notes += _check_setting(part, name, held)
    return notes


def _objects_in(value: Any) -> list[Any]:
    items = settings.items_of(value)
    return [inner for _, item in items for inner in _objects_in(item)] if items else [value]


def _refuse_shared_files(callbacks: Sequence[Any]) -> None:
    """Refuse skorch callbacks that read weights from a file that every fold writes."""
    kinds = {kind.__name__ for callback in callbacks for kind in type(callback).__mro__}
    resumes = "LoadInitState" in kinds and kinds & {"Checkpoint", "TrainEndCheckpoint"}
    if resumes or any(
        getattr(callback, "load_best", False) and hasattr(callback, "f_params")
        for callback in callbacks
    ):
        raise ValueError(
            "The net loads weights from a Checkpoint, which has one file for all folds, so a fold "
            "could get another fold's weights. To keep the best weights, use "
            "EarlyStopping(load_best=True). To keep the finished folds, pass checkpoint=."
        )


def _check_setting(owner: Any, name: str, value: Any) -> list[str]:
    where = f"The {name} of {type(owner).__name__}"
    if type(value).__name__ == "Study" and settings.comes_from(value, "optuna"):
        # Each fold copies a study, but the copies of one in a database or a file are one study.
        if type(value._storage).__name__ != "InMemoryStorage" or value.get_trials(deepcopy=False):
            raise ValueError(
                f"{where} is an Optuna study that all folds would share, so a fold could choose by "
                "trials that were fitted on its scored rows. Leave it out, or pass a new study "
                "that has no storage."
            )
    elif cloning.is_trainable(value):
        if cloning.was_trained(value):
            raise ValueError(
                f"{where} is a network that has been trained, and each fold would start from its "
                "weights. Pass the class or the function that builds it, or a new instance. To "
                "start from weights learnt on other rows, load them into a new instance."
            )
        return [f"{where} is an instance, whose weights each fit starts from. {_OPTIMISTIC}"]
    is_model = hasattr(value, "fit") and not isinstance(value, type)
    if is_model and not settings.is_estimator(value) and known_fit(owner):
        _require_unfitted(value, f"{type(value).__name__} in {type(owner).__name__}")
    return []


def _require_unfitted(model: Any, name: str) -> None:
    networks = filter(cloning.is_trainable, [model, *getattr(model, "__dict__", {}).values()])
    if cloning.looks_fitted(model) or any(map(cloning.was_trained, networks)):
        raise ValueError(
            f"{name} has been fitted, and it has no get_params to make an unfitted copy from, so "
            "each fold would start from what it has learnt. Pass a new instance. If it is meant to "
            "stay fitted, on other rows, wrap it in FrozenEstimator."
        )
