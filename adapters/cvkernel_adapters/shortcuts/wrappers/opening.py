"""Open a wrapper for the length of its own `fit`, and leave no trace in it afterwards.

One that fits its members as they are gets a stand-in for each. One that searches among many fits
borrows our subclass of it, which hands them to the engine together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

import cvkernel
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.histogram import is_histogram_booster
from cvkernel_adapters.scikit.wrappers.members import is_search, replace_throughout
from cvkernel_adapters.scikit.wrappers.proxy import MemberProxy
from cvkernel_adapters.shortcuts.wrappers.shared_member import MemberFits, SharedMember
from cvkernel_adapters.shortcuts.wrappers.svm_members import is_svm, without_blas

SEARCH = "inner search"
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "RFECV", "SequentialFeatureSelector")
_FIT_COPIES = (
    *("RFE", "SelectFromModel", "CalibratedClassifierCV"),
    *("StackingClassifier", "StackingRegressor", "VotingClassifier", "VotingRegressor"),
    *("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"),
    *("MultiOutputClassifier", "MultiOutputRegressor", "ClassifierChain", "RegressorChain"),
    *("FixedThresholdClassifier", "TunedThresholdClassifierCV"),
)


@contextmanager
def opened(model: Any, shortcuts: set[str] | None, *, is_weighted: bool) -> Iterator[None]:
    """Let a model's inner fits name and use `shortcuts`, if it is exactly a known wrapper."""
    name = type(model).__name__ if settings.is_scikit(model) else ""
    if shortcuts is None or name not in _FIT_COPIES + _SEARCHES or is_watched(model):
        yield
    elif name in _FIT_COPIES:
        with standing_in(model, shortcuts, is_weighted=is_weighted):
            yield
    else:
        with replaced(model, __class__=getattr(cvkernel, name)):
            yield
        shortcuts.add(SEARCH)


def is_watched(wrapper: Any) -> bool:
    """Tell whether a log, a callback or metadata routing would notice how the fits are made."""
    return bool(
        (is_search(wrapper) and wrapper.verbose)
        or any(getattr(part, "_skl_callbacks", None) for part in settings.walk(wrapper))
        or sklearn.get_config()["enable_metadata_routing"]
    )


@contextmanager
def replaced(model: Any, **attributes: Any) -> Iterator[None]:
    """Give a model other attributes within the block."""
    own = {name: getattr(model, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(model, name, value)
        yield
    finally:
        for name, value in own.items():
            setattr(model, name, value)


@contextmanager
def standing_in(wrapper: Any, shortcuts: set[str], *, is_weighted: bool = False) -> Iterator[None]:
    """Put a stand-in in each member's place within the block."""

    def stand_in(member: Any) -> Any:
        if type(member) in (list, tuple):
            return type(member)(map(stand_in, member))
        # A booster's proxy converts its table, where any other only renames the weights.
        is_proxy = isinstance(member, MemberProxy) and not is_histogram_booster(member.model)
        model = member.model if is_proxy else member
        is_plain = settings.is_estimator(model) and all(map(_is_plain, settings.walk(model)))
        if is_plain and (not is_weighted or has_fit_parameter(member, "sample_weight")):
            return SharedMember(MemberFits(model, shortcuts))
        return member

    names = vars(wrapper).keys() & {"estimator", "estimators", "final_estimator"}
    with replaced(wrapper, **{name: stand_in(getattr(wrapper, name)) for name in names}):
        yield
    if any(map(is_svm, settings.components(wrapper))):
        replace_throughout(wrapper, without_blas)


def _is_plain(part: Any) -> bool:
    """Tell whether each fit starts afresh, and is sure to leave the wrapper's rows as they are.

    A shortcut works on a copy, so the next member would miss what this one writes to them.
    """
    if not settings.is_library_class(part) or isinstance(part, FrozenEstimator):
        return False
    own = settings.settings_of(part)
    is_pure = isinstance(own.get("func"), np.ufunc | None)
    return is_pure and own.get("copy", True) is not False and own.get("copy_X", True) is not False
