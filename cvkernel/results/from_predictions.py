"""`from_predictions`: a result for predictions that were made elsewhere."""

from collections.abc import Collection
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import (
    as_array,
    as_numbers,
    as_weights,
    missing_mask,
    refuse_rows,
    require_length,
    require_rows,
)
from cvkernel.data.containers import column_names
from cvkernel.data.custom import read_predictions
from cvkernel.data.labels import encode_labels, is_numeric, positions_in
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import count_rows, require_same_order
from cvkernel.data.targets import Target, TaskHint, encode_target, with_positive
from cvkernel.folds.make import read_groups
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.queries import with_queries
from cvkernel.folds.resolve import is_fold_count, matching_plan, with_groups
from cvkernel.kernels.gather import gather
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import integer_range
from cvkernel.kernels.metrics.probability import inspect_probabilities
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.scoring import check_scorers, default_scorers, read_scoring, task_hint
from cvkernel.record.alignment import align, in_order_of
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.results.result import CVResult


def from_predictions(
    y: Any,
    predictions: Any,
    plan: Any,
    *,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    task: TaskHint | None = None,
    pos_label: Any = None,
    test_predictions: Any = None,
) -> CVResult:
    """Score out-of-fold predictions that were made elsewhere, all folds in one pass.

    Parameters
    ----------
    y, predictions
        An entry per row. `predictions` holds values, labels, a probability matrix with a column
        per sorted class, or one score per row: for `pos_label`, or else for the greater of two
        classes. Rows that the plan never scores may be missing. A plan with repeats takes a list
        of these, one per repeat.
    plan
        A `FoldPlan`, a splitter or index pairs: the folds that the predictions came from.
    scoring, groups, sample_weight, task, pos_label
        As for `evaluate`. The metrics asked for tell which task it is.
    test_predictions
        The predictions for the test rows, in the same form, which `blend` then mixes too.

    Examples
    --------
    >>> plan = cvk.FoldPlan.from_ids([0, 0, 1, 1])
    >>> result = cvk.from_predictions([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.4], plan, scoring="roc_auc")
    >>> result.scores["roc_auc"].tolist()
    [1.0, 0.0]
    """
    n_rows, index = count_rows(y, "y"), containers.copy_of_index(y)
    for name, other in (
        ("predictions", predictions),
        ("groups", groups),
        ("sample_weight", sample_weight),
    ):
        require_same_order(index, other, name, "y")
    scorers = [] if scoring is None else read_scoring(scoring, task, y)
    if any(scorer.model_scorer for scorer in scorers):
        raise ValueError("A scorer that takes the model can't score predictions. Use a Metric.")
    members = None if groups is None else read_groups(groups, n_rows)
    if is_fold_count(plan):
        raise TypeError(f"plan must be the folds that the predictions came from, not {plan}.")
    folds = matching_plan(plan, n_rows, y, y, groups)
    repeats = _by_repeat(predictions, folds)
    hint = task or task_hint(scorers) or _hint_of_shapes(y, repeats[0])
    if pos_label is None:
        target = encode_target(y, hint)
    else:
        target = with_positive(encode_target(y, hint or "classification"), pos_label)
    weights = as_weights(sample_weight, n_rows, "y")
    target, folds = with_queries(target, folds, members, weights), with_groups(folds, members)
    scored_rows = ScoredRows(folds, target, None if weights is None else weights.copy(), index)
    rows = scored_rows.order[0]
    parts = [
        _scored_rows(part, rows[repeat], target, "predictions")
        for part, repeat in zip(repeats, segments_of(scored_rows.repeat_bounds), strict=True)
    ]
    raw = parts[0] if len(parts) == 1 else np.concatenate(parts)
    wants_scores = any("values" not in scorer.needs for scorer in scorers)
    outputs = _outputs(raw, target, wants_scores)
    stored = _aligned(outputs, len(raw), target, "predictions")
    scorers = scorers or default_scorers(target.task, stored.arrays)
    if stored.decision is not None and any(scorer.needs == ("proba",) for scorer in scorers):
        raise ValueError(
            "A metric needs probabilities, but predictions is outside 0..1, or its rows "
            "don't sum to 1."
        )
    check_scorers(scorers, target, stored.arrays, weights is not None, index)
    test = None if test_predictions is None else _test(test_predictions, outputs, stored, target)
    test_index = containers.copy_of_index(test_predictions)
    return CVResult(Record(scored_rows, stored, tuple(scorers), test=test, test_index=test_index))


def _hint_of_shapes(y: Any, predictions: Any) -> TaskHint | None:
    is_matrix = np.ndim(predictions) == 2 and np.shape(predictions)[1] > 1 and np.ndim(y) == 1
    return "classification" if is_matrix else None


