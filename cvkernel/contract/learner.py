"""`Learner`: all that the engine knows of a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data.predictions import Output
from cvkernel.data.records import field_values
from cvkernel.data.targets import Task, TaskHint, predicts_classes
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.jit import Array

Fitted = Any
"""Whatever `fit` returned. Only the same learner's other methods look inside it."""
Importances = tuple[Sequence[Any] | None, Array] | tuple[Sequence[Any] | None, Array, str]
"""The features' names, a value for each, and perhaps what the values measure."""


@dataclass(eq=False, repr=False, kw_only=True)
class Learner(ABC):
    """A way to fit and to predict. Its fields and methods mean what docs/adapters.md says.

    `adapter` is there to be saved and named. `model` is the unfitted model that each fit copies,
    if one of our own adapters does so. A pipeline has its `first` step. Unless it `is_seeded`, a
    fit leaves unset seeds to the global generators, as scikit-learn does. `fixed_labels` are those
    that it predicts whatever `y` holds, as an outlier detector does. If the `task_is_guessed`, what
    the user declares overrules it.
    """

    adapter: Any
    name: str
    task: TaskHint | None = None
    task_is_guessed: bool = False
    outputs: frozenset[Output] = frozenset(("values", "proba"))
    pairwise: bool = False
    thread_safe: bool = False
    holds_gil: bool = False
    interruptible: bool = False
    exclusive: bool = False
    threads: int | None = None
    stops_early: bool = False
    can_refit: bool = False
    can_fit_each_stop: bool = False
    can_save: bool = False
    has_shortcuts: bool = False
    is_seeded: bool = True
    fixed_labels: tuple[Any, ...] | None = None
    model: Any = None
    first: "Step | None" = None

    @property
    def label(self) -> str:
        """The adapter and, if it wraps one, its model, for an error message."""
        kind = type(self.adapter).__name__
        return kind if self.name == kind else f"{kind}({self.name})"

    def stages(self) -> list["Learner"]:
        """List this learner, and the one that starts after each of its steps."""
        return [self] if self.first is None else [self, *self.first.rest.stages()]

    def changed(self, **fields: Any) -> Self:
        """Return a copy with other values in these fields."""
        twin = copy.copy(self)
        vars(twin).update(fields)
        return twin

    @abstractmethod
    def with_params(self, params: Mapping[str, Any]) -> "Learner":
        """Return the learner of a search's candidate."""

    def given(self, params: Mapping[str, Any] | None) -> "Learner":
        """Return the learner for these fit parameters, which may ask for early stopping."""
        return self

    @abstractmethod
    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        """Refuse what can't be fitted, and return notes on the rest."""

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        """Tell how the text in `X` is read for the model, unless the model reads it itself."""
        return None

    def check_new_rows(self, X: Any) -> None:  # noqa: B027
        """Refuse rows that could not be predicted."""

    @abstractmethod
    def notes(self, grouped: bool, timed: bool) -> list[str]:
        """Return lines for the summary."""

    @abstractmethod
    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""

    @staticmethod
    def shortcuts(learners: Sequence["Learner"], folds: FoldSet) -> Sequence[Shortcut]:
        """Find shortcuts for the candidates that have this same function, if `has_shortcuts`."""
        return []

    def quicker_settings(self, folds: FoldSet) -> str | None:
        """Describe a small change with which a shortcut would speed up these fits."""
        return None

    @abstractmethod
    def fit(self, fold: TrainingFold) -> Fitted:
        """Fit a new model."""

    @abstractmethod
    def refit(self, fold: TrainingFold, stopped: Fitted) -> Fitted:
        """Fit for the rounds that an earlier fit found, if it `can_refit`."""

    @abstractmethod
    def fit_each_stop(self, fold: TrainingFold) -> list[Fitted]:
        """Return a fit for each set of stop rows, if it `can_fit_each_stop`."""

    @abstractmethod
    def predict(self, fitted: Fitted, X: Any) -> Any:
        """Return values, or probabilities."""

    @abstractmethod
    def respond(self, fitted: Fitted, X: Any, outputs: Collection[Output]) -> Mapping[Output, Any]:
        """Return a classifier's labels, probabilities or decision values."""

    def answer(
        self, fitted: Fitted, X: Any, task: Task, outputs: Collection[Output]
    ) -> Mapping[Output, Any]:
        """Return what a fitted model says about `X`, unchecked."""
        if predicts_classes(task):
            return self.respond(fitted, X, outputs)
        scores = self.respond(fitted, X, ["decision"]) if "decision" in outputs else {}
        return {**scores, "values": self.predict(fitted, X)}

    def fitted_classes(self, fitted: Fitted) -> Array | None:
        """Return the sorted labels behind the columns of `respond`, if the model says."""
        return None

    @abstractmethod
    def best_iteration(self, fitted: Fitted) -> int | None:
        """Return the rounds that early stopping kept."""

    @abstractmethod
    def history(self, fitted: Fitted) -> dict[str, list[float]]:
        """Return the training curves."""

    @abstractmethod
    def importances(self, fitted: Fitted) -> Importances | None:
        """Return the model's own importances."""

    @abstractmethod
    def native(self, fitted: Fitted) -> Any:
        """Return the framework's own model."""

    @abstractmethod
    def estimator(self, fitted: Fitted) -> Any:
        """Return the fit as a scikit-learn estimator, or None if its adapter makes none."""

    def save_fitted(self, fitted: Fitted, folder: Path) -> None:
        """Write the fit without pickle, if it `can_save`."""
        raise NotImplementedError


