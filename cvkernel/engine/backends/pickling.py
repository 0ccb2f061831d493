"""Pickle the user's own code by value, as it is now, and bring back references to the originals.

By name, another process would import that code from disk, without what the caller has set or
reloaded since. By value on the way back, cloudpickle would overwrite the caller's classes.
"""

import functools
import importlib
import io
import pickle
import random
import sys
import threading
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from cvkernel.contract.learner import Learner
from cvkernel.contract.shortcut import Shortcut
from cvkernel.engine.agreement import AgreementCheck
from cvkernel.engine.backends.memmaps import reduce_mapped
from cvkernel.engine.user_code import (
    OWN_PACKAGES,
    home_of,
    is_installed,
    is_own_function,
    patches_on,
)
from cvkernel.kernels.threads import after_fork
from cvkernel.metrics.scorer import Scorer
from cvkernel.storage.pickles import ModelPickler

GLOBAL_GENERATORS: tuple[Any, ...] = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]
"""Each fit seeds these, so `from random import gauss` must not take a copy along."""
PATCHES = object()
"""Is packed as the user's functions that were set on the libraries met so far, and where."""

_NOT_PATCHED = {"sys", "warnings", *OWN_PACKAGES}
"""Hooks that show errors and warnings belong to the caller."""
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_CachedFunction: type = type(functools.cache(len))
_SET_BY_IMPORT = ("__builtins__", "__loader__", "__spec__")
_registry_lock = [threading.Lock()]
after_fork(lambda: _registry_lock.append(threading.Lock()))


class Packed(NamedTuple):
    """A pickle, what the other side can now refer to, and the modules that it must import."""

    data: bytes
    known: list[Any]
    modules: frozenset[str]


def is_users(name: str) -> bool:
    """Tell whether a name is that of an imported module of the user's own."""
    return sys.modules.get(name) is not None and not is_installed(name.partition(".")[0])


def has_user_code(value: Any) -> bool:
    """Tell whether a value leads to any function or class of the user's, or can't be pickled."""
    pickler = _Pickler(io.BytesIO(), GLOBAL_GENERATORS, [], False, True)
    try:
        pickler.dump(value)
    except Exception:
        return True
    return pickler.has_user_code


def pack(
    value: Any,
    known: Sequence[Any],
    *,
    buffers: list[pickle.PickleBuffer] | None = None,
    for_workers: bool = False,
    by_value: bool = True,
) -> Packed:
    """Pickle `value`, with references for the objects that both sides hold in their `known` list.

    The memory of arrays goes to `buffers`, if given. `for_workers` on this machine, a memmap goes
    by its file, and what would behave differently in another process is refused.
    """
    file = io.BytesIO()
    pickler = _Pickler(file, known, buffers, for_workers, by_value)
    # The lists fill up while `value` is written, and so are whole when their turn comes.
    pickler.dump((value, pickler.sent, pickler.class_attributes))
    if pickler.has_user_code and pickler.has_generator:  # a library's estimator copies its own
        raise pickle.PicklingError("each worker would draw the same numbers from its copy")
    return Packed(file.getvalue(), [*known, *pickler.sent], frozenset(pickler.modules))


