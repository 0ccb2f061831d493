"""Predict the run's rows again, perhaps changed, each with the fold model that held it out."""

from dataclasses import replace
from typing import Any

from cvkernel.data.columns import require_length
from cvkernel.data.custom import require_averageable
from cvkernel.data.predictions import Output, Predictions, concatenate
from cvkernel.data.rows import count_rows, require_same_order, sliceable, take_rows
from cvkernel.data.schema import conform
from cvkernel.kernels.threads import segments_of
from cvkernel.record.digests import are_reordered
from cvkernel.record.run import Record


def predict_oof(record: Record, X: Any, output: Output) -> Predictions:
    """Return the predictions in row order, as `record.oof` has them."""
    _require_fold_predictors(record, output)
    assert record.predictor is not None
    scored_rows, schema = record.scored_rows, record.predictor.schema
    require_length(count_rows(X), "X", record.plan.n_rows, "The result")
    require_same_order(scored_rows.index, X, "X", "result.oof")
    X = sliceable(X) if schema is None else conform(X, schema, "X")
    recipe = next(filter(None, record.predictor.recipes()), None)
    if recipe is not None and are_reordered(recipe.job.X, X):
        raise ValueError(
            "X has the evaluated rows in another order, so models would predict rows that they "
            "trained on. Pass the rows in their first order."
        )
    rows, bounds = scored_rows.order
    found = concatenate(
        [
            replace(predictor, schema=None).predict(take_rows(X, rows[fold]), scored_rows.target)
            for predictor, fold in zip(record.predictors_by_fold, segments_of(bounds), strict=True)
        ]
    )
    if record.task == "custom" and record.plan.n_repeats > 1:
        require_averageable(found.arrays[output], "Evaluate without repeats.")
    return scored_rows.in_row_order(found)


def _require_fold_predictors(record: Record, output: Output) -> None:
    if record.predictor is not None and record.predictor.knots is not None:
        raise ValueError('A blend by rank can\'t predict fold by fold. Blend with method="mean".')
    if not record.predictors_by_fold:
        cause = record.no_models if record.predictor is None else "not all were kept"
        raise ValueError(f"predict_oof needs the fold models, but {cause}.")
    if output not in record.stored.arrays:
        kind = "probabilities" if output == "proba" else "decision values"
        raise ValueError(f"This result has no {kind}. Use another method.")
    is_cut = any(predictor.threshold is not None for predictor in record.predictors_by_fold)
    is_tuned = record.threshold is not None and len(record.training.untuned) < len(record.plan)
    if output == "values" and is_tuned and not is_cut:
        raise ValueError(
            "An earlier release saved this result without its folds' thresholds. Set them again."
        )
