"""Hash any value by all that it holds, with the same answer in every process."""

import hashlib
import re
import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from cvkernel.engine.checkpoint.code_parts import (
    Variable,
    class_parts,
    code_parts,
    function_parts,
    is_library_class,
    module_parts,
)
from cvkernel.engine.checkpoint.data_parts import SCALARS, data_parts, items_of
from cvkernel.engine.checkpoint.object_parts import is_left_out, object_parts
from cvkernel.engine.user_code import is_installed, is_own_function

_SHORT = 256
_NUMBERS = frozenset({int, float})
_UNSHARED = (tuple, frozenset, CodeType, Variable, np.generic, np.dtype)
"""Whether two equal values of these types are one object is chance, and changes no result."""
_FORMULA = re.compile(r"\w\s*~|~\s")
_CALL = re.compile(r"\w\(")
_PROSE = re.compile(r"\w\s+\w")
_END = object()


@dataclass(frozen=True, eq=False)
class Hashed:
    """A hash, with the user's functions and classes that it covers, in the order they were met."""

    digest: str
    code: tuple[Any, ...]


def hash_value(value: Any) -> str:
    """Hash data, a model or any other object."""
    return hash_with_code(value, {}).digest


def hash_with_code(value: Any, names: Mapping[str, Any]) -> Hashed:
    """Hash `value`, in which the objects in `names` count by name alone.

    Raises TypeError, with the variable's name, for anything that can't be hashed.
    """
    while True:
        loaded = set(sys.modules)
        walk = _Walk({id(named): name for name, named in names.items()}, {})
        digest = walk.hash(value)
        # An import adds to its package, which may have been hashed by then.
        if all(map(is_installed, sys.modules.keys() - loaded)):
            return Hashed(digest, tuple(walk.code))


class _Walk:
    """One pass over all that a value leads to. An object that is met again counts by its number."""

    def __init__(self, names: dict[int, str], seen: MutableMapping[int, tuple[int, Any]]):
        self._names, self._seen = names, seen
        self._count = 0
        self._digest = hashlib.sha256()
        self._words: set[str] = set()
        self.code: list[Any] = []

    def hash(self, value: Any) -> str:
        """Hash `value`, and then the variables that its query texts and formulas name."""
        self._feed(value)
        done: set[tuple[int, str]] = set()
        while more := list(self._named_in_texts(done)):
            self._feed(tuple(more))
        return self._digest.hexdigest()

    def _named_in_texts(self, done: set[tuple[int, str]]) -> Iterator[Any]:
        for namespace in [f.__globals__ for f in self.code if isinstance(f, FunctionType)]:
            for word in sorted(self._words & namespace.keys()):
                if (id(namespace), word) not in done:
                    done.add((id(namespace), word))
                    yield word, Variable(word, namespace[word])

    def _feed(self, root: Any) -> None:
        # A stack of its own, since a chain of objects can be longer than Python's.
        stack: list[tuple[Any, Iterator[Any]]] = [(None, iter([root]))]
        while stack:
            try:
                value = next(stack[-1][1], _END)
                if value is _END:
                    self._digest.update(b")")
                    stack.pop()
                elif (parts := self._enter(value)) is not None:
                    self._digest.update(b"(")
                    stack.append((value, iter(parts)))
            except UnhashableError:
                raise
            except Exception as error:
                raise _refusal([owner for owner, _ in stack], error) from error

    def _write(self, tag: str, content: bytes = b"") -> None:
        self._digest.update(f"{tag} {len(content)}:".encode())
        self._digest.update(content)

    def _enter(self, value: Any) -> Iterable[Any] | None:
        """Hash a value that has no parts, or else return them."""
        kind = type(value)
        if id(value) in self._names:
            self._write("named", self._names[id(value)].encode())
        elif kind is bytes:
            self._write("bytes", value)
        elif kind in SCALARS:
            if kind is str:
                self._words.update(_variables_in(value))
            self._write(kind.__name__, (hex(value) if kind is int else ascii(value)).encode())
        elif id(value) in self._seen:
            self._write(f"again {self._seen[id(value)][0]}")
        elif is_left_out(value):
            self._write("left out")
        else:
            if not isinstance(value, _UNSHARED):
                self._count += 1
                self._seen[id(value)] = self._count, value  # kept, so that its id is not reused
            return self._parts(value)
        return None

    def _parts(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if kind is Variable:
            yield value.value
        elif kind in (list, tuple, dict):
            yield kind.__name__
            for items in (list(value), list(value.values())) if kind is dict else (value,):
                yield len(items)
                is_bulk = len(items) >= _SHORT or _NUMBERS.issuperset(map(type, items))
                yield from items_of(items) if is_bulk else items
        elif kind is FunctionType:
            self.code += [value] * is_own_function(value)
            yield from ("function", *function_parts(value))
        elif isinstance(value, type):
            self.code += [value] * (not is_library_class(value))
            yield from ("class", *class_parts(value))
        elif isinstance(value, ModuleType):
            yield from ("module", *module_parts(value))
        elif kind is CodeType:
            yield from ("code", *code_parts(value))
        elif kind in (set, frozenset):
            yield kind.__name__
            yield sorted(value, key=self._rank)
        else:
            yield np.ndarray if kind is np.memmap else kind
            yield from data_parts(value) or object_parts(value)

    def _rank(self, member: Any) -> str:
        """Order a set's members by their content. Their own order differs between processes."""
        if type(member) in SCALARS:
            return repr(member)
        trial = _Walk(self._names, ChainMap({}, self._seen))
        trial._count = self._count
        return trial.hash(member)


def _variables_in(text: str) -> list[str]:
    """List the words that a query or a formula may look up. A formula of features has no `~`."""
    is_formula = _FORMULA.search(text) or (_CALL.search(text) and not _PROSE.search(text))
    return re.findall(r"\w+" if is_formula else r"@(\w+)", text)


class UnhashableError(TypeError):
    """A checkpoint's key can't cover some object."""


def _refusal(path: list[Any], error: Exception) -> UnhashableError:
    variables = [owner.name for owner in path if type(owner) is Variable]
    where = f" It is reached through {', then '.join(variables[-3:])}." if variables else ""
    return UnhashableError(
        f"A checkpoint can't tell whether a {type(path[-1]).__name__} has changed ({error})."
        f"{where} Give it, or an object that holds it, a name that you change when it changes: "
        'checkpoint=cvk.CheckpointFolder(path, names={"version 1": the_object}).'
    )
