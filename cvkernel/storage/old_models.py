"""Read the models of format versions 1 and 2, which name our classes by their paths of the time.

Their attributes are never set on today's classes. They are translated into a stored form's state,
from which the object is built.
"""

import pickle
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import IO, Any, ClassVar

from cvkernel.storage import old_results, tags
from cvkernel.storage.pickles import adopt, with_new_classes

State = dict[str, Any]

_TAGS = {
    "cvkernel.data.labels:Labels": "labels",
    "cvkernel.folds.layouts:Blocks": "blocks",
    "cvkernel.folds.layouts:Forward": "forward",
    "cvkernel.folds.layouts:Pairs": "pairs",
    "cvkernel.folds.layouts:Partition": "partition",
    "cvkernel.folds.plan:FoldPlan": "plan",
    "cvkernel_adapters.booster:Boosted": "booster fit",
    "cvkernel_adapters.catboost:CatBoostAdapter": "catboost",
    "cvkernel_adapters.estimators:Adapted": "adapted",
    "cvkernel_adapters.keras.adapter:KerasAdapter": "keras",
    "cvkernel_adapters.keras.blueprint:Blueprint": "keras blueprint",
    "cvkernel_adapters.keras.fitted:KerasNetwork": "keras fit",
    "cvkernel_adapters.keras.fitted:Recipe": "keras recipe",
    "cvkernel_adapters.lightgbm:LightGBMAdapter": "lightgbm",
    "cvkernel_adapters.networks.heads:Head": "head",
    "cvkernel_adapters.networks.storage:loaded": "no build",
    "cvkernel_adapters.rnn.adapter:RNNAdapter": "rnn",
    "cvkernel_adapters.rnn.network:SequenceNetwork": "rnn network",
    "cvkernel_adapters.rnn.sequences:SequenceReader": "sequence reader",
    "cvkernel_adapters.scikit.estimator:SklearnAdapter": "scikit-learn",
    "cvkernel_adapters.torch.adapter:TorchAdapter": "torch",
    "cvkernel_adapters.torch.feeding:RowReader": "row reader",
    "cvkernel_adapters.torch.trainer:TorchNetwork": "torch fit",
    "cvkernel_adapters.xgboost:XGBoostAdapter": "xgboost",
}


class _Holder:
    """Holds the attributes of a class that has no stored form of its own."""


class _Stages(_Holder):
    outer: Any
    inner: Any
    classes: Any


class _Composite(_Holder):
    """The adapter of a Pipeline or a TransformedTargetRegressor."""


_HOLDERS = {
    "cvkernel_adapters.keras.session:Session": _Holder,
    "cvkernel_adapters.scikit.composite:PipelineAdapter": _Composite,
    "cvkernel_adapters.scikit.composite:Stages": _Stages,
    "cvkernel_adapters.scikit.composite:TransformedTargetAdapter": _Composite,
    "cvkernel_adapters.tables:Columns": _Holder,
    **dict.fromkeys(old_results.PARTS, _Holder),
}


def _estimator(old: State) -> State:
    return {"model": old["model"], "sklearn_compat": old["verbatim"]}


def _network(old: State) -> State:
    return {"build": old["build"], "settings": old["settings"] | old["build_params"]}


_TRANSLATIONS: dict[str, Callable[[State], State]] = {
    "scikit-learn": lambda old: _estimator(old) | {"config": old["config"]},
    "catboost": _estimator,
    "lightgbm": _estimator,
    "xgboost": _estimator,
    "booster fit": lambda old: old | {"columns": old["columns"] and vars(old["columns"])},
    "adapted": lambda old: {"pair": (old["adapter"], old["fitted"]), "classes": old["classes"]},
    "keras": lambda old: _network(old) | {"policy": old["_session"].policy},
    "keras fit": dict,
    "keras blueprint": lambda old: {name.strip("_"): value for name, value in old.items()},
    "torch": _network,
    "rnn": _network,
    "rnn network": lambda old: {"layers": dict(old["_modules"]), "directions": old["n_directions"]},
}


