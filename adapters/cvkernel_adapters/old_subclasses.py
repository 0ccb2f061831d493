"""Saved subclasses of our adapters that override `predict(fitted, X)`, as they did until 0.2."""

import inspect
from functools import cache
from typing import Any

from cvkernel.contract.capabilities import is_built_in


def migrate(adapter: Any) -> None:
    """Give a loaded adapter a class whose `fit_fold` and `predict_fitted` are its old overrides."""
    if hasattr(adapter, "__learner__") and not is_built_in(adapter):
        adapter.__class__ = _migrated(type(adapter))


@cache
def _migrated(kind: Any) -> Any:
    base: Any = next(each for each in kind.__mro__ if each.__module__.startswith(f"{__package__}."))
    names = {
        old: new
        for old, new in (("fit", "fit_fold"), ("predict", "predict_fitted"))
        if getattr(kind, old) is not getattr(base, old)
        and len(inspect.signature(getattr(kind, old)).parameters)
        == len(inspect.signature(getattr(base, new)).parameters)
    }
    if not names:
        return kind
    # The subclass's calls of super() arrive at `below`, under their old names.
    below = type(base)(base.__name__, (base,), {old: getattr(base, names[old]) for old in names})
    members = {new: getattr(kind, old) for old, new in names.items()}
    members |= {old: getattr(base, old) for old in names}
    members |= {"__module__": kind.__module__, "__qualname__": kind.__qualname__, "as_saved": kind}
    return type(kind)(kind.__name__, (kind, below), members)
