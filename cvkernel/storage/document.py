"""A result's scores, predictions and plan as plain data, and back, checked on the way in."""

from dataclasses import fields, replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from cvkernel.data.labels import Labels
from cvkernel.data.predictions import Predictions
from cvkernel.data.records import field_values
from cvkernel.data.targets import Target, Task
from cvkernel.folds.layouts import Backtest, Blocks, Forward, InTime, Layout, Pairs, Partition
from cvkernel.folds.nesting import Spacing
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.space.places import Places
from cvkernel.folds.time.lengths import longest
from cvkernel.folds.time.spans import Spans
from cvkernel.folds.time.timeline import Timeline
from cvkernel.kernels.jit import Array
from cvkernel.metrics.classification.costs import cost_matrix, cost_scorer
from cvkernel.metrics.names import BUILT_IN, built_in_name
from cvkernel.metrics.scorer import Scorer
from cvkernel.record.run import Ingredients, MetricTraits, Record, Training
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.storage.entries import pack, unpack
from cvkernel.storage.zones import describe_zone, read_zone

_LAYOUTS: dict[str, Any] = {
    "partition": Partition,
    "blocks": Blocks,
    "forward": Forward,
    "backtest": Backtest,
    "pairs": Pairs,
}
_PLAIN_FIELDS = ("test_index", "no_models", "threshold", "train_scores", "test_digests")
"""The fields of a `Record` that are stored as they are. A folder without one gets its default."""
_KEYS = {
    *("layout", "folds", "scheme", "groups", "target", "sample_weight", "index", "predictions"),
    *("metrics", "training", "test", "blend_weights", "models", "fold_models", "predictor"),
    *("timeline", "places", "spans", "fold_predictors", "uncalibrated", "ingredients"),
    *_PLAIN_FIELDS,
    "search",
}


class NewerFormatError(ValueError):
    """A later release has saved a field that this one would have to ignore."""


def to_document(record: Record) -> dict[str, Any]:
    """Describe everything but the models."""
    scored_rows, plan = record.scored_rows, record.plan
    return {
        "layout": next(name for name, kind in _LAYOUTS.items() if type(plan.layout) is kind),
        "folds": field_values(plan.layout),
        "scheme": plan.scheme,
        "timeline": plan.timeline and _describe_timeline(plan.timeline, plan.layout),
        **_describe_spacing(plan),
        "groups": None if plan.groups is None else field_values(plan.groups),
        "target": field_values(scored_rows.target) | {"truth": pack(scored_rows.target.truth)},
        "sample_weight": scored_rows.weights,
        "index": scored_rows.index,
        "predictions": record.stored.map(pack).arrays,
        "metrics": [
            {
                "name": scorer.name,
                "built_in": built_in_name(scorer),
                "greater_is_better": scorer.greater_is_better,
                "limits": scorer.limits,
                "costs": cost_matrix(scorer),
                "traits": (found := record.metric_traits.get(scorer.name)) and field_values(found),
                "folds": record.fold_scores[scorer.name],
                "pooled": record.pooled_scores[scorer.name],
            }
            for scorer in record.scorers
        ],
        "training": field_values(record.training),
        "test": None if record.test is None else record.test.map(pack).arrays,
        "uncalibrated": record.uncalibrated and record.uncalibrated.map(pack).arrays,
        "ingredients": (blend := record.ingredients)
        and blend._asdict() | {"raw": [part.map(pack).arrays for part in blend.raw]},
        "blend_weights": None if record.weights is None else record.weights.to_dict(),
    } | {name: getattr(record, name) for name in _PLAIN_FIELDS}


