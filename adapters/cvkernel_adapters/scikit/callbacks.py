"""Take out of a copied callback whatever an earlier fit has left in it."""

import dis
import inspect
from typing import Any

_HOOKS = ("on_", "before_", "after_", "_")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def reset(callback: Any) -> Any:
    """Give the attributes that a callback's hooks keep up the values that a new one would have."""
    kind, state = type(callback), getattr(callback, "__dict__", None)
    if not state or not inspect.isfunction(kind.__init__):
        return callback
    named = [p for p in inspect.signature(kind).parameters.values() if p.kind not in _VARIADIC]
    given = {p.name: state[key] for p in named for key in (f"_{p.name}", p.name) if key in state}
    try:
        new = vars(kind(**given))
    except (TypeError, ValueError):  # it keeps an argument in another form
        return callback
    assigned = _assigned_by_hooks(kind)
    for name, value in new.items():
        is_log = isinstance(value, list | dict | set) and not value
        is_count = type(value) is int and value == 0
        # Any other first value might have come from an argument that it didn't keep.
        if is_log or (name in assigned and (is_count or len(given) == len(named))):
            state[name] = value
    return callback


def _assigned_by_hooks(kind: type) -> set[str]:
    return {
        step.argval
        for base in kind.__mro__
        for name, method in vars(base).items()
        if inspect.isfunction(method) and name.startswith(_HOOKS) and not name.endswith("init__")
        for step in dis.get_instructions(inspect.unwrap(method))
        if step.opname == "STORE_ATTR"
    }
