"""The tag and the stored form of each class of the adapters. A released tag never changes."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cvkernel.contract.capabilities import OwnFit, is_built_in, learner_of
from cvkernel.contract.learner import Learner
from cvkernel.contract.stored import Form
from cvkernel.data.text.categories import shapes_of
from cvkernel_adapters.networks.storage import loaded
from cvkernel_adapters.old_methods import migrate as migrate

Pair = tuple[Any, Any]
"""An adapter and a fit, in the form that is stored."""


def as_pair(learner: Learner, fitted: Any) -> Pair:
    """Return what to store of a fit."""
    if isinstance(fitted, OwnFit):
        return fitted.adapter, fitted.fitted
    if _is(learner.adapter, "scikit-learn") and not _is(fitted, "estimator fit"):
        fitted = FORMS["estimator fit"].kind.of(learner, fitted)
    return learner.adapter, fitted


def learner_for(adapter: Any, fitted: Any) -> Learner:
    """Return the learner that predicts with a stored pair. It serves the adapter's other fits."""
    migrate(adapter)
    learner: Learner = (
        fitted.learner(adapter) if _is(fitted, "estimator fit") else learner_of(adapter)
    )
    return learner


def fit_for(adapter: Any, fitted: Any) -> Any:
    """Return the fit of a stored pair, as its learner takes it."""
    return fitted if is_built_in(adapter) else OwnFit(adapter, fitted)


def _is(value: Any, tag: str) -> bool:
    return f"{type(value).__module__}:{type(value).__qualname__}" == FORMS[tag].path


def _estimator_settings(adapter: Any) -> dict[str, Any]:
    return {"model": adapter.model, "sklearn_compat": not adapter.conventions.seed}


def _booster_settings(adapter: Any) -> dict[str, Any]:
    offset = {} if adapter.offset is None else {"offset": adapter.offset}
    return _estimator_settings(adapter) | offset


def _scikit_settings(adapter: Any) -> dict[str, Any]:
    return _estimator_settings(adapter) | {"config": adapter.config}


def _estimator_adapter(kind: Any, model: Any, sklearn_compat: bool, **settings: Any) -> Any:
    from cvkernel_adapters.scikit.conventions import OURS, SCIKIT_LEARN

    adapter = kind(model, **settings)
    adapter.conventions = SCIKIT_LEARN if sklearn_compat else OURS
    return adapter


def _scikit_adapter(kind: Any, model: Any, sklearn_compat: bool, config: dict[str, Any]) -> Any:
    import sklearn

    with sklearn.config_context(**config):
        return _estimator_adapter(kind, model, sklearn_compat)


def _adapted_state(adapted: Any) -> dict[str, Any]:
    maker, fitted = adapted.adapter, adapted.fitted
    pair = as_pair(maker, fitted) if isinstance(maker, Learner) else (maker, fitted)
    return {"pair": pair, "classes": adapted.classes}


def _adapted(kind: Any, pair: Pair, classes: Any) -> Any:
    return FORMS["estimator fit"].kind.estimator_of(pair, classes)


def _adapted_booster(kind: Any, pair: Pair, classes: Any) -> Any:
    """Keep the wrapper also where the training rows needed none, since new rows may."""
    return kind(*pair, pair[1].model, classes)


def _booster_state(fitted: Any) -> dict[str, Any]:
    return {"model": fitted.model, **fitted.state()}


def _booster_serving(fitted: Any) -> dict[str, Any]:
    """CatBoost takes any category and keeps only hashes, so their names can stay behind."""
    state = _booster_state(fitted)
    if state["columns"] and type(fitted.model).__module__.startswith("catboost."):
        columns = state["columns"]
        if columns["respells"] and not columns["shapes"]:
            columns["shapes"] = list(map(shapes_of, columns["categories"]))
        columns["categories"] = [[] for _ in columns["categories"]]
    return state


def _booster_fit(kind: Any, model: Any, **state: Any) -> Any:
    return kind.from_state(model, state)


def _network_settings(adapter: Any) -> dict[str, Any]:
    return {"build": adapter.build, "settings": adapter.settings | adapter.build_params}


def _torch_adapter(kind: Any, build: Any, settings: dict[str, Any]) -> Any:
    # The machine that loads it may lack the accelerator that trained it.
    return kind(build, **settings | {"device": "cpu" if settings["device"] == "cpu" else "auto"})


def _keras_settings(adapter: Any) -> dict[str, Any]:
    return _network_settings(adapter) | {"policy": adapter._session.policy}


def _keras_adapter(kind: Any, build: Any, settings: dict[str, Any], policy: str) -> Any:
    adapter = kind(build, **settings)
    adapter._session.policy = policy
    return adapter


def _torch_serving(adapter: Any) -> dict[str, Any]:
    """Leave out what trains, such as a sampler, or a `build` that refers to the user's table."""
    return {"build": loaded, "settings": {"device": adapter.settings["device"]}}


def _keras_serving(adapter: Any) -> dict[str, Any]:
    return {"build": loaded, "settings": {}, "policy": adapter._session.policy}


