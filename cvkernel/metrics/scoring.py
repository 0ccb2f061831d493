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
from cvkernel.metrics.known import known_traits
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
_NO_AND_YES = {
    *(("0", "1"), ("-1", "1"), ("0.0", "1.0"), ("-1.0", "1.0"), ("false", "true"), ("f", "t")),
    *(("no", "yes"), ("n", "y"), ("negative", "positive"), ("neg", "pos")),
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
            scorer = replace(
                scorer, by_segment=partial(_positive_last, scorer), needs_positive=True
            )
        return replace(scorer, name=metric, tasks=bridge.tasks_of(metric))
    if not callable(metric):
        raise TypeError(f"A metric is a name, a Metric or a scorer, not {metric!r:.40}.")
    if hasattr(metric, "_response_method") and hasattr(metric, "_score_func"):
        methods = metric._response_method
        methods = [methods] if isinstance(methods, str) else methods
        traits = known_traits(
            metric._score_func, "score" if "decision_function" in methods else None
        )
        traits["needs_positive"] = False  # it has its own pos_label
        return Scorer(
            getattr(metric._score_func, "__name__", "score"),
            each_segment(partial(bridge.replay, metric)),
            tuple(METHOD_OUTPUTS[method] for method in methods),
            takes_weights=takes_keyword(metric._score_func, "sample_weight"),
            **traits,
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
        if scorer.needs_positive:
            require_positive(target, f"The metric {name!r}")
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


def require_positive(target: Target, what: str) -> None:
    """Refuse two classes of which neither the user nor their names have made one positive."""
    if target.task != "binary" or target.classes is None or target.pos_code is not None:
        return
    labels = target.classes.tolist()
    if tuple(str(label).strip().casefold() for label in labels) not in _NO_AND_YES:
        raise ValueError(
            f"{what} needs a positive class, but the labels {labels} don't say which that is. "
            "Pass pos_label= to the run, or bind it to the function of a Metric or a scorer."
        )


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
    """Try the user's own metrics on made-up predictions, so that a slip in one costs no fits."""
    if target.task == "custom":  # whose predictions need not look like its targets
        return
    for scorer in scorers:
        if built_in_name(scorer) or not {"values", "proba"} & set(scorer.needs):
            continue
        slips = (_slip(scorer, _trial(target, weights, size)) for size in (100, 2000))
        if next(slips) and (error := next(slips)):
            raise TypeError(
                f"The metric {scorer.name!r} fails on NumPy arrays: {error!r}"
            ) from error


def _trial(target: Target, weights: Array | None, size: int) -> Scored:
    """Draw some rows, with predictions like a fair model's: a third are another row's target."""
    rng, n_rows = np.random.default_rng(size), len(target.truth)
    rows = rng.choice(n_rows, min(size, n_rows), replace=False)
    said = target.truth[np.where(rng.random(len(rows)) < 1 / 3, np.roll(rows, 1), rows)]
    guess = Predictions(said.astype(float))
    if target.has_classes:
        marks = said if target.classes is None else said[:, None] == np.arange(len(target.classes))
        proba = (marks + rng.uniform(0.01, 0.9, marks.shape)) / 2
        totals = 1 if target.classes is None else proba.sum(axis=1, keepdims=True)
        guess = Predictions(said, proba / totals)
    own = None if weights is None else weights[rows]
    return Scored(target.take(rows), own, guess, single_segment(len(rows)), rows=rows)


def _slip(scorer: Scorer, trial: Scored) -> Exception | None:
    """Return an error that points to a fault in the code. Any other may be the trial's fault."""
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        try:
            scorer(trial)
        except (TypeError, AttributeError, NameError) as error:
            return error
    return None
