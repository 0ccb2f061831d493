"""What the CatBoost, LightGBM and XGBoost adapters share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.targets import Task, TaskHint
from cvkernel.kernels.jit import Array
from cvkernel_adapters import tables
from cvkernel_adapters.estimators import Adapted, EstimatorAdapter
from cvkernel_adapters.tables import Columns

_STARTING_MODELS = ("init_model", "xgb_model")


@dataclass(frozen=True, eq=False)
class Boosted:
    """A fitted booster, with the conversion that its input needs and the labels of its columns."""

    model: Any
    columns: Columns | None
    classes: Array | None
    is_classifier: bool


class BoosterAdapter(EstimatorAdapter, ABC):
    """Fills in seed and threads, converts columns, stops early, refits, and saves natively.

    The class variables list a framework's aliases for one setting, the usual name first.
    """

    thread_safe = interruptible = True
    goes_on_from_a_model = False
    seed_names: ClassVar[tuple[str, ...]]
    thread_names: ClassVar[tuple[str, ...]]
    round_names: ClassVar[tuple[str, ...]]
    stop_names: ClassVar[tuple[str, ...]]
    model_file: ClassVar[str]
    forbidden_in_names: ClassVar[str] = ""

    def __init__(self, model: Any, *, sklearn_compat: bool = False):
        if not hasattr(model, "fit"):
            raise TypeError(
                f"Pass an unfitted classifier or regressor, not a {type(model).__name__}."
            )
        super().__init__(model, sklearn_compat=sklearn_compat)
        self.params: dict[str, Any] = self.model.get_params()
        self.stops_early = self.is_set_to_stop(self.params)

    @property
    @abstractmethod
    def task(self) -> TaskHint | None:
        """What the model's class says."""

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

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        """Refuse stop rows of the user's own, and offsets that the predictions would lack."""
        self.refuse_stop_rows(params)
        if not self.sklearn_compat and (
            given := {"baseline", "init_score", "base_margin"} & params.keys()
        ):
            raise ValueError(
                f"fit_params has {min(given)}, but the scored rows would be predicted without it. "
                "Fit what remains of y after the offset, or pass the offset as a column of X."
            )

    def for_fit_params(self, params: Mapping[str, Any]) -> Self:
        """Return an adapter that stops early if the fit parameters ask for it."""
        twin = type(self)(self.model, sklearn_compat=self.sklearn_compat)
        has_own_rows = bool({"eval_set", "eval_X"} & params.keys())
        twin.stops_early = (self.stops_early or self.is_set_to_stop(params)) and not has_own_rows
        twin.goes_on_from_a_model = any(params.get(n) is not None for n in _STARTING_MODELS)
        return twin

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        """Say that a model to start from is not refitted."""
        note = "Each fit goes on from a given model. If that has seen these rows, the scores are"
        return [f"{note} optimistic."] if self.goes_on_from_a_model else []

    def fit(self, fold: TrainingFold) -> Boosted:
        """Fit a fresh model, stopping on `fold.stop` if there is one."""
        return self._fit(fold, dict(self.params), dict(fold.params))

    def refit(self, fold: TrainingFold, stopped: Boosted) -> Boosted:
        """Fit on the whole training fold, for the rounds found."""
        params, fit_params = dict(self.params), dict(fold.params)
        for settings in (params, fit_params):
            self.drop_stopping(settings)
        _replace(params, self.round_names, self.best_iteration(stopped))
        return self._fit(fold, params | self.pinned(stopped), fit_params)

    def _fit(
        self, fold: TrainingFold, params: dict[str, Any], fit_params: dict[str, Any]
    ) -> Boosted:
        if not self.sklearn_compat and self.setting(self.seed_names) is None:
            params[self.seed_names[0]] = fold.seed
        _replace(params, self.thread_names, fold.threads)
        columns = self.learn_columns(fold.X, params, fit_params)
        model = self.train(fold, params, fit_params, columns)
        is_classifier = fold.task != "regression" if fold.task else self.task != "regression"
        return Boosted(model, columns, fold.classes, is_classifier)

    def learn_columns(
        self, X: Any, params: dict[str, Any], fit_params: dict[str, Any]
    ) -> Columns | None:
        """Find what the columns need, and put it in the settings."""
        if tables.is_plain(X) or (self.sklearn_compat and self._takes_as_it_is(X)):
            return None
        return tables.learn_columns(X, self.forbidden_in_names)

    def _takes_as_it_is(self, X: Any) -> bool:
        """Tell whether the framework reads a table by itself, as it would under scikit-learn."""
        if not containers.is_pandas(X) or X.ndim != 2:
            return False
        names = tables.safe_names(X.columns, self.forbidden_in_names)
        spelt = [str(name) for name in X.columns]
        return names in (spelt, [name.replace(" ", "_") for name in spelt]) and all(
            containers.is_plain_number(dtype) or (dtype == "category" and self.reads_categories)
            for dtype in X.dtypes
        )

    @property
    def reads_categories(self) -> bool:
        """Whether the model, as the user set it, takes pandas categories."""
        return bool(self.params.get("enable_categorical", True))

    def convert(self, X: Any, columns: Columns | None) -> Any:
        """Return `X` as the framework takes it."""
        return X if columns is None else columns.apply(X)

    def drop_stopping(self, settings: dict[str, Any]) -> None:
        """Remove whatever asks for early stopping."""
        for name in self.stop_names:
            settings.pop(name, None)
        if settings.get("callbacks"):
            settings["callbacks"] = list(filterfalse(self.is_stop_callback, settings["callbacks"]))

    def pinned(self, stopped: Boosted) -> dict[str, Any]:
        """Return the settings that would otherwise move with the number of rounds."""
        return {}

    @abstractmethod
    def train(
        self,
        fold: TrainingFold,
        params: dict[str, Any],
        fit_params: dict[str, Any],
        columns: Columns | None,
    ) -> Any:
        """Build the framework's model from `params`, and fit it."""

    @abstractmethod
    def best_iteration(self, fitted: Boosted) -> int:
        """Return the number of rounds with the best score on the stop rows."""

    @abstractmethod
    def scores(self, fitted: Boosted, X: Any) -> Array:
        """Predict converted rows: values, or probabilities of the sorted classes or of class 1."""

    @abstractmethod
    def curves(self, model: Any) -> Mapping[str, Mapping[str, Sequence[float]]]:
        """Return each metric's value per round, for each set of rows."""

    def predict(self, fitted: Boosted, X: Any) -> Array:
        """Return values, or probabilities."""
        scores = np.asarray(self.scores(fitted, self.convert(X, fitted.columns)))
        if fitted.classes is not None and len(fitted.classes) == 1:
            return np.ones((len(scores), 1))
        return (
            np.column_stack([1 - scores, scores])
            if fitted.is_classifier and scores.ndim == 1
            else scores
        )

    def native(self, fitted: Boosted) -> Any:
        """Return the fold's model."""
        return self.estimator(fitted)

    def estimator(self, fitted: Boosted) -> Any:
        """Return the framework's model, wrapped if it knows other labels or columns than yours."""
        classes, columns = fitted.classes, fitted.columns
        same_labels = classes is None or classes.tolist() == list(
            getattr(fitted.model, "classes_", ())
        )
        if same_labels and (columns is None or columns.changes_nothing):
            return fitted.model
        return Adapted(self, fitted, fitted.model, classes)

    def history(self, fitted: Boosted) -> dict[str, list[float]]:
        """Return the training curves."""
        return {
            f"{'train' if rows == 'learn' else 'stop'} {metric}": list(values)
            for rows, metrics in self.curves(fitted.model).items()
            for metric, values in metrics.items()
        }

    def importances(self, fitted: Boosted) -> tuple[None, Array]:
        """Return the framework's own importance of each column."""
        return None, np.asarray(fitted.model.feature_importances_, np.float64)

    def save_fitted(self, fitted: Boosted, folder: Path) -> None:
        """Write the model in the framework's own format."""
        self.write(fitted.model, folder / self.model_file)
        state = {
            "columns": fitted.columns and asdict(fitted.columns),
            "classes": None if fitted.classes is None else fitted.classes.tolist(),
            "is_classifier": fitted.is_classifier,
            "importance_type": getattr(fitted.model, "importance_type", None),
        }
        (folder / "booster.json").write_text(json.dumps(state, default=str), "utf-8")

    @classmethod
    def load_fitted(cls, folder: Path, trust: bool) -> tuple[Self, Boosted]:
        """Read what `save_fitted` wrote. It runs no code."""
        state = json.loads((folder / "booster.json").read_text("utf-8"))
        columns = state["columns"] and Columns(**state["columns"])
        classes = None if state["classes"] is None else np.array(state["classes"])
        template, model = cls.read(folder / cls.model_file, state["is_classifier"])
        if state.get("importance_type"):  # which the frameworks' own formats leave out
            model.importance_type = state["importance_type"]
        return cls(template), Boosted(model, columns, classes, state["is_classifier"])

    def write(self, model: Any, file: Path) -> None:
        """Save the framework's model."""
        model.save_model(str(file))

    @classmethod
    @abstractmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Return an unfitted model of the right kind, and the saved one."""


def _replace(params: dict[str, Any], names: Sequence[str], value: Any) -> None:
    for name in names:
        params.pop(name, None)
    params[names[0]] = value