def _rebuilt(tag: str, old: State) -> Any:
    if tag in _TRANSLATIONS:
        return tags.build(tag, _TRANSLATIONS[tag](old))
    kind = tags.resolve(tag)
    assert is_dataclass(kind)
    return tags.build(tag, {f.name: old[f.name] for f in fields(kind) if f.name in old})


class _Unpickler(pickle._Unpickler):
    """The unpickler that is written in Python, since only it lets a state be intercepted."""

    stack: list[Any]
    memo: dict[int, Any]
    dispatch: ClassVar[Any] = dict(pickle._Unpickler.dispatch)

    def __init__(self, stream: IO[bytes]):
        super().__init__(stream)
        self._inner_adapters: dict[Any, Any] = {}
        self._waiting: dict[_Stages, None] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (path := f"{module}:{name}") in _HOLDERS:
            return _HOLDERS[path]
        if not tags.is_ours(module):
            return with_new_classes(super().find_class(module, name), module, name)
        if tag := _TAGS.get(path) or tags.public_tag(name):
            return tags.resolve(tag)
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            raise ValueError(f"they hold a {name}, which only the old release has") from None

    def _load_build(self) -> None:
        blank, old = self.stack[-2:]
        tag = "scikit-learn" if isinstance(blank, _Composite) else tags.form_tag(type(blank))
        if tag is None:
            super().load_build()  # type: ignore[misc]
            if isinstance(blank, _Stages):
                self._waiting[blank] = None
            return
        self.stack.pop()
        if tag == "result":
            built = tags.resolve(tag)(old_results.record_of(old, self.pair))
        else:
            built = _rebuilt(tag, old)
        if isinstance(blank, _Composite):
            self._inner_adapters[built] = old["inner"]
        elif type(blank) is not tags.resolve(tag):
            adopt(blank, (built, old))
            return
        self.stack[-1] = built
        self.memo.update({key: built for key, value in self.memo.items() if value is blank})

    dispatch[pickle.BUILD[0]] = _load_build

    def pair(self, adapter: Any, fitted: Any) -> tuple[Any, Any]:
        """Return an adapter and its fit as they are stored today."""
        if type(adapter) is not tags.resolve("scikit-learn"):
            return adapter, fitted
        kind = tags.resolve("estimator fit")
        if not isinstance(fitted, _Stages):
            return adapter, kind(fitted)
        self._waiting.pop(fitted, None)
        inner = self.pair(self._inner_adapters[adapter], fitted.inner)
        if hasattr(fitted.outer, "regressor"):  # which was a placeholder
            fitted.outer.regressor = adapter.model.regressor
        return adapter, kind.around(fitted.outer, inner, fitted.classes)

    def finish_stages(self) -> None:
        """Turn the stages that a user's adapter holds into the estimator that `fit` now gives."""
        while self._waiting:
            stages, _ = self._waiting.popitem()  # the last is the outermost
            makers = [a for a in self._inner_adapters if _shape(a.model) == _shape(stages.outer)]
            if len({type(self._inner_adapters[maker]) for maker in makers}) != 1:
                raise ValueError("they hold pipelines whose adapters can't be told apart")
            estimator = self.pair(makers[0], stages)[1].estimator
            stages.__class__, stages.__dict__ = type(estimator), vars(estimator)


def _shape(model: Any) -> list[str]:
    return [name for name, _ in getattr(model, "steps", ())]


def reader_of(entry: dict[str, Any]) -> str | None:
    """Return the tag or the path of the class that reads a model's files, or None for a pickle."""
    return _TAGS.get(entry["adapter"], entry["adapter"]) if entry["adapter"] else None


def read_pickle(folder: Path) -> tuple[Any, Any]:
    """Return the adapter and the fit in a model's folder."""
    with (folder / "model.pickle").open("rb") as stream:
        unpickler = _Unpickler(stream)
        pair = unpickler.pair(*unpickler.load())
    unpickler.finish_stages()
    return pair