def from_document(document: dict[str, Any]) -> Record:
    """Rebuild a result without models. Whatever a kernel will index by is checked first."""
    unknown = document.keys() - _KEYS
    for key, kind in (("training", Training), ("target", Target)):
        unknown |= document[key].keys() - {field.name for field in fields(kind)}
    if unknown:
        raise NewerFormatError(
            f"A later release saved this result, with the field {min(unknown)!r}. Upgrade cvkernel."
        )
    layout = _checked_layout(_LAYOUTS[document["layout"]](**document["folds"]))
    groups = document["groups"] and Labels(**document["groups"])
    target = Target(**document["target"] | {"truth": unpack(document["target"]["truth"])})
    weights = document["sample_weight"]
    timeline = (stored := document.get("timeline")) and _timeline(stored, layout)
    plan = FoldPlan(layout, document["scheme"], groups, None, timeline, _spacing(document, layout))
    _check_target(target, plan.n_rows)
    _require(
        weights is None or (weights.shape, weights.dtype) == ((plan.n_rows,), np.float64), "weights"
    )
    for labels in filter(None, (groups, target.labels)):
        _require(
            _are_below(labels.codes, len(labels.classes)) and labels.codes.shape == (plan.n_rows,),
            "labels",
        )
    scored_rows = ScoredRows(plan, target, weights, document["index"])
    _require((np.diff(scored_rows.order[1]) > 0).all(), "plan")
    metrics, blend = document["metrics"], document["blend_weights"]
    _require(all(metric["folds"].shape == (len(plan),) for metric in metrics), "scores")
    scorers, n_scored = tuple(map(_scorer, metrics)), len(scored_rows.order[0])
    raw, parts = document.get("uncalibrated"), document.get("ingredients")
    members = (
        [_checked_predictions(part, target, n_scored) for part in parts["raw"]] if parts else []
    )
    return Record(
        scored_rows,
        _checked_predictions(document["predictions"], target, n_scored),
        scorers,
        Training(**{"origin": {}} | document["training"]),
        fold_scores={metric["name"]: metric["folds"] for metric in metrics},
        pooled_scores={metric["name"]: metric["pooled"] for metric in metrics},
        metric_traits={
            scorer.name: MetricTraits(**metric["traits"]) if metric.get("traits") else None
            for scorer, metric in zip(scorers, metrics, strict=True)
            if scorer.by_segment is None
        },
        test=document["test"] and _checked_predictions(document["test"], target),
        uncalibrated=raw and _checked_predictions(raw, target, n_scored),
        ingredients=parts and Ingredients(**parts | {"raw": members}),
        weights=None if blend is None else pd.Series(blend, name="weight"),
        **{name: document[name] for name in _PLAIN_FIELDS if name in document},
    )


def _describe_spacing(plan: FoldPlan) -> dict[str, Any]:
    if not isinstance(spans := plan.spacing, Spans):
        return {} if plan.spacing is None else {"places": field_values(plan.spacing)}
    start, embargo = (
        _describe_timeline(spans.start, plan.layout),
        longest(spans.embargo, spans.start),
    )
    return {"spans": {"start": start, "end": spans.end, "embargo": embargo}}


def _spacing(document: dict[str, Any], layout: Layout) -> Spacing | None:
    spacing: Spacing | None = None
    if spans := document.get("spans"):
        spacing = Spans(**spans | {"start": _timeline(spans["start"], layout)})
    elif places := document.get("places"):
        spacing = Places(**places)
    _require(spacing is None or len(spacing) == layout.n_rows, "plan")
    return spacing


def _describe_timeline(timeline: Timeline, layout: Layout) -> dict[str, Any]:
    return field_values(timeline) | {
        "times": None if isinstance(layout, InTime) else timeline.times,
        "zone": timeline.zone and describe_zone(timeline.zone),
    }


def _timeline(stored: dict[str, Any], layout: Layout) -> Timeline:
    times = layout.times if isinstance(layout, InTime) else stored["times"]
    _require(times.shape == (layout.n_rows,) and times.dtype in (np.int64, np.float64), "times")
    zone = stored["zone"] and read_zone(stored["zone"])
    return Timeline(times, stored["gap"], stored["unit"], zone)


