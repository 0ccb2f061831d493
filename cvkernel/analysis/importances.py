"""Feature importances over the folds: the models' own, or by shuffling held-out columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.shuffling import shufflers
from cvkernel.data.columns import require_length
from cvkernel.data.options import as_rng, require_choice, require_count
from cvkernel.data.rows import count_rows, sliceable, take_rows
from cvkernel.data.schema import conform
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored, Scorer
from cvkernel.record.mixing import at_threshold
from cvkernel.record.models import FoldModel
from cvkernel.record.run import Record


def feature_importances(
    record: Record,
    method: str | None = None,
    *,
    metric: Any = None,
    X: Any = None,
    repeats: int = 3,
    seed: int = 0,
) -> pd.DataFrame:
    """Tabulate the importances, greatest first. Naming a `metric` asks for permutation."""
    require_choice(method, "method", ("model", "permutation", None))
    if record.weights is not None:
        raise ValueError("A blend has no importances of its own. Ask each of its members.")
    if not record.fold_models:
        raise ValueError(f"Importances need the fold models, but {record.no_models}.")
    if method == "model" and metric is not None:
        raise ValueError('The models\' own importances take no metric. Use method="permutation".')
    found = None if method == "permutation" or metric is not None else _own(record)
    if found is None and method == "model":
        raise ValueError(
            f'{record.training.model} has no importances of its own. Use method="permutation".'
        )
    measure = "the models' own"
    if found is None:
        scorer = record.by_fold(metric)[0]
        found = _permuted(record, scorer, X, require_count(repeats, "repeats", 1), as_rng(seed))
        measure = f"{scorer.name} lost by shuffling"
    table = pd.DataFrame({"mean": found.mean(), "std": found.std()}).rename_axis("feature")
    table = table.sort_values("mean", ascending=False, kind="stable")
    table.attrs["measure"] = measure
    return table


def _index(names: Sequence[Any]) -> pd.Index:
    index: pd.Index = pd.Index(list(names), tupleize_cols=False)
    return index


def _own(record: Record) -> pd.DataFrame | None:
    """Return a row per fold. A feature that a fold's encoder never made counts as 0 there."""
    schema = None if record.predictor is None else record.predictor.schema
    columns = () if schema is None else schema.columns or ()
    folds = []
    for model in record.fold_models:
        found = model.learner.importances(model.fitted)
        if found is None:
            return None
        names, values = found[0], np.asarray(found[1], np.float64)
        if names is None:
            names = columns if len(columns) == len(values) else range(len(values))
        folds.append(pd.Series(values, _index(names)))
    return pd.concat(folds, axis=1, sort=False).fillna(0).T


def _permuted(
    record: Record, scorer: Scorer, X: Any, repeats: int, rng: np.random.RandomState
) -> pd.DataFrame:
    """Return a row per fold: what the score loses when each feature is shuffled within the fold."""
    if (X := record.X if X is None else X) is None:
        raise ValueError("Permutation importance needs the training data. Pass it as X=.")
    if any(model.columns is not None for model in record.fold_models):
        raise ValueError("A precomputed kernel has no features to shuffle.")
    require_length(count_rows(X), "X", record.plan.n_rows, "The plan")
    rows, bounds = record.scored_rows.order
    if np.diff(bounds).max() < 2:
        raise ValueError("Each fold scores one row, so there is nothing to shuffle. Use k folds.")
    schema = None if record.predictor is None else record.predictor.schema
    X = sliceable(X) if schema is None else conform(X, schema, "X")

    def folds() -> Iterator["pd.Series[float]"]:
        parts = zip(record.fold_models, record.scored.segments(), strict=True)
        for (model, part), valid in zip(parts, np.split(rows, bounds[1:-1]), strict=True):
            held_out = take_rows(X, valid)
            _require_same_rows(model, part, held_out)
            names, shuffles = zip(*shufflers(held_out), strict=True)
            # The same orders for each feature, so that their differences are less noisy.
            orders = [rng.permutation(len(valid)) for _ in range(repeats)]
            scores: Array = np.array(
                [[_gain(record, scorer, model, part, f(o)) for o in orders] for f in shuffles]
            )
            intact = _gain(record, scorer, model, part, held_out)
            yield pd.Series(intact - scores.mean(axis=1), _index(names))

    return pd.concat(folds(), axis=1).T


def _require_same_rows(model: FoldModel, part: Scored, X: Any) -> None:
    """Refuse an `X` that was changed or reordered, by whether it gives the stored predictions."""
    output, stored = list(part.predictions.arrays.items())[-1]
    again = model.predict(X, slice(0, len(stored)), part.target, (output,)).arrays[output]
    if stored.dtype.kind not in "biuf":  # a custom task's objects, which may have no equality
        return
    atol = 1e-3 * float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
    if np.isclose(again, stored, rtol=0, atol=atol, equal_nan=True).mean() < 0.9:
        raise ValueError(
            "X no longer gives the stored predictions, so it was changed or reordered. Pass the "
            "rows that were evaluated, in their order, as X=."
        )


def _gain(record: Record, scorer: Scorer, model: FoldModel, part: Scored, X: Any) -> float:
    target = part.target
    if scorer.model_scorer is not None:
        weights = {} if part.weights is None else {"sample_weight": part.weights}
        return float(scorer.model_scorer(model.native, X, target.decode(part.truth), **weights))
    predictions = model.predict(X, slice(0, len(part.truth)), target, tuple(record.stored.arrays))
    if record.threshold is not None:
        predictions = at_threshold(predictions, record.threshold, target)
    score = float(scorer(replace(part, predictions=predictions))[0])
    return score if scorer.greater_is_better else -score
