"""One record from several, by their mean, their mean rank or fitted weights."""

from collections.abc import Mapping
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
from cvkernel.record.run import Record, Training
from cvkernel.record.scored_rows import ScoredRows

_KNOTS = 1 << 14
_TITLE_WIDTH = 40
_LISTED = 10


def blend(records: Mapping[Any, Record], metric: Any, method: str) -> Record:
    """Blend records that share a plan and a target."""
    first = require_comparable(records)
    require_choice(method, "method", ("fitted", "mean", "rank"))
    if tuned := [name for name, record in records.items() if record.threshold is not None]:
        raise ValueError(f"A blend would drop the thresholds of {tuned}. Blend first, then tune.")
    scored_rows, members = first.scored_rows, list(records.values())
    _require_outputs(records, method)
    parts = [member.stored for member in members]
    knots, curves = _rank_knots(parts, scored_rows) if method == "rank" else (None, None)
    weights = even = np.full(len(parts), 1 / len(parts))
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
    tests = _tests(records)
    predictors = tuple(member.predictor for member in members if member.predictor is not None)
    return Record(
        scored_rows,
        stored,
        scorers,
        Training(
            model=_title(records),
            optimistic=any(member.training.optimistic for member in members),
            withheld=any(member.training.withheld for member in members),
            notes=_notes(records, shares, method, scorers[0], unfitted),
            origin=blend_origin(records, weights, method, scorers[0].name),
        ),
        test=mix(tests, weights, curves, scored_rows.target) if tests else None,
        test_index=first.test_index if tests else None,
        predictor=Predictor(predictors, weights=weights, knots=curves)
        if len(predictors) == len(members)
        else None,
        no_models=next(
            (
                f"{name!r} has none, as {r.no_models}"
                for name, r in records.items()
                if not r.predictor
            ),
            "it is a blend",
        ),
        weights=shares,
        fold_predictors=() if method == "rank" else _fold_predictors(members, fold_weights),
    )


def _fold_predictors(members: list[Record], fold_weights: list[Array]) -> tuple[Predictor, ...]:
    if not all(lines := [member.predictors_by_fold for member in members]):
        return ()
    folds = zip(zip(*lines, strict=True), fold_weights, strict=True)
    return tuple(Predictor(own, weights=weights) for own, weights in folds)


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
        [scorer], target, outputs, first.scored_rows.weights is not None, first.scored_rows.index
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


def _tests(records: Mapping[Any, Record]) -> list[Predictions]:
    """Return every member's test predictions, or nothing unless all have some."""
    tests = [record.test for record in records.values() if record.test is not None]
    if len(tests) < len(records):
        return []
    (first_name, first), *others = records.items()
    for (name, other), test in zip(others, tests[1:], strict=True):
        indexed = first.test_index is not None and other.test_index is not None
        if len(test.arrays["values"]) != len(tests[0].arrays["values"]) or (
            indexed and not first.test_index.equals(other.test_index)
        ):
            raise ValueError(
                f"{first_name!r} and {name!r} predicted different test rows. "
                "Evaluate both with the same rows in X_test."
            )
    return tests


def _notes(
    records: Mapping[Any, Record],
    shares: "pd.Series[float]",
    method: str,
    scorer: Scorer,
    unfitted: list[int],
) -> list[str]:
    notes = [f"The blend is the members' mean{' rank' * (method == 'rank')}."]
    if method == "fitted":
        if len(shares) > _LISTED:
            shares = shares.sort_values(ascending=False, kind="stable")
        named = listed([f"{name} {share:.3f}" for name, share in shares.items()], _LISTED, str)
        notes = [
            f"Weights for new rows, fitted for {scorer.name}: {named}. "
            "Folds are scored with weights fitted without their rows."
        ]
    if unfitted:
        notes.append(
            f"The weights are equal in {name_folds(unfitted)}: the training rows have no "
            "predictions to fit them on."
        )
    untested = [str(name) for name, record in records.items() if record.test is None]
    if 0 < len(untested) < len(records):
        notes.append(f"There are no test predictions, as {', '.join(untested)} had no X_test.")
    return notes
