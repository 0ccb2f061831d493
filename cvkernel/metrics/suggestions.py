"""Suggest the metric that a misspelt name stands for, among those that suit the task."""

from contextlib import suppress
from typing import Any, get_args

from cvkernel.data.targets import Task, TaskHint, encode_target
from cvkernel.data.wording import nearest
from cvkernel.metrics import bridge
from cvkernel.metrics.names import BUILT_IN
from cvkernel.metrics.regression.scorers import TWEEDIE_NAMES

ADVICE_FOR_CUSTOM = "Pass your own: scoring=cvk.Metric(function, kind, greater_is_better)."
_ALIASES = {
    "auc": ("roc_auc", "roc_auc_ovr"),
    "mean_absolute_error": ("mae",),
    "mean_squared_error": ("mse",),
    "root_mean_squared_error": ("rmse",),
    "mcc": ("matthews_corrcoef",),
    "tpr": ("sensitivity",),
    "tnr": ("specificity",),
    "ppv": ("precision",),
    "acc": ("accuracy",),
    "mean_average_precision": ("map",),
    "mean_reciprocal_rank": ("mrr",),
}
_NUMBERED = ("ndcg@10", "net_benefit@0.2", "pinball@0.9", "tweedie_deviance@1.5")


def suggest(name: str, hint: TaskHint | None, y: Any) -> str:
    """Return a sentence of advice for an unknown name, or nothing."""
    if hint == "custom":
        return f" {ADVICE_FOR_CUSTOM}"
    if name in TWEEDIE_NAMES:
        return f" Give its power, as in '{name}@1.5'."
    if name == "net_benefit":
        return " Give its threshold, as in 'net_benefit@0.2'."
    tasks = _possible_tasks(hint, y)
    known = {other: bridge.tasks_of(other) for other in bridge.scorer_names()}
    known |= {other: BUILT_IN[other].tasks for other in (*BUILT_IN, *_NUMBERED)}
    fitting = [other for other, suited in known.items() if tasks.intersection(suited)]
    aliases = [alias for alias in _ALIASES.get(name.lower(), ()) if alias in fitting]
    return f" Did you mean {aliases[0]!r}?" if aliases else nearest(name, fitting)


def _possible_tasks(hint: TaskHint | None, y: Any) -> set[str]:
    with suppress(ValueError, TypeError):  # a fault in y is reported once the name is right
        return {encode_target(y, hint).task}
    if hint == "classification":
        return {"binary", "multiclass", "multilabel"}
    return set(get_args(Task)) if hint is None else {hint}
