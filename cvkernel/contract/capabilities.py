"""Make a `Learner` of an adapter. This is the one place that asks an adapter what it has."""

import copy
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cvkernel.contract.fold import TrainingFold, WatchedFold
from cvkernel.contract.learner import Fitted, Importances, Learner, OuterLearner
from cvkernel.contract.seeds import global_seed
from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel.data.predictions import Output
from cvkernel.data.records import field_values
from cvkernel.data.targets import Task
from cvkernel.data.text.readings import Readings


def learner_of(adapter: Any) -> Learner:
    """Return an adapter's learner. Unless the adapter is ours, each fit gets its own copy."""
    learner = _direct(adapter)
    return learner if is_built_in(adapter) else CopyingLearner(learner)


def is_built_in(adapter: Any) -> bool:
    """Tell whether the class is one of ours, which keep no state between fits."""
    return type(adapter).__module__.startswith("cvkernel_adapters.")


def _direct(adapter: Any) -> Learner:
    """Return a learner that calls this very adapter. Ours and their subclasses make their own."""
    return adapter.__learner__() if hasattr(adapter, "__learner__") else AdapterLearner(adapter)


class AdapterLearner(Learner):
    """Calls an adapter's two methods, and each optional one that it has."""

    def __init__(self, adapter: Any):
        def own(name: str) -> Any:
            return getattr(adapter, name, None)

        name = own("name")
        super().__init__(
            adapter=adapter,
            name=name if isinstance(name, str) else type(adapter).__name__,
            task=own("task"),
            outputs=Learner.outputs if own("outputs") is None else frozenset(adapter.outputs),
            pairwise=bool(own("pairwise")),
            thread_safe=bool(own("thread_safe")),
            holds_gil=bool(own("holds_gil")),
            interruptible=bool(own("interruptible")),
            exclusive=bool(own("exclusive")),
            threads=own("threads"),
            stops_early=bool(own("stops_early")),
            can_refit=bool(own("refit")),
            can_fit_each_stop=bool(own("refit") and own("fit_each_stop")),
            can_save=bool(own("save_fitted") and own("load_fitted")),
            has_shortcuts=bool(own("shortcuts")),
        )

    def _has(self, method: str) -> bool:
        return getattr(self.adapter, method, None) is not None

    def with_params(self, params: Mapping[str, Any]) -> Learner:
        if self._has("with_params"):
            return learner_of(self.adapter.with_params(params))
        return learner_of(_with_attributes(self.adapter, params))

    def given(self, params: Mapping[str, Any] | None) -> Learner:
        if params and self._has("for_fit_params"):
            return learner_of(self.adapter.for_fit_params(params))
        return self

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        notes = self.adapter.check(X, task, weighted, params) if self._has("check") else None
        return notes if isinstance(notes, list) else []

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        return self.adapter.__read_text__(X, params) if self._has("__read_text__") else None

    def notes(self, grouped: bool, timed: bool) -> list[str]:
        return list(self.adapter.notes(grouped, timed)) if self._has("notes") else []

    def fingerprint(self) -> Any:
        return self.adapter.fingerprint() if self._has("fingerprint") else self.adapter

    @staticmethod
    def shortcuts(learners: Sequence[Learner], folds: FoldSet) -> list[Shortcut]:
        """Ask each class of adapter about its own candidates."""
        kinds: dict[type, list[int]] = {}
        for position, learner in enumerate(learners):
            kinds.setdefault(type(learner.adapter), []).append(position)
        found = []
        for positions in kinds.values():
            adapters = [learners[position].adapter for position in positions]
            found += [
                replace(shortcut.among(positions), run=partial(_run_declared, shortcut.run))
                for shortcut in adapters[0].shortcuts(adapters, folds)
            ]
        return found

    def fit(self, fold: TrainingFold) -> Fitted:
        return self.adapter.fit(fold)

    def refit(self, fold: TrainingFold, stopped: Fitted) -> Fitted:
        return self.adapter.refit(fold, stopped)

    def fit_each_stop(self, fold: TrainingFold) -> list[Fitted]:
        return list(self.adapter.fit_each_stop(fold))

    def predict(self, fitted: Fitted, X: Any) -> Any:
        return self.adapter.predict(fitted, X)

    def respond(self, fitted: Fitted, X: Any, outputs: Collection[Output]) -> Mapping[Output, Any]:
        if self._has("respond"):
            return dict(self.adapter.respond(fitted, X, outputs))
        return {"proba": self.predict(fitted, X)}

    def best_iteration(self, fitted: Fitted) -> int | None:
        return self.adapter.best_iteration(fitted) if self._has("best_iteration") else None

    def history(self, fitted: Fitted) -> dict[str, list[float]]:
        return self.adapter.history(fitted) if self._has("history") else {}

    def importances(self, fitted: Fitted) -> Importances | None:
        return self.adapter.importances(fitted) if self._has("importances") else None

    def native(self, fitted: Fitted) -> Any:
        return self.adapter.native(fitted) if self._has("native") else fitted

    def estimator(self, fitted: Fitted) -> Any:
        return None

    def save_fitted(self, fitted: Fitted, folder: Path) -> None:
        self.adapter.save_fitted(fitted, folder)


