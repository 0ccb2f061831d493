"""Name the setting that kept a model from a shortcut."""

from typing import Any

from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapt
from cvkernel.contract.shortcut import FoldSet
from cvkernel_adapters.scikit.cloning import unfitted
from cvkernel_adapters.shortcuts.matching import matcher
from cvkernel_adapters.shortcuts.matching.declaration import Declaration, Member, OneOf, class_name
from cvkernel_adapters.shortcuts.matching.dense import precision

_MOST_CHANGES = 2


def quicker_settings(learner: Learner, folds: FoldSet) -> str | None:
    """Describe a small change with which a shortcut would speed up a model or one of its steps."""
    if learner.stops_early or not matcher.is_plain(folds):
        return None
    for position, stage in reversed(list(enumerate(learner.stages()))):
        model = stage.model if stage.first is None else stage.first.model
        own = [
            declaration
            for declaration in matcher.DECLARATIONS
            if declaration.least == 1 and class_name(model) in (declaration.steps[-1].classes or ())
        ]
        taken = [(d, member) for d in own if (member := d.take(stage)) is not None]
        changes = [d.is_quicker_with(member, folds) for d, member in taken]
        for declaration in () if taken else own:
            changes.append(_change(declaration, stage, model, folds, is_first=not position))
        if change := next(filter(None, changes), None):
            new = " and ".join(f"{name}={value!r}" for name, value in change.items())
            old = " and ".join(_shown(getattr(model, name)) for name in change)
            return f"give {type(model).__name__} {new} in place of {old}"
    return None


def _change(
    declaration: Declaration, stage: Learner, model: Any, folds: FoldSet, *, is_first: bool
) -> dict[str, Any]:
    """Return values for the settings that a shortcut refuses, if it would then suit the data."""
    refused = declaration.steps[-1].refused(model)
    change = {
        name: next((choice for choice in allowed.choices if choice != "deprecated"), "deprecated")
        for name, allowed in refused.items()
        if isinstance(allowed, OneOf)
    }
    if not 0 < len(change) == len(refused) <= _MOST_CHANGES or "deprecated" in change.values():
        return {}
    changed = unfitted(model).set_params(**change)
    if declaration.leaves_rest:
        member = Member(stage, (changed,), (stage,), None) if is_first else None
    else:
        member = declaration.take(adapt(changed))
        if precision(folds.job.X) is None and not is_first:  # the steps will make numbers of it
            return change
    return change if member is not None and declaration.suits([member], folds) else {}


def _shown(value: Any) -> str:
    return "your own" if callable(value) or isinstance(value, dict | list) else repr(value)
