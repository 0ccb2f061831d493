"""Read `scoring=`, and check that each metric suits the task and the model."""

import inspect
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvkernel.data.columns import refuse_rows, require_length
from cvkernel.data.containers import row_index
from cvkernel.data.labels import is_numeric
from cvkernel.data.options import takes_keyword
from cvkernel.data.predictions import METHOD_OUTPUTS, Output, Predictions
from cvkernel.data.rows import require_same_order
from cvkernel.data.targets import Target, Task, TaskHint
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import single_segment
from cvkernel.metrics import bridge
from cvkernel.metrics.metric import Metric, scorer_of
from cvkernel.metrics.names import BUILT_IN, built_in_name
from cvkernel.metrics.scorer import Scored, Scorer, each_segment
from cvkernel.metrics.suggestions import ADVICE_FOR_CUSTOM, suggest

_DEFAULTS: dict[Task, tuple[str, ...]] = {
    "binary": ("accuracy", "roc_auc", "log_loss"),
    "multiclass": ("accuracy", "f1_macro", "log_loss"),
    "multilabel": ("f1_micro", "f1_macro"),
    "regression": ("mae", "rmse", "r2"),
    "ranking": ("ndcg", "ndcg@10", "map", "mrr"),
}


def read_scoring(scoring: Any, hint: TaskHint | None = None, y: Any = None) -> list[Scorer]:
    """Read one metric, a list of them, or a dict that names them.

    What is known of the task, from `hint` and `y`, picks the suggestions for a misspelt name.
    """
    read = partial(read_metric, hint=hint, y=y)
    if isinstance(scoring, Mapping):
        scorers = [replace(read(item), name=name) for name, item in scoring.items()]
    elif isinstance(scoring, list | tuple | set):
        items = sorted(scoring, key=str) if isinstance(scoring, set) else scoring
        scorers = [read(item) for item in items]
    else:
        scorers = [read(scoring)]
    names = [scorer.name for scorer in scorers]
    if not names:
        raise ValueError("scoring is empty. Name a metric, or leave it out for the defaults.")
    if len(set(names)) < len(names):
        raise ValueError(f"Two metrics share a name in {names}. Pass a dict to name them.")
    return scorers


def read_metric(metric: Any, hint: TaskHint | None = None, y: Any = None) -> Scorer:
    """Read a name, a `Metric`, or one of scikit-learn's scorers."""
    if isinstance(metric, Scorer):
        return metric
    if isinstance(metric, Metric):
        return scorer_of(metric)
    if isinstance(metric, str):
        with suppress(KeyError):
            return BUILT_IN[metric]
        if metric not in bridge.scorer_names():
            raise ValueError(f"Unknown metric {metric!r}.{suggest(metric, hint, y)}")
        scorer = read_metric(bridge.named_scorer(metric))
        if "likelihood" in metric:
            scorer = replace(scorer, by_segment=partial(_positive_last, scorer))
        return replace(scorer, name=metric, tasks=bridge.tasks_of(metric))
    if not callable(metric):
        raise TypeError(f"A metric is a name, a Metric or a scorer, not {metric!r:.40}.")
    if hasattr(metric, "_response_method") and hasattr(metric, "_score_func"):
        methods = metric._response_method
        methods = [methods] if isinstance(methods, str) else methods
        return Scorer(
            getattr(metric._score_func, "__name__", "score"),
            each_segment(partial(bridge.replay, metric)),
            tuple(METHOD_OUTPUTS[method] for method in methods),
            takes_weights=takes_keyword(metric._score_func, "sample_weight"),
        )
    name = getattr(metric, "__name__", "score")
    try:
        inspect.signature(metric).bind("model", "X", "y")
    except TypeError:
        if next(iter(inspect.signature(metric).parameters), "") not in ("estimator", "model"):
            raise ValueError(
                f"{name} is not a scorer, which takes (model, X, y). If it takes (y_true, y_pred), "
                "wrap it: cvk.Metric(function, kind, greater_is_better)."
            ) from None
    return from_model_scorer(name, metric)


def _positive_last(scorer: Scorer, scored: Scored) -> Array:
    """Swap two classes, where needed, for a scorer that has no `pos_label`."""
    if scored.target.scored_class:
        return scorer(scored)
    target = replace(scored.target, truth=1 - scored.truth)
    labels = Predictions(1 - scored.first_of("values"))
    return scorer(replace(scored, target=target, predictions=labels))


def from_model_scorer(name: str, function: Any) -> Scorer:
    """Wrap a `function(model, X, y)`, which must be called while the fold's model is at hand."""
    weighted = takes_keyword(function, "sample_weight")
    return Scorer(name, None, (), model_scorer=function, takes_weights=weighted)