def unpack(data: bytes, known: Sequence[Any], buffers: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
    """Return the packed value, and this side's copy of the longer `known` list."""
    value, sent, class_attributes = _Unpickler(data, known, buffers).load()
    # cloudpickle updates a class that it has met before, but removes nothing from it.
    for cls, names in class_attributes:
        for name in vars(cls).keys() - names:
            if not name.startswith("_") or callable(vars(cls)[name]):
                delattr(cls, name)
    return value, [*known, *sent]


def _known(position: int) -> Any:
    raise pickle.UnpicklingError("only `unpack` can resolve a reference")


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Pickler(ModelPickler):
    def __init__(
        self,
        file: io.BytesIO,
        known: Sequence[Any],
        buffers: list[pickle.PickleBuffer] | None,
        for_workers: bool,
        by_value: bool,
    ):
        super().__init__(file, 5, None if buffers is None else buffers.append)
        self._positions = {id(item): position for position, item in enumerate(known)}
        self._for_workers, self._by_value = for_workers, by_value
        self._classes: set[type] = set()
        self.sent: list[Any] = []
        self.class_attributes: list[tuple[type, list[str]]] = []
        self.modules: set[str] = set()
        self.has_user_code = self.has_generator = False

    def reducer_override(self, item: Any) -> Any:
        if (position := self._positions.get(id(item))) is not None:
            return _known, (position,)
        if item is PATCHES:
            return list, (self._patches(),)
        if isinstance(item, Learner | Shortcut | AgreementCheck):
            self.sent.append(item)
        elif isinstance(item, ModuleType):
            return self._reduce_module(item)
        elif isinstance(item, type | FunctionType | _CachedFunction):
            return self._reduce_code(item)
        elif type(item) is functools.cached_property:  # which holds a lock before Python 3.12
            return functools.cached_property, (item.func,), {"attrname": item.attrname}
        elif type(item) is Scorer and item.built_in is None:  # its own pickle goes by name
            return functools.partial(Scorer, **vars(item)), ()
        elif self._for_workers:
            self.has_generator |= isinstance(item, _GENERATORS)
            if isinstance(item, np.ndarray):
                return reduce_mapped(item)
            if type(item) is CodeType and "hash" in item.co_names and item.co_name != "__hash__":
                raise pickle.PicklingError("each process has its own hashes of text")
        return super().reducer_override(item)

    def _patches(self) -> list[tuple[Any, str, Any]]:
        packages = {name.partition(".")[0] for name in self.modules} - _NOT_PATCHED
        loaded = [
            module
            for name, module in sys.modules.copy().items()
            if name.partition(".")[0] in packages and isinstance(module, ModuleType)
        ]
        classes = [cls for cls in self._classes if is_installed(str(cls.__module__))]
        return [(owner, *patch) for owner in (*loaded, *classes) for patch in patches_on(owner)]

    def _reduce_module(self, module: ModuleType) -> Any:
        name = module.__name__
        if sys.modules.get(name) is module and not (self._by_value and is_users(name)):
            self.modules.add(name)
            return importlib.import_module, (name,)
        self.sent.append(module)
        state = {key: value for key, value in vars(module).items() if key not in _SET_BY_IMPORT}
        return ModuleType, (name,), state

    def _reduce_code(self, code: Any) -> Any:
        name = code.__module__ or ""
        is_patch = is_own_function(code) and is_users(home_of(code))
        is_own = self._by_value and (is_users(name) or (is_patch and name in sys.modules))
        self.has_user_code |= is_own
        if not is_own:
            self.modules.update({name} & sys.modules.keys())
            reduced = super().reducer_override(code)
        elif isinstance(code, type | FunctionType):
            reduced = self._reduce_by_value(code, sys.modules[name])
        else:
            reduced = _cached, (code.__wrapped__, code.cache_parameters())
        if reduced is not NotImplemented:
            self.sent.append(code)
        if isinstance(code, type):
            self._classes.update(code.__mro__)
            if is_own and reduced is not NotImplemented:
                self.class_attributes.append((code, list(vars(code))))
        return reduced

    def _reduce_by_value(self, code: Any, module: ModuleType) -> Any:
        with _registry_lock[-1]:
            if module.__name__ in cloudpickle.list_registry_pickle_by_value():
                return super().reducer_override(code)
            cloudpickle.register_pickle_by_value(module)
            try:
                return super().reducer_override(code)
            finally:
                cloudpickle.unregister_pickle_by_value(module)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, known: Sequence[Any], buffers: Sequence[Any]):
        super().__init__(io.BytesIO(data), buffers=buffers)
        self._known = known

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _known.__name__):
            return self._known.__getitem__
        return super().find_class(module, name)
