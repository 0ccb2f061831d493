"""`Learner`: all that the engine knows of a model."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task, TaskHint, predicts_classes
from cvkernel.kernels.jit import Array

Fitted = Any
"""Whatever `fit` returned. Only the same learner's other functions look inside it."""
Importances = tuple[Sequence[Any] | None, Array] | tuple[Sequence[Any] | None, Array, str]
"""The features' names, a value for each, and perhaps what the values measure."""
FindShortcuts = Callable[[Sequence["Learner"], FoldSet], Sequence[Shortcut]]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Learner:
    """An adapter with each optional capability resolved or defaulted.

    The fields mean what the capabilities of the same names do in docs/adapters.md. `adapter` is
    there to be saved and named, never to be called. `model` is the unfitted model that each fit
    copies, if it is one of our own adapters that does so. A pipeline has its `first` step.
    `fitted_classes` gives the sorted labels behind the columns of `respond`, if the model says.
    `fixed_labels` are those that it predicts whatever `y` holds, as an outlier detector does.
    `check_new_rows` refuses rows that it could not predict.
    """

    adapter: Any
    name: str
    task: TaskHint | None
    outputs: frozenset[Output]
    pairwise: bool
    stops_early: bool
    thread_safe: bool
    interruptible: bool
    exclusive: bool
    threads: int | None

    check: Callable[[Any, Task | None, bool, Mapping[str, Any]], list[str] | None]
    notes: Callable[[bool, bool], list[str]]
    fingerprint: Callable[[], Any]
    with_params: Callable[[Mapping[str, Any]], "Learner"]
    for_fit_params: Callable[[Mapping[str, Any]], "Learner"] | None
    shortcuts: FindShortcuts | None

    fit: Callable[[TrainingFold], Fitted]
    refit: Callable[[TrainingFold, Fitted], Fitted] | None
    fit_each_stop: Callable[[TrainingFold], list[Fitted]] | None
    predict: Callable[[Fitted, Any], Any]
    respond: Callable[[Fitted, Any, Collection[Output]], Mapping[Output, Any]]
    best_iteration: Callable[[Fitted], int | None]
    history: Callable[[Fitted], dict[str, list[float]]]
    importances: Callable[[Fitted], Importances | None]
    native: Callable[[Fitted], Any]
    estimator: Callable[[Fitted], Any] | None
    save_fitted: Callable[[Fitted, Path], None] | None

    fitted_classes: Callable[[Fitted], Array | None] | None = None
    fixed_labels: tuple[Any, ...] | None = None
    check_new_rows: Callable[[Any], object] | None = None
    model: Any = None
    sklearn_compat: bool = False
    first: "Step | None" = None

    @property
    def label(self) -> str:
        """The adapter and, if it wraps one, its model, for an error message."""
        kind = type(self.adapter).__name__
        return kind if self.name == kind else f"{kind}({self.name})"

    def given(self, params: Mapping[str, Any] | None) -> "Learner":
        """Return the learner for these fit parameters, which may ask for early stopping."""
        return self.for_fit_params(params) if params and self.for_fit_params else self

    def answer(
        self, fitted: Fitted, X: Any, task: Task, outputs: Collection[Output]
    ) -> Mapping[Output, Any]:
        """Return what a fitted model says about `X`, unchecked."""
        if predicts_classes(task):
            return self.respond(fitted, X, outputs)
        scores = self.respond(fitted, X, ["decision"]) if "decision" in outputs else {}
        return {**scores, "values": self.predict(fitted, X)}


@dataclass(frozen=True, eq=False)
class Step:
    """The first step of a pipeline, and the learner of the `rest`.

    `fit` returns a fitted copy of the unfitted `model`, with the fold that the rest is fitted on.
    `transform` passes other rows through that.
    """

    model: Any
    fit: Callable[[TrainingFold], tuple[Any, TrainingFold]]
    transform: Callable[[Any, Any], Any]
    rest: Learner


class Stages(NamedTuple):
    """What a learner with a `first` step fits, where the `rest` was fitted on these `classes`."""

    step: Any
    rest: Fitted
    classes: Array | None


def find_shortcuts(learners: Sequence[Learner], folds: FoldSet) -> Iterator[Shortcut]:
    """Yield the shortcuts for some candidates. Each takes other members, by their positions."""
    if (target := folds.job.target) is not None and target.task in ("ranking", "custom"):
        return
    kinds: dict[FindShortcuts, list[int]] = {}
    for position, learner in enumerate(learners):
        if learner.shortcuts is not None and not learner.pairwise:
            kinds.setdefault(learner.shortcuts, []).append(position)
    for find, positions in kinds.items():
        for shortcut in find([learners[position] for position in positions], folds):
            yield shortcut.among(positions)