def _aligned(outputs: dict[Output, Array], n_rows: int, target: Target, name: str) -> Predictions:
    seen = None if target.classes is None else np.arange(len(target.classes))
    try:
        return align(outputs, n_rows, target, seen)
    except ValueError as error:
        raise ValueError(f"{name} doesn't fit y: {error}") from None


def _test(
    given: Any, kinds: Collection[Output], stored: Predictions, target: Target
) -> Predictions:
    """Read the test predictions as the same `kinds` of output as the others."""
    name = "test_predictions"
    require_rows(n_rows := count_rows(given, name), name)
    raw = _scored_rows(given, np.arange(n_rows), target, name)
    if "decision" in kinds and is_numeric(raw):  # even if these few happen to lie within 0..1
        outputs: dict[Output, Array] = {"decision": target.orient(raw)}
    else:
        outputs = _outputs(raw, target, wants_scores="proba" in kinds)
    test = _aligned(outputs, n_rows, target, name)
    found, wanted = ({k: a.shape[1:] for k, a in p.arrays.items()} for p in (test, stored))
    if found != wanted:
        raise ValueError(
            f"{name} must be of the same kind as predictions, with the same columns: both values, "
            "labels, probabilities or scores."
        )
    return test


def _by_repeat(predictions: Any, plan: FoldPlan) -> list[Any]:
    repeats = [predictions]
    if plan.n_repeats > 1:
        if count_rows(predictions, "predictions") != plan.n_repeats:
            raise ValueError(
                f"The plan has {plan.n_repeats} repeats, so predictions must be a list of "
                f"{plan.n_repeats} arrays, each with an entry per row."
            )
        repeats = list(predictions)
    for part in repeats:
        require_length(count_rows(part, "predictions"), "predictions", plan.n_rows, "y")
    return repeats


def _scored_rows(predictions: Any, rows: Array, target: Target, what: str) -> Array:
    if target.task == "custom":
        return np.asarray(read_predictions(predictions, count_rows(predictions, what))[rows])
    names = target.names if target.classes is None else target.classes
    array = as_array(in_order_of(names, predictions), what)
    if target.task == "binary" and array.ndim == 1 and array.dtype.kind == "f":
        name = (
            column_names(predictions)[0]
            if containers.is_table(predictions)
            else getattr(predictions, "name", None)
        )
        own = target.scored_class
        if isinstance(name, str) and names is not None and name == names[1 - own]:
            kind = "greater" if target.pos_code is None else "positive"
            raise ValueError(
                f"{what} is named {name!r}, but one column is read as the score of the "
                f"{kind} class, {names[own]!r}. Pass that column, or both."
            )
    part = gather(array, rows)
    if part.dtype.kind in "Of" and missing_mask(part).any():
        gaps = np.zeros(array.shape, bool)
        gaps[rows] = missing_mask(part)
        refuse_rows(
            predictions,
            gaps,
            what,
            "missing",
            "The plan scores those rows." * (what == "predictions"),
        )
    if part.dtype.kind == "O" and not isinstance(part.flat[0], str | bytes):
        return as_numbers(part, what)
    return part


def _outputs(raw: Array, target: Target, wants_scores: bool) -> dict[Output, Array]:
    """Tell labels from probabilities and from other scores."""
    if not target.has_classes or not is_numeric(raw):
        return {"values": raw}
    outputs: dict[Output, Array] = {}
    if target.classes is not None and raw.ndim == 1:
        if (
            integer_range(raw)
            and (positions_in(target.classes, encode_labels(raw, "predictions").classes) >= 0).all()
        ):
            outputs["values"] = raw
        if target.task == "multiclass" or (outputs and not wants_scores):
            return {"values": raw}
    elif target.task == "multilabel" and not wants_scores and np.isin(raw, (0, 1)).all():
        return {"values": raw}
    outside, gap = inspect_probabilities(raw)
    if not outside and 1e-3 < gap <= 0.005 * raw.shape[-1] and target.task != "multilabel":
        raw, gap = raw / raw.sum(axis=1, keepdims=True), 0.0  # rounded to two or three digits
    if outside or (gap > 1e-3 and target.task != "multilabel"):
        if not outputs and not wants_scores and raw.ndim == 1 and integer_range(raw):
            return {"values": raw}  # labels that y lacks, which the caller refuses
        return outputs | {"decision": target.orient(raw)}
    shares = raw if raw.dtype.kind == "f" else raw.astype(np.float64)
    if raw.ndim == 1:
        shares = np.column_stack(
            [1 - shares, shares] if target.scored_class else [shares, 1 - shares]
        )
    return outputs | {"proba": shares}