class OuterLearner(Learner):
    """A learner around an `inner` one, which answers for it wherever it has nothing to add."""

    def __init__(self, inner: Learner, **own: Any):
        super().__init__(**field_values(inner) | own)
        self.inner = inner

    @abstractmethod
    def inner_fit(self, fitted: Fitted) -> tuple[Learner, Fitted]:
        """Return the fit that lies inside one of ours, with its learner."""

    def with_params(self, params: Mapping[str, Any]) -> Learner:
        return self.inner.with_params(params)

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        return self.inner.check(X, task, weighted, params)

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        return self.inner.notes(grouped, timed)

    def fingerprint(self) -> Any:
        return self.inner.fingerprint()

    def refit(self, fold: TrainingFold, stopped: Fitted) -> Fitted:
        return self.inner.refit(fold, stopped)

    def fit_each_stop(self, fold: TrainingFold) -> list[Fitted]:
        return self.inner.fit_each_stop(fold)

    def predict(self, fitted: Fitted, X: Any) -> Any:
        learner, fitted = self.inner_fit(fitted)
        return learner.predict(fitted, X)

    def respond(self, fitted: Fitted, X: Any, outputs: Collection[Output]) -> Mapping[Output, Any]:
        learner, fitted = self.inner_fit(fitted)
        return learner.respond(fitted, X, outputs)

    def best_iteration(self, fitted: Fitted) -> int | None:
        learner, fitted = self.inner_fit(fitted)
        return learner.best_iteration(fitted)

    def history(self, fitted: Fitted) -> dict[str, list[float]]:
        learner, fitted = self.inner_fit(fitted)
        return learner.history(fitted)

    def importances(self, fitted: Fitted) -> Importances | None:
        learner, fitted = self.inner_fit(fitted)
        return learner.importances(fitted)

    def native(self, fitted: Fitted) -> Any:
        learner, fitted = self.inner_fit(fitted)
        return learner.native(fitted)

    def estimator(self, fitted: Fitted) -> Any:
        learner, fitted = self.inner_fit(fitted)
        return learner.estimator(fitted)


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """An unfitted `model` with `position` steps before it, and the learner of the `rest`."""

    model: Any
    position: int
    rest: Learner

    @abstractmethod
    def fit(self, fold: TrainingFold) -> tuple[Any, TrainingFold]:
        """Return a fitted copy of the model, and the fold that the rest is fitted on."""

    @abstractmethod
    def transform(self, step: Any, X: Any) -> Any:
        """Pass rows that are not trained on through the fitted step."""


class Stages(NamedTuple):
    """What a learner with a `first` step fits, where the `rest` was fitted on these `classes`."""

    step: Any
    rest: Fitted
    classes: Array | None


def find_shortcuts(learners: Sequence[Learner], folds: FoldSet) -> Iterator[Shortcut]:
    """Yield the shortcuts for some candidates. Each takes other members, by their positions."""
    if (target := folds.job.target) is not None and target.task in ("ranking", "custom"):
        return
    kinds: dict[Any, list[int]] = {}
    for position, learner in enumerate(learners):
        if learner.has_shortcuts and not learner.pairwise:
            kinds.setdefault(learner.shortcuts, []).append(position)
    for find, positions in kinds.items():
        for shortcut in find([learners[position] for position in positions], folds):
            yield shortcut.among(positions)
