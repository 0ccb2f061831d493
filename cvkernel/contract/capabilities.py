"""Make a `Learner` of an adapter. This is the one place that asks an adapter what it has."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Learner
from cvkernel.contract.seeds import global_seed
from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel.data.predictions import Output


class OwnFit(NamedTuple):
    """What a user's adapter fitted, with the copy of the adapter that did it."""

    adapter: Any
    fitted: Any


def learner_of(adapter: Any) -> Learner:
    """Resolve an adapter's capabilities. A built-in one may have more to say, in `__learner__`."""
    learner = _resolve(adapter)
    if not is_built_in(adapter):
        return _with_copies(learner)
    refine: Callable[[Learner], Learner] | None = getattr(adapter, "__learner__", None)
    return learner if refine is None else refine(learner)


def is_built_in(adapter: Any) -> bool:
    """Tell whether the class is one of ours, which keep no state between fits."""
    return type(adapter).__module__.startswith("cvkernel_adapters.")


def _resolve(adapter: Any) -> Learner:
    def own(name: str, default: Any = None) -> Any:
        found = getattr(adapter, name, None)
        return default if found is None else found

    name = own("name")
    return Learner(
        adapter=adapter,
        name=name if isinstance(name, str) else type(adapter).__name__,
        task=own("task"),
        outputs=frozenset(own("outputs", ("values", "proba"))),
        pairwise=bool(own("pairwise")),
        stops_early=bool(own("stops_early")),
        thread_safe=bool(own("thread_safe")),
        interruptible=bool(own("interruptible")),
        exclusive=bool(own("exclusive")),
        threads=own("threads"),
        check=own("check", _nothing),
        notes=own("notes", _no_notes),
        fingerprint=own("fingerprint", partial(_itself, adapter)),
        with_params=partial(_adapted, own("with_params", partial(_with_attributes, adapter))),
        for_fit_params=own("for_fit_params") and partial(_adapted, adapter.for_fit_params),
        shortcuts=own("shortcuts") and _declared_shortcuts,
        fit=adapter.fit,
        refit=own("refit"),
        fit_each_stop=own("refit") and own("fit_each_stop"),
        predict=adapter.predict,
        respond=own("respond", partial(_probabilities, adapter.predict)),
        best_iteration=own("best_iteration", _nothing),
        history=own("history", _no_history),
        importances=own("importances", _nothing),
        native=own("native", _itself),
        estimator=own("estimator"),
        save_fitted=own("load_fitted") and own("save_fitted"),
    )


def _nothing(*_: Any) -> None:
    return None


def _itself(value: Any) -> Any:
    return value


def _no_notes(grouped: bool, timed: bool) -> list[str]:
    return []


def _no_history(fitted: Any) -> dict[str, list[float]]:
    return {}


def _probabilities(
    predict: Callable[[Any, Any], Any], fitted: Any, X: Any, outputs: Collection[Output]
) -> dict[Output, Any]:
    return {"proba": predict(fitted, X)}


def _adapted(make: Callable[[Mapping[str, Any]], Any], params: Mapping[str, Any]) -> Learner:
    return learner_of(make(params))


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


def _with_copies(learner: Learner) -> Learner:
    """Give each fit its own copy of the adapter, so that nothing passes from fold to fold."""

    def on_copy(name: str) -> Any:
        return getattr(learner, name) and partial(_on_copy, name)

    return replace(
        learner,
        check=partial(_check_copy, learner.adapter),
        fit=partial(_fit_copy, learner.adapter, learner.thread_safe),
        refit=learner.refit and partial(_refit_copy, learner.thread_safe),
        fit_each_stop=learner.fit_each_stop
        and partial(_fit_each_copy, learner.adapter, learner.thread_safe),
        predict=on_copy("predict"),
        respond=on_copy("respond"),
        best_iteration=on_copy("best_iteration"),
        history=on_copy("history"),
        importances=on_copy("importances"),
        native=on_copy("native"),
        estimator=on_copy("estimator"),
        save_fitted=on_copy("save_fitted"),
    )


def _copy(adapter: Any) -> Any:
    try:
        return copy.deepcopy(adapter)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"Each fit gets its own copy of the adapter, but {type(adapter).__name__} can't be "
            f"copied: {error}. Create that part inside fit, or give the adapter a __deepcopy__ "
            "that shares it."
        ) from error


def _check_copy(adapter: Any, *arguments: Any) -> list[str] | None:
    return _resolve(_copy(adapter)).check(*arguments)


def _fit_copy(adapter: Any, thread_safe: bool, fold: TrainingFold) -> OwnFit:
    twin = _copy(adapter)
    with nullcontext() if thread_safe else global_seed(fold.seed):
        return OwnFit(twin, twin.fit(fold))


def _fit_each_copy(adapter: Any, thread_safe: bool, fold: TrainingFold) -> list[OwnFit]:
    twin = _copy(adapter)
    with nullcontext() if thread_safe else global_seed(fold.seed):
        return [OwnFit(_copy(twin), fitted) for fitted in twin.fit_each_stop(fold)]


def _refit_copy(thread_safe: bool, fold: TrainingFold, stopped: OwnFit) -> OwnFit:
    with nullcontext() if thread_safe else global_seed(fold.seed):
        return stopped._replace(fitted=stopped.adapter.refit(fold, stopped.fitted))


def _on_copy(name: str, own: OwnFit, *arguments: Any) -> Any:
    return getattr(_resolve(own.adapter), name)(own.fitted, *arguments)


def _declared_shortcuts(learners: Sequence[Learner], folds: FoldSet) -> list[Shortcut]:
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


def _run_declared(run: Any, learners: Sequence[Learner], folds: FoldSet) -> Iterator[Answer]:
    adapters = [learner.adapter for learner in learners]
    if is_built_in(adapters[0]):
        yield from run(adapters, folds)
        return
    twins = _copy(adapters)
    for answer in run(twins, folds):
        yield replace(answer, fitted=OwnFit(twins[answer.member], answer.fitted))
