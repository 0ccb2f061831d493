"""How a shortcut says what it takes. Whatever it doesn't name takes the plain path."""

import numbers
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvkernel.contract.learner import Learner, Stages
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit.cloning import has_own_clone, parameter_names
from cvkernel_adapters.scikit.settings import is_scikit, settings_of

Allowed = Callable[[Any], bool]
Run = Callable[[Sequence["Member"], FoldSet], Iterable[Answer]]


def anything(value: Any) -> bool:
    """Allow any value, for a setting that changes nothing or that the model itself applies."""
    return True


def nothing(value: Any) -> bool:
    """Allow no value."""
    return False


def any_value(names: str) -> dict[str, Allowed]:
    """Allow `anything` for each of these settings, which have spaces between them."""
    return dict.fromkeys(names.split(), anything)


class OneOf:
    """Allows some `choices`, of their own types. A summary may suggest the first."""

    def __init__(self, *choices: Any):
        self.choices, self._keys = choices, {key_of(choice) for choice in choices}

    def __call__(self, value: Any) -> bool:
        return key_of(value.item() if isinstance(value, np.generic) else value) in self._keys


def one_of(*choices: Any) -> Allowed:
    """Allow these values."""
    return OneOf(*choices)


def only(**values: Any) -> dict[str, Allowed]:
    """Allow one value for each of these settings."""
    return {name: one_of(value) for name, value in values.items()}


def number(least: float = 0, most: float = 1e300) -> Allowed:
    """Allow a real number between the bounds."""
    return lambda value: isinstance(value, numbers.Real) and least <= float(value) <= most


def count(value: Any) -> bool:
    """Allow a positive integer."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) > 0


def seed(value: Any) -> bool:
    """Allow no seed or a valid number, but not a generator, which has a state."""
    return value is None or (isinstance(value, int | np.integer) and 0 <= int(value) < 2**32)


def flag(value: Any) -> bool:
    """Allow True and False."""
    return isinstance(value, bool | np.bool_)


@dataclass(frozen=True, eq=False)
class Takes:
    """One step of a model: its exact `classes`, as "package.Class", and the settings it may have.

    The members of a shortcut may differ in the settings that `vary`, and agree in those that it
    `allows`. Each is stated with the values that the shortcut implements, since a default may
    change from release to release. A model with `others` is not taken, unless those are allowed.
    `classes=None` takes any estimator, for a shortcut that calls the estimator's own methods.

    `ignores` names the settings that change nothing in a model, given its others.

    To be compared with a real fit, a model gets each of the `trials` in turn, of which it takes the
    settings that it has. They make it small, and make members that have work to share.
    """

    classes: Collection[str] | None
    vary: Mapping[str, Allowed] = field(default_factory=dict)
    allows: Mapping[str, Allowed] = field(default_factory=dict)
    optional: bool = False
    others: Allowed = nothing
    trials: Sequence[Mapping[str, Any]] = ({},)
    ignores: Callable[[Any], Collection[str]] | None = None

    def accepts(self, model: Any) -> bool:
        """Tell whether a model is of an exact class, with allowed settings and no hook."""
        if self.classes is None:
            return True
        if class_name(model) not in self.classes or (is_scikit(model) and _hooks(model)):
            return False
        return not self.refused(model)

    def refused(self, model: Any) -> dict[str, Allowed]:
        """Return the settings whose values are not allowed, each with what is."""
        return {
            name: allowed
            for name, value in parameters(model).items()
            if not (allowed := self.vary.get(name) or self.allows.get(name, self.others))(value)
        }

    def ignored(self, model: Any) -> Collection[str]:
        """Name the settings that have no effect on a model."""
        return () if self.ignores is None else self.ignores(model)

    def in_effect(self, model: Any) -> dict[str, Any]:
        """Return a model's other settings."""
        ignored = self.ignored(model)
        return {name: value for name, value in parameters(model).items() if name not in ignored}

    def family(self, model: Any) -> Any:
        """Return what the members of one shortcut have in common."""
        if self.classes is None or model is None:
            return key_of(model)
        fixed = {name: v for name, v in self.in_effect(model).items() if name not in self.vary}
        return type(model), key_of(fixed)


@dataclass(frozen=True, eq=False)
class Member:
    """A candidate that a declaration took.

    `models` has an unfitted model for each of its steps, or None for an optional one that is
    absent. `learners` has the learner that starts at each. `rest` is what follows them, if any.
    """

    learner: Learner
    models: tuple[Any, ...]
    learners: tuple[Learner | None, ...]
    rest: Learner | None

    def assemble(self, parts: Sequence[Any], classes: Array | None) -> Any:
        """Return what the plain path would, from each step fitted, and then any rest fitted."""
        present = [p for p, m in zip(parts, (*self.models, True), strict=False) if m is not None]
        fitted = present.pop()
        for part in reversed(present):
            fitted = Stages(part, fitted, classes)
        return fitted