class OwnFit(NamedTuple):
    """What a user's adapter fitted, with the copy of the adapter that did it."""

    adapter: Any
    fitted: Any


class CopyingLearner(OuterLearner):
    """Gives each fit its own copy of a user's adapter, so that nothing passes from fold to fold."""

    shortcuts = staticmethod(AdapterLearner.shortcuts)

    def inner_fit(self, fitted: OwnFit) -> tuple[Learner, Fitted]:
        return _direct(fitted.adapter), fitted.fitted

    def given(self, params: Mapping[str, Any] | None) -> Learner:
        learner = self.inner.given(params)
        return self if learner is self.inner else learner

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        return _direct(_copy(self.adapter)).check(X, task, weighted, params)

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        return self.inner.read_text(X, params)

    @contextmanager
    def _fitting(self, fold: TrainingFold) -> Iterator[TrainingFold]:
        """Seed the global generators, and refuse a fit that drops the weights or the parameters."""
        given = {"sample_weight"} if fold.sample_weight is not None else set()
        if fold.params and getattr(self.adapter, "for_fit_params", None) is None:
            given.add("params")
        fields: dict[str, Any] = {**field_values(fold), "unread": given}
        with nullcontext() if self.thread_safe else global_seed(fold.seed):
            yield WatchedFold(**fields) if given else fold
        if given and not fold.cancelled.is_set():
            raise ValueError(
                f"The fit never read fold.{min(given)}, so the model ignores what you passed. "
                f"Apply it there. To fit without it on purpose, write `_ = fold.{min(given)}`."
            )

    def fit(self, fold: TrainingFold) -> OwnFit:
        twin = _direct(_copy(self.adapter))
        with self._fitting(fold) as rows:
            return OwnFit(twin.adapter, twin.fit(rows))

    def refit(self, fold: TrainingFold, stopped: OwnFit) -> OwnFit:
        twin, fitted = self.inner_fit(stopped)
        with self._fitting(fold) as rows:
            return OwnFit(twin.adapter, twin.refit(rows, fitted))

    def fit_each_stop(self, fold: TrainingFold) -> list[Fitted]:
        twin = _direct(_copy(self.adapter))
        with self._fitting(fold) as rows:
            return [OwnFit(_copy(twin.adapter), fitted) for fitted in twin.fit_each_stop(rows)]

    def save_fitted(self, fitted: OwnFit, folder: Path) -> None:
        _direct(fitted.adapter).save_fitted(fitted.fitted, folder)


def _with_attributes(adapter: Any, params: Mapping[str, Any]) -> Any:
    if unknown := [name for name in params if not hasattr(adapter, name)]:
        kind = type(adapter).__name__
        raise ValueError(f"{kind} has no attribute {unknown[0]!r} to search over.")
    if dataclasses.is_dataclass(adapter) and not isinstance(adapter, type):
        return replace(adapter, **params)
    twin = copy.copy(adapter)
    for name, value in params.items():
        setattr(twin, name, value)
    return twin


def _copy(adapter: Any) -> Any:
    try:
        return copy.deepcopy(adapter)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"Each fit gets its own copy of the adapter, but {type(adapter).__name__} can't be "
            f"copied: {error}. Create that part inside fit, or give the adapter a __deepcopy__ "
            "that shares it."
        ) from error


def _run_declared(run: Any, learners: Sequence[Learner], folds: FoldSet) -> Iterator[Answer]:
    adapters = [learner.adapter for learner in learners]
    if is_built_in(adapters[0]):
        yield from run(adapters, folds)
        return
    twins = _copy(adapters)
    for answer in run(twins, folds):
        yield replace(answer, fitted=OwnFit(twins[answer.member], answer.fitted))
