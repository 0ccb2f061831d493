"""Open a wrapper for the length of its own `fit`, and leave no trace in it afterwards.

One that fits its members as they are gets a stand-in for each. One that searches among many fits
borrows our subclass of it, which hands them to the engine together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

import cvkernel
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.wrappers.proxy import MemberProxy
from cvkernel_adapters.shortcuts.wrappers.shared_member import MemberFits, SharedMember

SEARCH = "inner search"
_SEARCHES = ("GridSearchCV", "RandomizedSearchCV", "SequentialFeatureSelector")
_FIT_COPIES = (
    *("RFE", "RFECV", "SelectFromModel", "CalibratedClassifierCV"),
    *("StackingClassifier", "StackingRegressor", "VotingClassifier", "VotingRegressor"),
    *("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"),
    *("MultiOutputClassifier", "MultiOutputRegressor", "ClassifierChain", "RegressorChain"),
    *("FixedThresholdClassifier", "TunedThresholdClassifierCV"),
)


@contextmanager
def opened(model: Any, shortcuts: set[str] | None, *, is_weighted: bool) -> Iterator[None]:
    """Let a model's inner fits name and use `shortcuts`, if it is exactly a known wrapper."""
    kind = type(model)
    name = kind.__name__ if settings.is_scikit(model) else None
    if shortcuts is not None and name in _FIT_COPIES:
        with standing_in(model, shortcuts, is_weighted=is_weighted):
            yield
    elif shortcuts is not None and name in _SEARCHES and _is_plain_search(model):
        model.__class__ = getattr(cvkernel, name)
        try:
            yield
        finally:
            model.__class__ = kind
        shortcuts.add(SEARCH)
    else:
        yield


def _is_plain_search(search: Any) -> bool:
    """Tell whether nobody is watching the order of its fits."""
    return not (getattr(search, "verbose", 0) or _has_hooks(search))


def _has_hooks(wrapper: Any) -> bool:
    has_callbacks = any(getattr(part, "_skl_callbacks", None) for part in settings.walk(wrapper))
    return has_callbacks or bool(sklearn.get_config()["enable_metadata_routing"])


@contextmanager
def standing_in(wrapper: Any, shortcuts: set[str], *, is_weighted: bool) -> Iterator[None]:
    """Put a stand-in in each member's place, and the member back afterwards."""

    def stand_in(member: Any) -> Any:
        if isinstance(member, list | tuple):
            return type(member)(map(stand_in, member)) if type(member) in (list, tuple) else member
        model = member.model if isinstance(member, MemberProxy) else member
        if not _can_stand_in(model) or (
            is_weighted and not has_fit_parameter(member, "sample_weight")
        ):
            return member
        return SharedMember(MemberFits(model, shortcuts))

    state = vars(wrapper)
    names = () if _has_hooks(wrapper) else ("estimator", "estimators", "final_estimator")
    members = {name: state[name] for name in names if name in state}
    state.update({name: stand_in(member) for name, member in members.items()})
    try:
        yield
    finally:
        state.update(members)


def _can_stand_in(model: Any) -> bool:
    """A booster gains nothing in a fit by itself, and a wrapper copies no frozen model."""
    return settings.is_library_class(model) and not any(
        settings.is_booster(part) or isinstance(part, FrozenEstimator | MemberProxy)
        for part in settings.walk(model)
    )
