"""Feature importances over the folds: the models' own, or by shuffling held-out columns."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.shuffling import shufflers
from cvkernel.data.columns import require_length
from cvkernel.data.options import as_rng, require_choice, require_count
from cvkernel.data.rows import count_rows, sliceable, take_rows
from cvkernel.data.schema import conform
from cvkernel.metrics.scorer import Scored, Scorer
from cvkernel.record.mixing import at_threshold
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record
from cvkernel.record.thresholded import presented


class TooSlowError(ValueError):
    """Shuffling every feature would take longer than was allowed."""


def feature_importances(
    record: Record,
    method: str | None = None,
    *,
    metric: Any = None,
    X: Any = None,
    repeats: int = 3,
    seed: int = 0,
    most_seconds: float = math.inf,
) -> pd.DataFrame:
    """Tabulate the importances, greatest first. Naming a `metric` asks for permutation.

    That is given up at once if its first feature shows that it needs over `most_seconds` of CPU.
    """
    require_choice(method, "method", ("model", "permutation", None))
    if not record.predictors_by_fold:
        if record.weights is not None and record.predictor is not None:
            raise ValueError("This blend can't predict fold by fold. Ask each of its members.")
        raise ValueError(f"Importances need the fold models, but {record.no_models}.")
    if method == "model" and metric is not None:
        raise ValueError('The models\' own importances take no metric. Use method="permutation".')
    found = None if method == "permutation" or metric is not None else _own(record)
    if found is None and method == "model":
        raise ValueError(
            f'{record.training.model} has no importances of its own. Use method="permutation".'
        )
    if found is None:
        scorer = record.by_fold(metric)[0]
        repeats = require_count(repeats, "repeats", 1)
        found = _permuted(record, scorer, X, repeats, as_rng(seed), most_seconds)
        change = "drop" if scorer.greater_is_better else "rise"
        found.attrs["measure"] = f"{change} in {scorer.name} when shuffled"
    table = pd.DataFrame({"mean": found.mean(), "std": found.std()}).rename_axis("feature")
    table = table.sort_values("mean", ascending=False, kind="stable")
    table.attrs.update(measure=found.attrs["measure"], model=record.training.model)
    return table


def _index(names: Sequence[Any]) -> pd.Index:
    index: pd.Index = pd.Index(list(names), tupleize_cols=False)
    return index


def _own(record: Record) -> pd.DataFrame | None:
    """Return a row per fold. A feature that a fold's encoder never made counts as 0 there."""
    if not record.fold_models:  # as of a blend
        return None
    schema = None if record.predictor is None else record.predictor.schema
    columns = () if schema is None else schema.columns or ()
    folds, unit = [], "the model's own importance"
    for model in record.fold_models:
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
    most_seconds: float,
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
        parts = zip(record.predictors_by_fold, record.scored.segments(), strict=True)
        for fold, (predictor, part) in enumerate(parts):
            valid, predictor = (
                rows[bounds[fold] : bounds[fold + 1]],
                replace(predictor, schema=None),
            )
            held_out, gain = take_rows(X, valid), partial(_gain, record, scorer, predictor, part)
            _require_same_rows(predictor, part, held_out)
            names, shuffles = zip(*shufflers(held_out), strict=True)
            # The same orders for each feature, so that their differences are less noisy.
            orders = [rng.permutation(len(valid)) for _ in range(repeats)]
            intact, started, losses = gain(held_out), time.process_time(), []
            for shuffle in shuffles:
                losses.append(intact - np.mean([gain(shuffle(order)) for order in orders]))
                seconds = (time.process_time() - started) * len(names) * len(record.plan)
                if fold == 0 and len(losses) == 1 and seconds > most_seconds:
                    raise TooSlowError("Shuffling each feature would take a while.")
            yield pd.Series(losses, _index(names))

    return pd.concat(folds(), axis=1).T


def _require_same_rows(predictor: Predictor, part: Scored, X: Any) -> None:
    """Refuse an `X` that was changed or reordered, by whether it gives the stored predictions."""
    output, stored = list(part.predictions.arrays.items())[-1]
    again = predictor.predict(X, part.target).arrays[output]
    if stored.dtype.kind not in "biuf":  # a custom task's objects, which may have no equality
        return
    atol = 1e-3 * float(np.abs(stored[np.isfinite(stored)]).max(initial=0))
    if np.isclose(again, stored, rtol=0, atol=atol, equal_nan=True).mean() < 0.9:
        raise ValueError(
            "X no longer gives the stored predictions, so it was changed or reordered. Pass the "
            "rows that were evaluated, in their order, as X=."
        )


def _gain(record: Record, scorer: Scorer, predictor: Predictor, part: Scored, X: Any) -> float:
    target = part.target
    if scorer.model_scorer is not None:
        weights = {} if part.weights is None else {"sample_weight": part.weights}
        [model] = predictor.members
        assert isinstance(model, FoldModel)
        estimator = presented(model, target, record.threshold, predictor.calibrator)
        return float(scorer.model_scorer(estimator, X, target.decode(part.truth), **weights))
    predictions = predictor.predict(X, target)
    if record.threshold is not None:
        predictions = at_threshold(predictions, record.threshold, target)
    score = float(scorer(replace(part, predictions=predictions))[0])
    return score if scorer.greater_is_better else -score
