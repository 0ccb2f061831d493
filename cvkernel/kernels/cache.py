"""Numba's cache on disk, made so that a full, read-only or damaged one costs only time."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize


class _Checked(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Stores machine code with a checksum, which also covers what it was compiled from and for.

    Numba writes its index before the code. After a failed write, or when two processes write at
    once, the index can name a file that holds an older kernel, or one for other types.
    """

    def __init__(self, function: Callable[..., Any]):
        super().__init__(function)
        self._source = self.locator.get_source_stamp()

    def _checksum(self, data: bytes, context: Any) -> int:
        origin = self._source, numba.__version__, context.codegen().magic_tuple()
        return zlib.crc32(repr(origin).encode() + data)

    def reduce(self, compiled: Any) -> tuple[bytes, int]:
        data = serialize.dumps(super().reduce(compiled))
        return data, self._checksum(data, compiled.target_context)

    def rebuild(self, context: Any, stored: tuple[bytes, int]) -> Any:
        data, checksum = stored
        is_intact = checksum == self._checksum(data, context)
        return super().rebuild(context, pickle.loads(data)) if is_intact else None


class _CheckedReadOnly(_Checked):
    """Finds Numba's first choice of folder, which it passes over if it can't write there."""

    _locator_classes = tuple(
        type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})
        for locator in _Checked._locator_classes
    )


class _Writable(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Checked


class _ReadOnly(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CheckedReadOnly


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The compiled forms of one function. They are read from `folders`, and go to `own_folder`."""

    def __init__(self, function: Callable[..., Any]):
        self._own = self._first = None
        with suppress(RuntimeError):  # there is no such folder
            self._first = _ReadOnly(function)
            self._own = _Writable(function)
        self._caches = {Path(c.cache_path): c for c in (self._first, self._own) if c}
        self.folders = tuple(self._caches)
        self.own_folder = self.folders[-1] if self._own else None

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the code for these types, or None to have it compiled."""
        for cache in self._caches.values():
            with suppress(Exception):  # a damaged pickle can raise anything
                compiled = cache.load_overload(sig, target_context)
                if compiled is not None and compiled.signature.args == tuple(sig):
                    return compiled
        return None

    def save_overload(self, sig: Any, compiled: Any) -> None:
        """Keep the code for later processes, if that can be done."""
        if self._own is not None:
            with suppress(Exception):
                try:
                    self._own.save_overload(sig, compiled)
                except OSError:  # the disk is full, and what it holds is still good
                    return
                except Exception:  # the index is damaged
                    self._own.flush()
                    self._own.save_overload(sig, compiled)