def _always(members: Sequence[Member], folds: FoldSet) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Declaration:
    """A shortcut for models that start with these `steps`.

    The last of them is the model's last, unless the shortcut `leaves_rest` of a pipeline to the
    matcher. It needs `least` members, and data that `suits` it: one that would be slower declines
    there. `run` gets all folds at once if it `joins_folds`, and else one at a time. `start` may
    stand in for it, to make a `run` that holds what the folds of one job share. One that
    `calls_own_fit` of the last model runs where that model would.

    It is compared with a small real fit on releases that are newer than those tested, and on all
    releases if it is `always_compared`. For a slow run's summary, it may name settings that a
    member `is_quicker_with`.

    If it has `kernels` that are slow to compile, that gives the name of their set in
    `cvkernel/compiling.py`, and a guess at the seconds of a member's ordinary fit. Those stand in
    until the set is compiled. The guess is infinite where they would change what `seed` gives.
    """

    name: str
    steps: tuple[Takes, ...]
    run: Run | None = None
    start: Callable[[Sequence[Member], FoldSet], Run] | None = None
    suits: Callable[[Sequence[Member], FoldSet], bool] = _always
    least: int = 1
    joins_folds: bool = False
    leaves_rest: bool = False
    calls_own_fit: bool = False
    always_compared: bool = False
    is_quicker_with: Callable[[Member, FoldSet], Mapping[str, Any]] = lambda *_: {}
    kernels: Callable[[Member, FoldSet], tuple[str, float]] | None = None

    def runner(self, members: Sequence[Member], folds: FoldSet) -> Run:
        """Return the `run` for one job."""
        run = self.start(members, folds) if self.start else self.run
        assert run is not None
        return run

    def take(self, learner: Learner) -> Member | None:
        """Match the steps against the start of a learner, or return None."""
        models: list[Any] = []
        learners: list[Learner | None] = []
        current: Learner | None = learner
        for position, takes in enumerate(self.steps, 1):
            ends = position == len(self.steps) and not self.leaves_rest
            first = None if current is None else current.first
            model = (current and current.model) if ends else (first and first.model)
            if model is not None and takes.accepts(model):
                models.append(model)
                learners.append(current)
                current = None if first is None else first.rest
            elif takes.optional:
                models.append(None)
                learners.append(None)
            else:
                return None
        return Member(learner, tuple(models), tuple(learners), current)

    def family(self, member: Member) -> Any:
        """Return what the members of one shortcut have in common."""
        return tuple(map(Takes.family, self.steps, member.models))


def class_name(model: Any) -> str:
    """Name a model's own class with its top-level package, which tells it from a subclass."""
    return f"{type(model).__module__.partition('.')[0]}.{type(model).__name__}"


def key_of(value: Any) -> Any:
    """Return a key that equals another only if the two values are sure to act alike.

    Plain values, containers and scikit-learn's objects count by content, and all else by identity.
    """
    if value is None or isinstance(value, str | bytes | int | type):
        return type(value), value
    if isinstance(value, float | np.generic):
        return type(value), np.array(value).tobytes()
    if type(value) in (list, tuple):
        return type(value), *map(key_of, value)
    if type(value) is dict:
        return dict, *((key_of(name), key_of(item)) for name, item in value.items())
    if type(value) is np.ndarray:
        content = key_of(value.tolist()) if value.dtype.hasobject else value.tobytes()
        return value.dtype, value.shape, content
    if isinstance(value, slice | range):
        return type(value), key_of((value.start, value.stop, value.step))
    if has_own_clone(value):  # such as a frozen estimator, which is more than its parameters
        return _Identity(value)
    if is_scikit(value) and hasattr(value, "__dict__"):
        return type(value), key_of(vars(value))
    if hasattr(value, "get_params") and not callable(value):
        return type(value), key_of((value.get_params(deep=False), _hooks(value)))
    return _Identity(value)


@dataclass(frozen=True, eq=False)
class _Identity:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def parameters(model: Any) -> dict[str, Any]:
    """Return a model's own settings."""
    if is_scikit(model):  # get_params would read the signature again each time
        return {name: getattr(model, name) for name in parameter_names(model.__class__)}
    return settings_of(model)


def _hooks(model: Any) -> dict[str, Any]:
    """Return an unfitted model's private state, such as output settings and callbacks."""
    return {name: value for name, value in getattr(model, "__dict__", {}).items() if name[0] == "_"}


QUIET = {"verbose": one_of(0, False)}
