"""The facts that a run leaves behind, from which everything in a `CVResult` is computed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data.predictions import Predictions
from cvkernel.data.records import field_values
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored, Scorer, mean_known
from cvkernel.metrics.scoring import check_scorers, read_metric
from cvkernel.record.calibrator import Calibrator
from cvkernel.record.models import FoldModel
from cvkernel.record.origin import Origin, stamp
from cvkernel.record.predictor import Predictor
from cvkernel.record.scored_rows import ScoredRows


@dataclass(frozen=True)
class Training:
    """How each fold's fit went. `shortcuts` names the shared work that answered it, if any.

    `resumed` counts the folds that were read from a checkpoint. `origin` holds the facts for
    `info` that the rest of a record doesn't. Scores are `withheld`, and so NaN, where all rows took
    part in choosing a blend's members.
    """

    model: str = "predictions made elsewhere"
    fit_times: list[float] = field(default_factory=list)
    predict_times: list[float] = field(default_factory=list)
    best_iterations: list[int | None] = field(default_factory=list)
    histories: list[dict[str, list[float]]] = field(default_factory=list)
    shortcuts: list[str | None] = field(default_factory=list)
    final: str | None = None
    optimistic: bool = False
    notes: list[str] = field(default_factory=list)
    resumed: int = 0
    origin: Origin = field(default_factory=stamp)
    withheld: bool = False


@dataclass(frozen=True, eq=False)
class MetricTraits:
    """What an interval needs of a metric besides its scores. It is saved in place of the code."""

    scores_labels: bool
    takes_model: bool
    share_effects: Array


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """One model's predictions, fold after fold, with its scores and fold models.

    Any score that is not given is computed. `weights` are a blend's, and `no_models` says why
    there is no `predictor`. `metric_traits` stand in for the functions that a saved result lacks,
    and are None where they weren't saved. A blend or a calibration has `fold_predictors`, since its
    stored predictions are not those of `fold_models`. They are empty if a model is missing. A
    calibration of two classes keeps the `uncalibrated` predictions, to choose thresholds on.
    """

    scored_rows: ScoredRows
    stored: Predictions
    scorers: tuple[Scorer, ...]
    training: Training = field(default_factory=Training)
    fold_scores: dict[str, Array] = field(default_factory=dict)
    pooled_scores: dict[str, float] = field(default_factory=dict)
    test: Predictions | None = None
    test_index: Any = None
    fold_models: tuple[FoldModel, ...] = ()
    predictor: Predictor | None = None
    no_models: str = "it was made from predictions alone"
    models_withheld: bool = False
    X: Any = None
    weights: "pd.Series[float] | None" = None
    threshold: float | None = None
    train_scores: dict[str, Array] = field(default_factory=dict)
    metric_traits: dict[str, MetricTraits | None] = field(default_factory=dict)
    fold_predictors: tuple[Predictor, ...] | None = None
    uncalibrated: Predictions | None = None

    def __post_init__(self) -> None:
        whole = self.scored_rows.pooled(self.stored)
        for scorer in self.scorers:
            if self.training.withheld:
                self.fold_scores[scorer.name] = np.full(len(self.plan), np.nan)
                self.pooled_scores[scorer.name] = np.nan
            if scorer.name not in self.fold_scores:
                self.fold_scores[scorer.name] = scorer(self.scored)
            if scorer.name not in self.pooled_scores:
                self.pooled_scores[scorer.name] = mean_known(scorer(whole))

    @cached_property
    def scored(self) -> Scored:
        """The stored predictions beside their targets, fold after fold."""
        return self.scored_rows.scored(self.stored)

    @cached_property
    def oof(self) -> Predictions:
        """The predictions in the input's row order. Unscored rows hold junk."""
        return self.scored_rows.in_row_order(self.stored)

    @property
    def plan(self) -> FoldPlan:
        """The folds."""
        return self.scored_rows.plan

    @property
    def task(self) -> str:
        """One of "binary", "multiclass", "multilabel", "regression", "ranking" and "custom"."""
        return self.scored_rows.target.task

    @property
    def classes(self) -> Array | None:
        """The sorted classes, or a multilabel target's columns. None for other tasks."""
        target = self.scored_rows.target
        if target.task != "multilabel":
            return target.classes
        return np.arange(target.truth.shape[1]) if target.names is None else np.array(target.names)

    @property
    def shortcut(self) -> str | None:
        """The shared work that answered the fits, or None if each was fitted by itself."""
        return ", ".join(sorted(set(filter(None, self.training.shortcuts)))) or None

    @property
    def calibrator(self) -> Calibrator | None:
        """What calibrates the predictions for new rows."""
        return None if self.predictor is None else self.predictor.calibrator

    @property
    def predictors_by_fold(self) -> tuple[Predictor, ...]:
        """What gave each fold's stored values or scores. Empty without the fold models."""
        if self.predictor is None:
            return ()
        if self.fold_predictors is not None:
            return self.fold_predictors
        outputs, schema = self.predictor.outputs, self.predictor.schema
        return tuple(Predictor((model,), outputs, schema) for model in self.fold_models)

    def by_fold(self, metric: Any = None) -> tuple[Scorer, Array]:
        """Return a metric, by default the first, with its score in each fold."""
        scorer = self.scorer_for(metric)
        if self.training.withheld:
            return scorer, np.full(len(self.plan), np.nan)
        is_known = scorer in self.scorers
        return scorer, self.fold_scores[scorer.name] if is_known else scorer(self.scored)

    def pooled_by(self, scorer: Scorer) -> float:
        """Score all the stored predictions at once: per repeat, then averaged."""
        return mean_known(scorer(self.scored_rows.pooled(self.stored)))

    def scorer_for(self, metric: Any = None) -> Scorer:
        """Return a metric, by default the first, once it is known to suit this run."""
        for scorer in self.scorers:
            is_same = scorer.model_scorer and scorer.model_scorer is getattr(
                metric, "model_scorer", metric
            )
            if metric is None or metric is scorer or is_same or metric == scorer.name:
                return scorer
        scorer = read_metric(metric, self.scored_rows.target.task)
        if scorer.model_scorer is not None:
            raise ValueError("A scorer that takes the model must be passed in evaluate's scoring.")
        check_scorers(
            [scorer],
            self.scored_rows.target,
            self.stored.arrays,
            self.scored_rows.weights is not None,
            self.scored_rows.index,
        )
        return scorer

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds neither the caches nor the user's whole table.
        return field_values(self) | {"X": None}
