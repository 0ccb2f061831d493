"""Feature importances over the folds: the models' own, or by shuffling held-out columns."""

import math
import numbers
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.blend.weights import sample_rows
from cvkernel.analysis.shuffling import shufflers
from cvkernel.analysis.uncertainty.intervals import lacks_pairs
from cvkernel.data.columns import require_length
from cvkernel.data.options import as_rng, require_choice, require_count
from cvkernel.data.predictions import Predictions, concatenate
from cvkernel.data.rows import count_rows, sliceable, take_rows
from cvkernel.data.schema import conform
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of, single_segment
from cvkernel.metrics.scorer import Scored, Scorer, count_pairs, mean_known, tolerant
from cvkernel.record.mixing import at_threshold
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import NO_PAIRS
from cvkernel.record.thresholded import presented

_LEAST_ROWS = 1000


def feature_importances(
    record: Record,
    method: str = "permutation",
    *,
    metric: Any = None,
    X: Any = None,
    repeats: int = 3,
    seed: int = 0,
    max_seconds: float | None = 60,
) -> pd.DataFrame:
    """Tabulate the importances, greatest first."""
    require_choice(method, "method", ("model", "permutation"))
    if max_seconds is not None and not (isinstance(max_seconds, numbers.Real) and max_seconds > 0):
        raise ValueError(f"max_seconds must be a positive number or None, not {max_seconds!r:.40}.")
    if not record.predictors_by_fold:
        if record.weights is not None and record.predictor is not None:
            raise ValueError("This blend can't predict fold by fold. Ask each of its members.")
        raise ValueError(f"Importances need the fold models, but {record.no_models}.")
    if method == "permutation":
        count, rng = require_count(repeats, "repeats", 1), as_rng(seed)
        table = _permuted(record, record.scorer_for(metric), X, count, rng, max_seconds or math.inf)
    elif metric is not None:
        raise ValueError('The models\' own importances take no metric. Use method="permutation".')
    elif (found := own_importances(record.predictor, record.fold_models)) is None:
        raise ValueError(
            f'{record.training.model} has no importances of its own. Use method="permutation".'
        )
    else:
        table = pd.DataFrame({"mean": found.mean(), "std": found.std()})
        table.attrs = found.attrs
    table = table.rename_axis("feature").sort_values("mean", ascending=False, kind="stable")
    table.attrs["model"] = record.training.model
    return table


def _index(names: Sequence[Any]) -> pd.Index:
    index: pd.Index = pd.Index(list(names), tupleize_cols=False)
    return index


def own_importances(
    predictor: Predictor | None, models: Sequence[FoldModel]
) -> pd.DataFrame | None:
    """Return a row per fold. A feature that a fold's encoder never made counts as 0 there."""
    if not models:  # as of a blend
        return None
    schema = None if predictor is None else (predictor.top or predictor).schema
    columns = () if schema is None else schema.columns or ()
    folds, unit = [], "the model's own importance"
    for model in (each for fold in models for each in fold.seeds):
        found = model.learner.importances(model.fitted)
        if found is None:
            return None
        names, values = found[0], np.asarray(found[1], np.float64)
        unit = found[2] if len(found) == 3 else unit
        if names is None:
            names = columns if len(columns) == len(values) else range(len(values))
        folds.append(pd.Series(values, _index(names)))
    table = pd.concat(folds, axis=1, sort=False).fillna(0).T
    table.attrs["measure"] = unit
    return table


def _permuted(
    record: Record,
    scorer: Scorer,
    X: Any,
    repeats: int,
    rng: np.random.RandomState,
    max_seconds: float,
) -> pd.DataFrame:
    """Find what the score loses when each feature is shuffled among the held-out rows.

    One shuffle is timed, to find how many repeats fit the budget. If none does, rows are sampled.
    """
    X, positions = _checked_rows(record, scorer, X), np.arange(len(record.scored.truth))
    while True:
        held_out, gains = _held_out(record, scorer, X, positions)
        names, shuffles = zip(*shufflers(held_out), strict=True)
        # The same orders for each feature, so that their differences are less noisy.
        orders = [rng.permutation(count_rows(held_out)) for _ in range(repeats)]
        intact, started = gains(held_out, True), time.process_time()
        gains(shuffles[0](orders[0]), False)
        seconds = max(time.process_time() - started, 1e-9) * len(names)
        if seconds <= max_seconds:
            break
        if len(positions) < 2 * _LEAST_ROWS:
            raise ValueError(
                f"Shuffling each of {len(names):,} features would take about {seconds:,.0f} "
                'seconds. Pass max_seconds=None to feature_importances, or method="model".'
            )
        size = max(int(0.5 * len(positions) * max_seconds / seconds), _LEAST_ROWS)
        positions = sample_rows(positions, size, record.scored.target.queries)
    orders = orders[: int(min(max_seconds / seconds, repeats))]
    with np.errstate(invalid="ignore"):
        losses = pd.DataFrame(
            [
                np.mean([intact - gains(f(order), False) for order in orders], axis=0)
                for f in shuffles
            ],
            _index(names),
        )
    table = pd.DataFrame({"mean": losses[0], "std": losses.iloc[:, 1:].std(axis=1)})
    change = "drop" if scorer.greater_is_better else "rise"
    measure = f"{change} in {scorer.name} when shuffled"
    table.attrs.update(measure=measure, rows=count_rows(held_out), repeats=len(orders))
    return table


