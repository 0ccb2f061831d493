"""Let saved code call or override a built-in adapter's `predict(fitted, X)`, as it did until 0.2.

A pickle holds the user's code as it was, so the adapters that are loaded with it have to adapt.
"""

import inspect
from functools import cache, partial
from typing import Any

from cvkernel.contract.capabilities import is_built_in


def migrate(adapter: Any) -> Any:
    """Make a loaded adapter of ours, or of a subclass, answer to the old names."""
    if hasattr(adapter, "__learner__"):
        if not is_built_in(adapter):
            kind: type = type(adapter)
            adapter.__class__ = _with_old_overrides(kind)
        adapter.predict = partial(old_predict, adapter)
    return adapter


def old_predict(adapter: Any, *arguments: Any, **keywords: Any) -> Any:
    """Predict with the fit that is passed, or else with the adapter's own."""
    has_fit = len(arguments) + len(keywords) > 1
    method = type(adapter).predict_fitted if has_fit else type(adapter).predict
    return method(adapter, *arguments, **keywords)


@cache
def _with_old_overrides(kind: Any) -> Any:
    """Return a class whose `fit_fold` and `predict_fitted` are the overrides of `kind`."""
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
