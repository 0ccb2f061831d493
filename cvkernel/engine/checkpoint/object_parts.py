"""Take any other object apart for hashing, as a rule into what its pickle would hold."""

import copyreg
import io
import json
import random
import sys
import threading
import weakref
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import cached_property
from types import GetSetDescriptorType, MappingProxyType, MethodType
from typing import Any

import numpy as np

from cvkernel.data.containers import is_instance
from cvkernel.data.records import field_values
from cvkernel.engine.checkpoint.code_parts import version_of
from cvkernel.engine.user_code import is_own_function
from cvkernel.folds.plan import FoldPlan

_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_GLOBAL_GENERATORS: tuple[Any, ...] = (random.seed.__self__, np.random.normal.__self__)  # type: ignore[attr-defined]
_DICT_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_ATTRIBUTES: dict[Any, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    GetSetDescriptorType: ("__qualname__",),
    Enum: ("_name_", "_value_"),
}
_TOKENIZER_TRACES = frozenset({"deprecation_warnings", "cache", "_tokenizer"})


def is_left_out(value: Any) -> bool:
    """Tell whether `value` is a lock, a stream that can't be read, or a global random state.

    Each SciPy distribution holds NumPy's, which starts differently in every process.
    """
    shared = (sys.stdout, sys.stderr, *_GLOBAL_GENERATORS)
    if isinstance(value, _LOCKS) or any(value is other for other in shared):
        return True
    return isinstance(value, io.IOBase) and (value.closed or not value.readable())


def object_parts(value: Any) -> Iterator[Any]:
    """Yield an object's state. Raises whatever pickling it would."""
    for kind, names in _ATTRIBUTES.items():
        if isinstance(value, kind):
            yield from (getattr(value, name) for name in names)
            return
    if isinstance(value, MappingProxyType):
        yield dict(value)
    elif isinstance(value, _DICT_VIEWS):
        yield list(value)
    elif isinstance(value, weakref.ref):
        yield value()
    elif isinstance(value, FoldPlan):
        yield value.fingerprint, value.groups, value.times, value.gap, value.spacing
    elif is_dataclass(value) and type(value).__module__.startswith("cvkernel."):
        yield field_values(value)  # without the caches
    elif is_instance(value, "numba.core.dispatcher", "Dispatcher"):  # its pickle has a random id
        yield value.py_func, value.targetoptions, value.locals
    elif is_instance(value, "numba.np.ufunc.dufunc", "DUFunc"):
        yield value._dispatcher.py_func, value._frozen and value.types
    elif is_instance(value, "keras.src.saving.keras_saveable", "KerasSaveable"):
        # Its pickle has the date, and lacks the code of custom layers. `_nodes` has addresses.
        yield {name: part for name, part in vars(value).items() if name != "_nodes"}
    elif is_instance(value, "keras.src.utils.tracking", "Tracker"):
        yield value.locked  # the rest is the addresses of what its layer holds
    elif is_instance(value, "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"):
        yield from _tokenizer(value)
    else:
        yield from _reduced(value)


def _tokenizer(tokenizer: Any) -> Iterator[Any]:
    """Leave out what each call changes: it sets the padding and truncation from its arguments."""
    state = vars(tokenizer)
    yield {name: value for name, value in state.items() if name not in _TOKENIZER_TRACES}
    if hasattr(backend := state.get("_tokenizer"), "to_str"):
        settings = json.loads(backend.to_str()) | {"padding": None, "truncation": None}
        backend = json.dumps(settings, sort_keys=True).encode()
    yield backend


def _reduced(value: Any) -> Iterator[Any]:
    kind = type(value)
    reducer = copyreg.dispatch_table.get(kind)
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # pickled by name, as a ufunc or a cached function is
        yield reduced, version_of(getattr(value, "__module__", None))
        yield getattr(value, "__wrapped__", None)
    else:
        yield tuple(reduced[:3])
        yield from (list(items or ()) for items in reduced[3:5])
    hooks = (getattr(kind, name, None) for name in ("__getstate__", "__reduce__", "__reduce_ex__"))
    if any(map(is_own_function, hooks)):  # what the user leaves out of a pickle may still be used
        yield object.__getstate__(value)