def _checked_rows(record: Record, scorer: Scorer, X: Any) -> Any:
    if (X := record.X if X is None else X) is None:
        raise ValueError(
            'Permutation importance needs the training data. Pass it as X=, or use method="model".'
        )
    if any(model.columns is not None for model in record.fold_models):
        raise ValueError("A precomputed kernel has no features to shuffle.")
    scorer.require_direction("Shuffling")
    if lacks_pairs(record, scorer):
        raise ValueError(f"Shuffling can't be judged by {scorer.name}: {NO_PAIRS}.")
    require_length(count_rows(X), "X", record.plan.n_rows, "The plan")
    schema = None if record.predictor is None else record.predictor.schema
    return sliceable(X) if schema is None else conform(X, schema, "X")


def _held_out(
    record: Record, scorer: Scorer, X: Any, positions: Array
) -> tuple[Any, Callable[[Any, bool], Array]]:
    """Return the rows at some positions among the scored ones, and a function to score them.

    It gives the estimate and then any fold scores, with the sign that makes greater better.
    """
    scored, basis = record.scored.keep(positions), record.scored_rows.basis(scorer)
    rows, places = np.unique(record.scored_rows.order[0][positions], return_inverse=True)
    folds = record.scored.bounds.searchsorted(positions[scored.bounds[:-1]], "right") - 1
    predictors = [replace(record.predictors_by_fold[fold], schema=None) for fold in folds]
    weights = {"rows": np.diff(scored.bounds), "pairs": count_pairs(scored)}.get(basis)

    def gains(data: Any, is_intact: bool) -> Array:
        def inputs() -> Iterator[Any]:
            return (take_rows(data, places[fold]) for fold in segments_of(scored.bounds))

        if is_intact or scorer.model_scorer is None:
            said = concatenate(
                [p.predict(X, scored.target) for p, X in zip(predictors, inputs(), strict=True)]
            )
        if is_intact:
            _require_same_rows(said, scored.predictions)
        if scorer.model_scorer is not None:
            calls = zip(predictors, scored.segments(), inputs(), strict=True)
            scores = np.array([_model_score(record, scorer, *call) for call in calls])
            return np.append(mean_known(scores, weights), scores)
        if record.threshold is not None:
            said = at_threshold(said, record.threshold, scored.target)
        bounds = single_segment(len(positions)) if basis == "pooled" else scored.bounds
        scores = tolerant(scorer)(replace(scored, predictions=said, bounds=bounds))
        scores = scores if scorer.greater_is_better else -scores
        return np.append(mean_known(scores, weights), scores)

    return take_rows(X, rows), gains


def _require_same_rows(again: Predictions, first: Predictions) -> None:
    """Refuse an `X` that was changed or reordered, by whether it gives the stored predictions."""
    output, stored = list(first.arrays.items())[-1]
    if stored.dtype.kind not in "biuf":  # a custom task's objects, which may have no equality
        return
    atol = 1e-3 * float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
    if np.isclose(again.arrays[output], stored, rtol=0, atol=atol, equal_nan=True).mean() < 0.9:
        raise ValueError(
            "X no longer gives the stored predictions, so it was changed or reordered. Pass the "
            "rows that were evaluated, in their order, as X=."
        )


def _model_score(
    record: Record, scorer: Scorer, predictor: Predictor, part: Scored, X: Any
) -> float:
    [model], target = predictor.members, part.target
    assert isinstance(model, FoldModel) and scorer.model_scorer is not None
    weights = {} if part.weights is None else {"sample_weight": part.weights}
    estimator = presented(model, target, record.threshold, predictor.calibrator)
    return float(scorer.model_scorer(estimator, X, target.decode(part.truth), **weights))
