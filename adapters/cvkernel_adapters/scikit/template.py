"""What is the same for all that is fitted through its own method: a step, or a whole estimator."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.job import per_row_params
from cvkernel.contract.learner import Learner
from cvkernel.data import containers
from cvkernel.data.columns import require_columns
from cvkernel.data.kinds import column_kinds
from cvkernel.data.rows import count_rows
from cvkernel.data.targets import Task
from cvkernel.data.text.readings import Readings
from cvkernel_adapters.boosters.offsets import refuse_offset_params
from cvkernel_adapters.scikit import settings, trained
from cvkernel_adapters.scikit.base import adapt_as, refuse_stop_rows
from cvkernel_adapters.scikit.conventions import SCIKIT_LEARN, FitContext
from cvkernel_adapters.scikit.histogram import is_histogram_booster
from cvkernel_adapters.scikit.threads import is_thread_safe
from cvkernel_adapters.scikit.wrappers import inner_folds, members, weights
from cvkernel_adapters.scikit.wrappers.proxy import MemberProxy, needs_proxy
from cvkernel_adapters.shortcuts.wrappers.opening import opened

_NEW_ROW_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_FORESTS = "sklearn.ensemble._forest"
_TEXT = "sklearn.feature_extraction"


@dataclass(frozen=True, eq=False)
class Template:
    """An unfitted `model`, with `position` steps before it if it is a pipeline that ends one."""

    model: Any
    context: FitContext
    position: int = 0

    @cached_property
    def components(self) -> list[Any]:
        """The estimators that a fit of the model fits, outermost first."""
        return settings.components(self.model)

    @cached_property
    def thread_safe(self) -> bool:
        """Whether every component is known to use no shared generator."""
        return is_thread_safe(self.components)

    @property
    def reads_text(self) -> bool:
        """Whether a component splits text into words, which is all Python."""
        return any(type(part).__module__.startswith(_TEXT) for part in self.components)

    @cached_property
    def boosters(self) -> list[Learner]:
        """The learners of the boosters inside the model."""
        found = filter(_is_any_booster, self.components[1:])
        return [adapt_as(booster, self.context.conventions) for booster in found]

    @property
    def exclusive(self) -> bool:
        """Whether a booster inside takes the whole GPU."""
        return any(booster.exclusive for booster in self.boosters)

    @property
    def threads(self) -> int | None:
        """The most threads that the user asked of a booster inside."""
        return max((booster.threads or 0 for booster in self.boosters), default=0) or None

    def check(self, X: Any, task: Task | None, params: Mapping[str, Any]) -> list[str]:
        """Refuse what would leak or be ignored, and return notes on what might."""
        if not self.context.conventions.guard:
            return []
        refuse_stop_rows(params)
        if not any(type(part).__module__ == "sklearn.dummy" for part in self.components):
            require_columns(X if settings.is_scikit(self.model) else None)
        notes = trained.check(self.model, self.components)
        if self.boosters:
            notes += self._check_boosters(X, params)
        return notes

    def refuse_offsets(self, X: Any, params: Mapping[str, Any]) -> None:
        """Refuse a value per row that predictions need too, also where scikit-learn drops it."""
        if params and any(map(settings.is_booster, self.components)):
            refuse_offset_params(params)
        if X is None:
            per_row = {name for name, value in params.items() if getattr(value, "shape", ())}
        else:
            per_row = set(per_row_params(params, count_rows(X))) if params else set()
        for path, part, method in product(sorted(per_row), self.components, _NEW_ROW_METHODS):
            name, own = path.rpartition("__")[2], getattr(part, method, None)
            if own and name != "sample_weight" and name in inspect.signature(own).parameters:
                raise ValueError(
                    f"{type(part).__name__}.{method} takes {name} too, but the scored rows would "
                    "go without it. Make it a column of X, and pass that to both methods in "
                    "a function of the fold."
                )

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        """Tell how the text in `X` is read for the first booster inside that is sure to get it."""
        own = {name.rpartition("__")[2]: value for name, value in params.items()}
        found = filter(_is_any_booster, members.given_the_columns(self.model)[1:])
        booster = next(found, None)
        return (
            None
            if booster is None
            else adapt_as(booster, self.context.conventions).read_text(X, own)
        )

    def _check_boosters(self, X: Any, params: Mapping[str, Any]) -> list[str]:
        own = {name.rpartition("__")[2]: value for name, value in params.items()}
        get_X = set(map(id, members.given_the_columns(self.model)))
        get_no_stop_rows = set(map(id, members.fitted_by_libraries(self.model)))
        models, notes = filter(_is_any_booster, self.components[1:]), []
        for model, booster in zip(models, self.boosters, strict=True):
            learner = booster.given(own)
            notes += learner.check(X if id(model) in get_X else None, None, False, own)
            notes += learner.notes(False, False)
            if (
                id(model) in get_no_stop_rows
                and settings.is_booster(model)
                and self._may_stop(learner)
            ):
                raise ValueError(
                    f"{learner.name} is set to stop early, but stop rows can't reach it inside "
                    f"{type(self.model).__name__}. Give it a fixed number of rounds there, or use "
                    "it alone or at the end of a plain pipeline, with metadata routing off. "
                    "`search` can tune it as it stops."
                )
        return notes

    def _may_stop(self, booster: Learner) -> bool:
        """Tell whether a booster is set to stop early, or a search's grid would set it to."""
        choices = (
            {path.rpartition("__")[2]: value}
            for part in members.fitted_by_libraries(self.model)
            for path, values in settings.searched(part)
            if isinstance(values, list | tuple)
            for value in values
        )
        is_set = getattr(booster.adapter, "is_set_to_stop", lambda params: False)
        return booster.stops_early or any(map(is_set, choices))

    def params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return fit parameters that one fit may change, as SGD does its `coef_init`."""
        return (
            copy.deepcopy({**params}) if params and self.context.conventions.guard else {**params}
        )

    @contextmanager
    def fitting(self, fold: TrainingFold, seed: int) -> Iterator[Any]:
        """Yield a copy to fit, with the seed, and with the fold's threads, groups and times."""
        model, is_seeded = settings.copy_of(self.model), self.context.conventions.seed
        if is_seeded:
            settings.fill_in(model, seed, fold.threads, self.position)
            inner_folds.inherit(model, fold)
        has_proxies = len(self.components) > 1 and self._put_proxies(model, fold)
        shortcuts = fold.shortcuts if len(self.components) > 1 and not fold.params else None
        with (
            self.context.fitting(model, seed, fold.threads, self.thread_safe),
            opened(model, shortcuts, is_weighted=fold.sample_weight is not None),
        ):
            yield model
        if has_proxies:
            members.replace_throughout(model, _released)
        if is_seeded and any(type(part).__module__ == _FORESTS for part in self.components):
            members.replace_throughout(model, _with_serial_forests)

    def _put_proxies(self, model: Any, fold: TrainingFold) -> bool:
        """Replace the components that their wrappers could not fit, and tell whether any were."""
        conventions = self.context.conventions
        renames_weights = conventions.adapt and not self.context.is_routed
        is_weighted = renames_weights and fold.sample_weight is not None
        if not (self.boosters or is_weighted):
            return False
        parts = members.fitted_by_libraries(model)
        chosen = {
            id(part)
            for part in filter(_is_any_booster, parts[1:])
            if needs_proxy(part, fold.X, fold.y)
        }
        for part in parts if is_weighted else ():
            chosen.update(map(id, weights.members_to_rename_for(part)))
        if not chosen:
            return False
        readings = fold.text_readings() if self.boosters else Readings()
        # Otherwise the two kinds of run agree, and scikit-learn's leaves more as it is.
        has_text = containers.is_table(fold.X) and "text" in column_kinds(fold.X)
        conventions = conventions if readings.columns or has_text else SCIKIT_LEARN

        def change(value: Any) -> Any:
            return MemberProxy(value, readings, conventions) if id(value) in chosen else value

        for wrapper in filter(members.known_fit, parts):
            members.replace_inside(wrapper, change)
        return True


def _is_any_booster(model: Any) -> bool:
    return settings.is_booster(model) or is_histogram_booster(model)


def _released(value: Any) -> Any:
    return value.released() if isinstance(value, MemberProxy) else value


def _with_serial_forests(value: Any) -> Any:
    if type(value).__module__ == _FORESTS:
        value.n_jobs = None  # on threads, a forest adds up its trees in any order
    return value
