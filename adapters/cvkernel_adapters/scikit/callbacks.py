"""Take out of a copied callback whatever an earlier fit has left in it."""

import dis
import inspect
from typing import Any

_HOOKS = ("on_", "before_", "after_", "_")
_FILLERS = ("append", "extend", "insert", "setdefault", "update")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def reset(callback: Any) -> Any:
    """Give the attributes that a callback's hooks keep up the values that a new one would have."""
    kind, state = type(callback), getattr(callback, "__dict__", None)
    if not state or not inspect.isfunction(kind.__init__):
        return callback
    arguments = inspect.signature(kind).parameters
    named = [name for name, each in arguments.items() if each.kind not in _VARIADIC]
    given = {name: state[key] for name in named for key in (f"_{name}", name) if key in state}
    try:
        new = vars(kind(**given))
    except (TypeError, ValueError):  # it keeps an argument in another form
        return callback
    written, literal = _written_by_hooks(kind), _literal_at_first(kind)
    for name, value in new.items():
        # Unless all arguments were found, any other first value might have come from a lost one.
        is_sure = len(given) == len(arguments) or (
            name in literal and not callable(state.get(name))
        )
        if is_sure and name in written:
            state[name] = value
    return callback


def _literal_at_first(kind: type) -> set[str]:
    """Name the attributes that a constructor sets to nothing but a constant, `[]` or `{}`."""
    found: dict[str, bool] = {}
    for init in filter(inspect.isfunction, (vars(base).get("__init__") for base in kind.__mro__)):
        steps, own = list(dis.get_instructions(inspect.unwrap(init))), dict[str, bool]()
        for value, owner, store in zip(steps, steps[1:], steps[2:], strict=False):
            if store.opname == "STORE_ATTR":
                is_empty = value.opname in ("BUILD_LIST", "BUILD_MAP") and not value.arg
                is_literal = is_empty or value.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
                is_literal &= not owner.is_jump_target and owner.argval == "self"
                own[store.argval] = own.get(store.argval, True) and is_literal
        found = own | found
    return {name for name, is_literal in found.items() if is_literal}


def _written_by_hooks(kind: type) -> set[str]:
    """Name the attributes that the hooks assign, and the lists and dicts that they add to."""
    steps = [
        step
        for base in kind.__mro__
        for name, method in vars(base).items()
        if inspect.isfunction(method) and name.startswith(_HOOKS) and not name.endswith("init__")
        for step in dis.get_instructions(inspect.unwrap(method))
    ]
    filled = {
        owner.argval
        for owner, first, second in zip(steps, steps[1:], steps[2:], strict=False)
        if owner.opname == "LOAD_ATTR"
        and (first.argval in _FILLERS or second.opname == "STORE_SUBSCR")
    }
    return {step.argval for step in steps if step.opname == "STORE_ATTR"} | filled