def default_scorers(task: Task, outputs: Collection[Output]) -> list[Scorer]:
    """Return the task's usual metrics, less those that the model's outputs can't serve."""
    if task == "custom":
        raise ValueError(f"A custom task has no default metric. {ADVICE_FOR_CUSTOM}")
    usual = (BUILT_IN[name] for name in _DEFAULTS[task])
    return [scorer for scorer in usual if scorer.is_served_by(outputs)]


def task_hint(scorers: Sequence[Scorer]) -> TaskHint | None:
    """Tell what the metrics say about the task."""
    if any(scorer.tasks == ("ranking",) for scorer in scorers):
        return "ranking"
    if any("regression" not in scorer.tasks for scorer in scorers):
        return "classification"
    return "regression" if any("binary" not in scorer.tasks for scorer in scorers) else None


def check_scorers(
    scorers: Sequence[Scorer],
    target: Target,
    outputs: Collection[Output],
    weighted: bool,
    index: Any = None,
) -> None:
    """Refuse a metric that doesn't suit the task, the model's outputs, the weights or the rows.

    `index` is the rows' pandas index, if they have one.
    """
    for scorer in scorers:
        name = scorer.name
        _check_task(scorer, target.task)
        _check_columns(scorer, len(target.truth), index)
        if scorer.needs and not scorer.is_served_by(outputs, target.has_classes):
            wanted = "probabilities" + " or decision values" * ("decision" in scorer.needs)
            raise ValueError(
                f"The metric {name!r} needs {wanted}, which this model does not give. "
                "Choose a metric of labels, such as 'accuracy', or a model with predict_proba."
            )
        if weighted and not scorer.takes_weights:
            raise ValueError(f"The metric {name!r} takes no sample_weight, but weights were given.")
        if built_in_name(scorer) == "quadratic_kappa" and not is_numeric(
            np.asarray(target.classes)
        ):
            raise ValueError(
                f"The metric {name!r} needs classes in order, but text sorts alphabetically. "
                "Pass numbers, such as y.cat.codes."
            )
        if scorer.floor is not None and (low := scorer.floor.bars(target.truth)).any():
            advice = f"The metric {name!r} needs targets {scorer.floor}."
            refuse_rows(target.truth, low, "y", "too low", advice)


def _check_task(scorer: Scorer, task: Task) -> None:
    if task in scorer.tasks:
        return
    advice = ADVICE_FOR_CUSTOM
    if task != "custom":
        fitting = [name for name, other in BUILT_IN.items() if task in other.tasks]
        related = [name for name in fitting if name.startswith(f"{scorer.name}_")]
        advice = f"Try {' or '.join(map(repr, related or _DEFAULTS[task]))}."
    # Any metric of the user's own suits a custom task, which would only lengthen the list.
    tasks = " or ".join(other for other in scorer.tasks if other != "custom")
    raise ValueError(
        f"The metric {scorer.name!r} is for {tasks} tasks, but this task is {task}. {advice}"
    )


def _check_columns(scorer: Scorer, n_rows: int, index: Any) -> None:
    reference = "X"
    for name, values in scorer.columns.items():
        require_length(len(values), f"the column {name!r} of {scorer.name!r}", n_rows, "y")
        require_same_order(index, values, name, reference)
        if index is None:
            index, reference = row_index(values), name


def rehearse(scorers: Sequence[Scorer], target: Target, weights: Array | None) -> None:
    """Try the user's own metrics on a few perfect predictions, so that a slip costs no fits."""
    own = [s for s in scorers if not built_in_name(s) and {"values", "proba"} & set(s.needs)]
    if not own or target.task == "custom":  # whose predictions need not look like its targets
        return
    truth = target.truth[:100]
    marks = truth if target.classes is None else truth[:, None] == np.arange(len(target.classes))
    stand_in = Predictions(truth, marks.astype(float) if target.has_classes else None)
    part = Scored(
        target.take(slice(100)),
        None if weights is None else weights[:100],
        stand_in,
        single_segment(len(truth)),
        rows=np.arange(len(truth)),
    )
    for scorer in own:
        try:
            with warnings.catch_warnings(action="ignore"):
                scorer(part)
        except (TypeError, AttributeError, NameError) as error:
            raise TypeError(
                f"The metric {scorer.name!r} fails on NumPy arrays: {error!r}"
            ) from error
        except (ValueError, ArithmeticError, LookupError):
            continue  # these few rows may not suit it
