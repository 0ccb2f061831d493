"""What the CatBoost, LightGBM and XGBoost adapters share: how their settings are read."""

import copy
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.options import takes_keyword
from cvkernel.data.targets import TaskHint
from cvkernel_adapters.boosters.fitted import overrides
from cvkernel_adapters.boosters.tables import Columns, Declared
from cvkernel_adapters.scikit.base import EstimatorAdapter
from cvkernel_adapters.scikit.callbacks import reset

Settings = dict[str, Any]


class BoosterSettings(EstimatorAdapter):
    """Reads a booster's settings, and what follows from them.

    Each `_names` lists a framework's aliases for one setting, the usual name first. `refusals` are
    the errors with which it turns down a table or labels. `query_names` are the fit parameters
    that describe a ranker's queries, and `offset_name` is the one that takes an offset.
    """

    goes_on_from_a_model = False
    exact_classes: ClassVar[tuple[type, ...]]
    refusals: ClassVar[tuple[type[Exception], ...]] = (ValueError, TypeError)
    seed_names: ClassVar[tuple[str, ...]]
    thread_names: ClassVar[tuple[str, ...]]
    round_names: ClassVar[tuple[str, ...]]
    stop_names: ClassVar[tuple[str, ...]]
    ranker_class: ClassVar[type]
    query_names: ClassVar[tuple[str, ...]]
    offset_name: ClassVar[str]
    start_name: ClassVar[str] = "init_model"
    forbidden_in_names: ClassVar[str] = ""
    reads_text: ClassVar[bool] = False
    reads_float32: ClassVar[bool] = True

    def __init__(self, model: Any, *, offset: str | int | None = None):
        if not hasattr(model, "fit"):
            raise TypeError(
                f"Pass an unfitted classifier or regressor, not a {type(model).__name__}."
            )
        self.offset = _read_offset(offset, model)
        super().__init__(model)

    def wrap(self, model: Any) -> None:
        """Read the model's parameters, and build an unfitted one from them."""
        self.model, self.name = model, type(model).__name__
        self.params: Settings = self.read_params(model)
        for callback in self.params.get("callbacks") or ():
            reset(callback)
        self.model = self.build(copy.deepcopy(self.params))
        self.stops_early = self.is_set_to_stop(self.params)

    def read_params(self, model: Any) -> Settings:
        """Return a copy of the model's parameters."""
        return copy.deepcopy(dict(model.get_params(deep=False)))

    def build(self, params: Settings) -> Any:
        """Return an unfitted model of the user's class. A subclass may drop or change arguments."""
        kind = type(self.model)
        if self.is_exact:
            return kind(**params)
        model = kind(**{name: v for name, v in params.items() if takes_keyword(kind, name)})
        kept = model.get_params(deep=False)
        model.set_params(**{n: v for n, v in params.items() if _differs(v, kept.get(n, kept))})
        return model

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Return the adapter for the model with other parameters."""
        self.refuse_unknown(params.keys())
        model = self.build(copy.deepcopy(self.params))
        model.set_params(**params)
        twin = self.__sklearn_clone__()
        twin.wrap(model)
        return twin

    @abstractmethod
    def refuse_unknown(self, names: Collection[str]) -> None:
        """Refuse a misspelt hyperparameter, which the framework's `set_params` would take."""

    def __repr__(self) -> str:
        plain = super().__repr__()
        return plain if self.offset is None else f"{plain[:-1]}, offset={self.offset!r})"

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        return self.model if self.offset is None else (self.model, self.offset)

    @property
    @abstractmethod
    def is_classifier(self) -> bool:
        """What the model's class or its loss says."""

    @property
    def task(self) -> TaskHint:
        """Under scikit-learn's names, a ranker is a regressor whose queries are fit parameters."""
        if isinstance(self.model, self.ranker_class) and self.conventions.adapt:
            return "ranking"
        return "classification" if self.is_classifier else "regression"

    @property
    def custom_objective(self) -> str | None:
        """The objective, if it predicts something other than `y`, such as a risk or quantiles."""
        return None

    def ranks(self, fold: TrainingFold) -> bool:
        """Tell whether the fit takes its queries from the fold's groups."""
        has_own = fold.params.keys() & self.query_names
        return self.task == "ranking" and fold.groups is not None and not has_own

    @property
    def is_exact(self) -> bool:
        """Whether the model's class is the framework's own, and not a subclass."""
        return type(self.model) in self.exact_classes

    @property
    def thread_safe(self) -> bool:
        """False if a subclass has its own `fit`, which may draw from a global generator."""
        return not overrides(self.model, "fit")

    @property
    def interruptible(self) -> bool:
        """Whether a fit gets a callback that ends it."""
        return self.is_exact

    @property
    def threads(self) -> int | None:
        """The user's own thread count, which is kept since it can change the result."""
        count = self.setting(self.thread_names)
        return count if count is not None and count > 0 else None

    def setting(self, names: Sequence[str]) -> Any:
        """Return the value of whichever alias is set."""
        return next(
            (self.params[name] for name in names if self.params.get(name) is not None), None
        )

    def is_set_to_stop(self, params: Mapping[str, Any]) -> bool:
        """Tell whether the parameters ask for early stopping."""
        has_setting = any(params.get(name) not in (None, 0, -1) for name in self.stop_names)
        return has_setting or any(map(self.is_stop_callback, params.get("callbacks") or ()))

    def is_stop_callback(self, callback: Any) -> bool:
        """Recognise the framework's early stopping callback."""
        return False

    def for_fit_params(self, params: Mapping[str, Any]) -> Self:
        """Return an adapter that stops early if the fit parameters ask for it."""
        twin = copy.copy(self)
        has_own_rows = bool({"eval_set", "eval_X"} & params.keys())
        twin.stops_early = (self.stops_early or self.is_set_to_stop(params)) and not has_own_rows
        twin.goes_on_from_a_model = params.get(self.start_name) is not None
        return twin

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        """Say that a model to start from is not refitted."""
        note = "Each fit goes on from a given model. If that has seen these rows, the scores are"
        return [f"{note} optimistic."] if self.goes_on_from_a_model else []

    def aliased(self, names: Sequence[str], value: Any) -> Settings:
        """Set each alias that is in use, since a subclass's constructor may know only that one."""
        return dict.fromkeys([name for name in names if name in self.params] or names[:1], value)

    def can_try(self, X: Any) -> bool:
        """Tell whether the framework would take `X` as it is, or else raise."""
        return True

    def needs_codes(self, fold: TrainingFold) -> bool:
        """Tell whether the framework's own class is fitted on each label's position."""
        return True

    def declared(self, X: Any, fit_params: Mapping[str, Any]) -> Declared:
        """Find the columns whose kind the user declared to the framework."""
        return Declared()

    def convert(self, X: Any, columns: Columns | None) -> Any:
        """Return `X` as the framework takes it."""
        return X if columns is None else columns.apply(X)


def _read_offset(offset: Any, model: Any) -> str | int | None:
    """Refuse what names no column, and a subclass whose own methods might drop the offset."""
    if offset is None:
        return None
    if not isinstance(offset, str | int | np.integer) or isinstance(offset, bool):
        raise TypeError(
            f"offset must be the name or the position of a column of X, not {offset!r:.40}. Put "
            "the values in X, so that new rows bring their own."
        )
    for method in ("fit", "predict", "predict_proba", "decision_function"):
        if overrides(model, method):
            raise TypeError(
                f"{type(model).__name__} has its own {method}, which an offset can't reach."
            )
    return offset if isinstance(offset, str) else int(offset)


def _differs(given: Any, kept: Any) -> bool:
    return type(given) is not type(kept) or (isinstance(given, int | float | str) and given != kept)