def _scorer(metric: dict[str, Any]) -> Scorer:
    if metric["built_in"] is not None:
        return replace(BUILT_IN[metric["built_in"]], name=metric["name"])
    if metric.get("costs") is not None:
        return replace(cost_scorer(metric["costs"]), name=metric["name"])
    # The user's own function is code, so only its scores are stored.
    return Scorer(
        metric["name"],
        None,
        (),
        greater_is_better=metric["greater_is_better"],
        limits=metric["limits"],
    )


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"it is inconsistent in its {what}")


def _are_below(codes: Array, limit: int, least: int = 0) -> bool:
    return codes.dtype.kind in "iu" and (
        not codes.size or least <= codes.min() <= codes.max() < limit
    )


def _are_bounds(bounds: Array, end: int) -> bool:
    is_column = bounds.ndim == 1 and len(bounds) > 1 and bounds.dtype == np.int64
    return is_column and bounds[0] == 0 and bounds[-1] == end and bool((np.diff(bounds) >= 0).all())


def _checked_layout(layout: Layout) -> Layout:
    if isinstance(layout, Partition):
        is_sound = layout.ids.ndim == 2 and layout.n_splits <= layout.n_rows
        _require(is_sound and _are_below(layout.ids, layout.n_splits, -1), "plan")
    elif isinstance(layout, Blocks):
        _require(_are_bounds(layout.bounds, layout.n_rows), "plan")
    elif isinstance(layout, Forward):
        _require(
            layout.times.ndim == layout.cuts.ndim == 1 and (np.diff(layout.cuts) > 0).all(), "plan"
        )
    elif isinstance(layout, Backtest):
        is_sound = layout.times.ndim == 1 and layout.edges.shape[1:] == (4,)
        _require(is_sound and (layout.edges[:, :-1] <= layout.edges[:, 1:]).all(), "plan")
    else:
        for rows, bounds in (
            (layout.train_rows, layout.train_bounds),
            (layout.valid_rows, layout.valid_bounds),
        ):
            _require(rows.ndim == 1 and _are_below(rows, layout.n_rows), "plan")
            _require(
                _are_bounds(bounds, len(rows))
                and _are_bounds(layout.repeat_bounds, len(bounds) - 1),
                "plan",
            )
    return layout


def _check_target(target: Target, n_rows: int) -> None:
    task, truth, queries = target.task, target.truth, target.queries
    _require(len(truth) == n_rows and (task == "custom" or truth.dtype.kind in "biuf"), "target")
    dimensions = {"regression": (1, 2), "multilabel": (2,), "custom": (truth.ndim,)}
    _require(task in get_args(Task) and truth.ndim in dimensions.get(task, (1,)), "task")
    _require((target.classes is not None) == (task in ("binary", "multiclass")), "task")
    _require(task != "multilabel" or _are_below(truth, 2), "labels")
    _require((queries is not None) == (task == "ranking"), "task")
    _require(
        queries is None or (queries.shape == (n_rows,) and _are_below(queries, n_rows)), "queries"
    )


def _checked_predictions(
    stored: dict[str, Any], target: Target, n_rows: int | None = None
) -> Predictions:
    arrays = {output: unpack(part) for output, part in stored.items()}
    n_rows = len(arrays["values"]) if n_rows is None else n_rows
    if target.task == "custom":
        _require(all(array.shape[:1] == (n_rows,) for array in arrays.values()), "predictions")
        return Predictions(**arrays)
    shape = (n_rows, *target.truth.shape[1:])
    wide = shape if target.classes is None else (n_rows, len(target.classes))
    shapes = {
        "values": shape,
        "proba": wide,
        "decision": shape if target.task == "binary" else wide,
    }
    _require(
        all(a.shape == shapes[key] and a.dtype.kind in "iuf" for key, a in arrays.items()),
        "predictions",
    )
    _require(
        all(a.dtype.char in "fd" for key, a in arrays.items() if key != "values"), "predictions"
    )
    n_classes = 2 if target.classes is None else len(target.classes)
    _require(not target.has_classes or _are_below(arrays["values"], n_classes), "predictions")
    return Predictions(**arrays)
