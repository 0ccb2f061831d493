"""One record from several, by their mean, their mean rank or fitted weights."""

from collections.abc import Mapping, Sequence
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.blend.weights import fit_fold_weights, fit_weights
from cvkernel.analysis.compare.comparison import require_comparable
from cvkernel.analysis.notebook_text import name_folds
from cvkernel.data.custom import require_averageable
from cvkernel.data.options import require_choice
from cvkernel.data.predictions import Predictions, concatenate
from cvkernel.data.wording import listed
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import check_scorers, default_scorers
from cvkernel.record.info import blend_origin
from cvkernel.record.mixing import blended_output, mix, rank_curve, ranked_scores
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Ingredients, Record, Training
from cvkernel.record.scored_rows import ScoredRows

_KNOTS = 1 << 14
_TITLE_WIDTH = 40
_LISTED = 10


def blend(records: Mapping[Any, Record], metric: Any, method: str, fixed: Any = None) -> Record:
    """Blend records that share a plan and a target, with any `fixed` weights."""
    first = require_members(records, "blend")
    require_choice(method, "method", ("fitted", "mean", "rank"))
    method = "mean" if fixed is not None and method == "fitted" else method
    scored_rows, members = first.scored_rows, list(records.values())
    _require_outputs(records, method)
    parts = [member.stored for member in members]
    knots, curves = _rank_knots(parts, scored_rows) if method == "rank" else (None, None)
    weights = even = _shares(records, [1] * len(parts) if fixed is None else fixed)
    outputs = mix([part.rows(slice(1)) for part in parts], even, knots, scored_rows.target).arrays
    scorers = _scorers(first, metric, outputs)
    unfitted: list[int] = []
    fold_weights = [even] * len(first.plan)
    if method == "fitted":
        by_fold = fit_fold_weights(scored_rows, parts, scorers[0])
        unfitted = [fold for fold, found in enumerate(by_fold) if found is None]
        fold_weights = [even if own is None else own for own in by_fold]
        folds = segments_of(scored_rows.order[1])
        stored = concatenate(
            [
                mix([p.rows(rows) for p in parts], own, None, scored_rows.target)
                for rows, own in zip(folds, fold_weights, strict=True)
            ]
        )
        overall = fit_weights(scored_rows, parts, scorers[0], slice(0))
        weights = even if overall is None else overall
    else:
        stored = mix(parts, weights, knots, scored_rows.target)
    shares = pd.Series(weights, list(records), name="weight", copy=True)
    used = {name: r for (name, r), weight in zip(records.items(), weights, strict=True) if weight}
    curves = None if curves is None else curves[weights > 0]
    tests, predictors = shared_tests(used), [member.predictor for member in members]
    uncalibrated = sorted({fold for member in members for fold in member.training.uncalibrated})
    ingredients = None
    if any(member.uncalibrated is not None for member in members):
        raw = [member.uncalibrated or member.stored for member in members]
        methods = [m.uncalibrated and m.training.origin["calibration"] for m in members]
        ingredients = Ingredients(raw, methods, np.array(fold_weights), knots, uncalibrated)
    return Record(
        scored_rows,
        stored,
        scorers,
        Training(
            model=_title(records),
            optimistic=any(member.training.optimistic for member in members),
            withheld=any(member.training.withheld for member in members),
            notes=_notes(used, shares, method, scorers[0], unfitted, uncalibrated),
            uncalibrated=uncalibrated,
            origin=blend_origin(records, weights, method, scorers[0].name),
        ),
        test=mix(tests, weights[weights > 0], curves, scored_rows.target) if tests else None,
        test_index=next(
            (r.test_index for r in used.values() if tests and r.test_index is not None), None
        ),
        test_digests={k: v for r in used.values() if tests for k, v in r.test_digests.items()},
        predictor=_predictor(predictors, weights, curves),
        ingredients=ingredients,
        no_models=next(
            (f"{name!r} has none, as {r.no_models}" for name, r in used.items() if not r.predictor),
            "it is a blend",
        ),
        weights=shares,
        fold_predictors=() if method == "rank" else _fold_predictors(members, fold_weights),
    )


def require_members(records: Mapping[Any, Record], kind: str) -> Record:
    """Refuse runs that can't be combined, and return the first."""
    first = require_comparable(records)
    if tuned := [name for name, record in records.items() if record.threshold is not None]:
        raise ValueError(
            f"A {kind} would drop the thresholds of {tuned}. {kind.title()} first, then tune."
        )
    return first


def _shares(records: Mapping[Any, Record], weights: Any) -> Array:
    """Scale weights, given by name or in order, to add up to one."""
    if isinstance(weights, Mapping | pd.Series):
        if set(weights.keys()) != set(records):
            raise ValueError(f"weights must name each of {listed(list(records), _LISTED)}, alone.")
        weights = [weights[name] for name in records]
    given = np.asarray(weights)
    is_numbers = given.shape == (len(records),) and given.dtype.kind in "iuf"
    if not (is_numbers and (given >= 0).all() and 0 < given.sum() < np.inf):
        raise ValueError(
            f"weights must be {len(records):,} numbers, none negative and not all zero, "
            f"not {weights!r:.60}."
        )
    return np.asarray(given / given.sum(dtype=float), float)


def _fold_predictors(members: list[Record], fold_weights: list[Array]) -> tuple[Predictor, ...]:
    lines = [member.predictors_by_fold or [None] * len(fold_weights) for member in members]
    found = tuple(filter(None, map(_predictor, zip(*lines, strict=True), fold_weights)))
    return found if len(found) == len(fold_weights) else ()