@dataclass(frozen=True)
class _Builder:
    """Is pickled as a Keras adapter that can build its model, and has no settings to train it."""

    adapter: Any

    def __reduce__(self) -> tuple[Any, ...]:
        own = self.adapter
        return _keras_adapter, (type(own), own.build, own.build_params, own._session.policy)


def _keras_fit_serving(fitted: Any) -> dict[str, Any]:
    """Leave out the recipe, and so `build`, if Keras's own format holds the whole model."""
    if (recipe := fitted.recipe) is not None:
        try:
            with tempfile.TemporaryDirectory() as folder:
                recipe.adapter.save_fitted(fitted, Path(folder))
            recipe = None
        except NotImplementedError:
            is_exact = is_built_in(recipe.adapter)
            recipe = replace(recipe, adapter=_Builder(recipe.adapter)) if is_exact else recipe
    return dict(replace(fitted, recipe=recipe).state())


def _own_form(path: str) -> Form:
    """Return the form of a class that has `state` and the classmethod `from_state`."""
    return Form(path, lambda value: value.state(), lambda kind, **state: kind.from_state(**state))


def _with_own_fit(form: Form) -> Form:
    """Return an adapter's form with what it holds after `fit(X, y)`, as inside a wrapper."""
    return Form(
        form.path,
        partial(_settings_and_fit, form.describe),
        partial(_fitted_adapter, form),
        form.for_serving and partial(_settings_and_fit, form.for_serving),
    )


def _settings_and_fit(describe: Callable[[Any], dict[str, Any]], adapter: Any) -> dict[str, Any]:
    is_fitted = adapter.__sklearn_is_fitted__()
    return describe(adapter) | ({"fit": (adapter.estimator_, adapter.task_)} if is_fitted else {})


def _fitted_adapter(form: Form, kind: Any, fit: Any = None, **state: Any) -> Any:
    adapter = form.build(kind, **state)
    if fit is not None:
        adapter.estimator_, adapter.task_ = fit
    return migrate(adapter)


_HERE = __name__.partition(".")[0]
FORMS: dict[str, Form] = {
    "scikit-learn": Form(
        f"{_HERE}.scikit.adapter:SklearnAdapter", _scikit_settings, _scikit_adapter
    ),
    "estimator fit": Form(f"{_HERE}.scikit.restored:EstimatorFit"),
    "adapted": Form(f"{_HERE}.scikit.fitted_model:Adapted", _adapted_state, _adapted),
    "stand-in": _own_form(f"{_HERE}.scikit.wrappers.proxy:MemberProxy"),
    "adapted booster": Form(
        f"{_HERE}.boosters.fitted:AdaptedBooster", _adapted_state, _adapted_booster
    ),
    "catboost": Form(
        f"{_HERE}.boosters.catboost:CatBoostAdapter", _booster_settings, _estimator_adapter
    ),
    "lightgbm": Form(
        f"{_HERE}.boosters.lightgbm:LightGBMAdapter", _booster_settings, _estimator_adapter
    ),
    "xgboost": Form(
        f"{_HERE}.boosters.xgboost:XGBoostAdapter", _booster_settings, _estimator_adapter
    ),
    "booster fit": Form(
        f"{_HERE}.boosters.fitted:Boosted", _booster_state, _booster_fit, _booster_serving
    ),
    "table model": _own_form(f"{_HERE}.scikit.histogram:TableModel"),
    "head": Form(f"{_HERE}.networks.heads:Head"),
    "keras": Form(
        f"{_HERE}.networks.keras.adapter:KerasAdapter",
        _keras_settings,
        _keras_adapter,
        _keras_serving,
    ),
    "keras fit": replace(
        _own_form(f"{_HERE}.networks.keras.fitted:KerasNetwork"), for_serving=_keras_fit_serving
    ),
    "keras recipe": Form(f"{_HERE}.networks.keras.fitted:Recipe"),
    "keras blueprint": _own_form(f"{_HERE}.networks.keras.blueprint:Blueprint"),
    "torch": Form(
        f"{_HERE}.networks.torch.adapter:TorchAdapter",
        _network_settings,
        _torch_adapter,
        _torch_serving,
    ),
    "torch fit": Form(f"{_HERE}.networks.torch.trainer:TorchNetwork"),
    "row reader": Form(f"{_HERE}.networks.torch.feeding:RowReader"),
    "rnn": Form(
        f"{_HERE}.networks.rnn.adapter:RNNAdapter",
        _network_settings,
        _torch_adapter,
        _torch_serving,
    ),
    "rnn network": _own_form(f"{_HERE}.networks.rnn.network:SequenceNetwork"),
    "sequence reader": Form(f"{_HERE}.networks.rnn.sequences:SequenceReader"),
}
_ADAPTERS = ("scikit-learn", "catboost", "lightgbm", "xgboost", "keras", "torch", "rnn")
FORMS |= {tag: _with_own_fit(FORMS[tag]) for tag in _ADAPTERS}
FORMS["function"] = Form(
    "cvkernel.contract.function:FunctionAdapter", for_serving=lambda _: {"function": loaded}
)
FUNCTIONS = {
    "no build": f"{_HERE}.networks.storage:loaded",
    "old predict": f"{_HERE}.old_methods:old_predict",
}
"""The functions that a stored object may hold, by tag."""