def _predictor(
    members: Sequence[Predictor | None], weights: Array, knots: Array | None = None
) -> Predictor | None:
    """Blend the members that have weight, if they can all predict."""
    used = tuple(filter(None, compress(members, weights)))
    if len(used) < np.count_nonzero(weights):
        return None
    return Predictor(used, weights=weights[weights > 0], knots=knots)


def _title(records: Mapping[Any, Record]) -> str:
    names = ", ".join(map(str, records))
    return f"Blend of {names if len(names) <= _TITLE_WIDTH else f'{len(records):,} models'}"


def _require_outputs(records: Mapping[Any, Record], method: str) -> None:
    for name, record in records.items():
        stored = record.stored
        if method == "rank" and record.task not in ("binary", "ranking"):
            raise ValueError(
                f'method="rank" is for two classes or a ranking, but this task is {record.task}.'
            )
        if record.task == "custom":
            require_averageable(stored.arrays["values"], f"So {name!r} can't be blended.")
        ranks = stored.proba is not None or stored.decision is not None or record.task == "ranking"
        if not (
            ranks
            if method == "rank"
            else blended_output(record.scored_rows.target) in stored.arrays
        ):
            advice = (
                'Use method="rank", which takes decision values.'
                if ranks and record.task == "binary"
                else "Evaluate a model that has predict_proba."
            )
            raise ValueError(f"{name!r} has no probabilities to blend. {advice}")
    shapes = {name: record.stored.arrays["values"].shape[1:] for name, record in records.items()}
    if len(set(shapes.values())) > 1:
        raise ValueError(f"A blend needs predictions of one shape, but a row's are {shapes}.")


def _scorers(first: Record, metric: Any, outputs: Any) -> tuple[Scorer, ...]:
    """Return `metric`, then those of the first result's metrics that the blend can serve."""
    target = first.scored_rows.target
    usable = [s for s in first.scorers if s.is_served_by(outputs, target.has_classes)]
    if metric is None:
        if not usable and target.task == "custom":
            raise ValueError(
                "The first result has no metric that can score a blend, as when it was loaded, and "
                "a custom task has no default. Pass a Metric of its predictions as metric=."
            )
        return tuple(usable or default_scorers(target.task, outputs))
    scorer = first.by_fold(metric)[0]
    if scorer.model_scorer is not None:
        raise ValueError("A scorer that takes the model can't score a blend. Use a Metric.")
    check_scorers(
        [scorer],
        first.settled_target,
        outputs,
        first.scored_rows.weights is not None,
        first.scored_rows.index,
    )
    return (scorer, *(other for other in usable if other.name != scorer.name))


def _rank_knots(parts: list[Predictions], scored_rows: ScoredRows) -> tuple[Array, Array]:
    """Return what ranks each member's stored scores, and what ranks those of new rows."""
    knots, curves = [], []
    for part in parts:
        scores = np.sort(ranked_scores(part, scored_rows.target)).astype(np.float64)
        knots.append(scores[_evenly(len(scores), _KNOTS)])
        copies = len(scores) / np.count_nonzero(scored_rows.mask)
        curves.append(rank_curve(scores, copies))
    return np.array(knots), np.array(curves)


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def shared_tests(records: Mapping[Any, Record]) -> list[Predictions]:
    """Return every member's test predictions, or nothing unless all have some."""
    tests = [record.test for record in records.values() if record.test is not None]
    if len(tests) < len(records):
        return []
    for (left, one), (right, other) in combinations(records.items(), 2):
        if cause := _test_difference(one, other):
            raise ValueError(
                f"{left!r} and {right!r} predicted different test rows: {cause}. "
                "Evaluate both with the same rows in X_test, in the same order."
            )
    return tests


def _test_difference(one: Record, other: Record) -> str | None:
    assert one.test is not None and other.test is not None
    if len(one.test.arrays["values"]) != len(other.test.arrays["values"]):
        return "their numbers differ"
    indexed = one.test_index is not None and other.test_index is not None
    if indexed and not one.test_index.equals(other.test_index):
        return "their indexes differ"
    shared = [key for key in one.test_digests if key in other.test_digests]
    differing = [
        min(one.test_digests[key].values())
        for key in shared
        if one.test_digests[key].keys().isdisjoint(other.test_digests[key])
    ]
    # Other rows change every column, where a member's own cleaning changes a few.
    if 2 * len(differing) > len(shared):
        return f"{differing[0]} is the same in their X, but not in their X_test"
    return None


def _notes(
    records: Mapping[Any, Record],
    shares: "pd.Series[float]",
    method: str,
    scorer: Scorer,
    unfitted: list[int],
    uncalibrated: list[int],
) -> list[str]:
    notes = [f"The blend is the members' mean{' rank' * (method == 'rank')}."]
    if len(shares) > _LISTED:
        shares = shares.sort_values(ascending=False, kind="stable")
    named = listed([f"{name} {share:.3f}" for name, share in shares.items()], _LISTED, str)
    if shares.nunique() > 1:
        notes.append(f"Its weights are fixed: {named}.")
    if method == "fitted":
        notes = [
            f"Weights for new rows, fitted for {scorer.name}: {named}. "
            "Folds are scored with weights fitted without their rows."
        ]
    if unfitted:
        notes.append(
            f"The weights are equal in {name_folds(unfitted)}: the training rows have no "
            "predictions to fit them on."
        )
    if uncalibrated:
        notes.append(
            f"Only metrics of order score {name_folds(uncalibrated)}: a member has no curve there."
        )
    untested = [str(name) for name, record in records.items() if record.test is None]
    if 0 < len(untested) < len(records):
        notes.append(f"There are no test predictions, as {', '.join(untested)} had no X_test.")
    return notes
