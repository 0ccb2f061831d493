"""The facts that a run leaves behind, from which everything in a `CVResult` is computed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cvkernel.data.predictions import Predictions
from cvkernel.data.records import field_values
from cvkernel.data.targets import Target
from cvkernel.folds.layouts import Pairs, join_rows
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import Scored, Scorer, joint_score, mean_known
from cvkernel.metrics.scoring import check_scorers, read_metric
from cvkernel.record.calibrator import Calibrator
from cvkernel.record.models import FoldModel
from cvkernel.record.origin import Origin, stamp
from cvkernel.record.predictor import Predictor
from cvkernel.record.recipe import Recipe
from cvkernel.record.scored_rows import Basis, ScoredRows


@dataclass(frozen=True)
class Training:
    """How each fold's fit went. `shortcuts` names the shared work that answered it, if any.

    `resumed` counts the folds that were read from a checkpoint. `origin` holds the facts for
    `info` that the rest of a record doesn't. Scores are `withheld`, and so NaN, where all rows took
    part in choosing a blend's members, or in fitting a stack's. Folds are `untuned` or
    `uncalibrated` if they had nothing to fit a threshold or a curve on, and metrics that would
    depend on it leave them out.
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
    untuned: list[int] = field(default_factory=list)
    uncalibrated: list[int] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class MetricTraits:
    """What an interval needs of a metric besides its scores. It is saved in place of the code."""

    scores_labels: bool
    takes_model: bool
    share_effects: Array
    basis: Basis | None = None
    score: float = np.nan
    pseudovalues: Array | None = None


class Ingredients(NamedTuple):
    """What a blend of calibrated members keeps, to put all its rows on any one fold's scale.

    Each member has its predictions before calibration, and its method or None.
    """

    raw: list[Predictions]
    methods: list[Any]
    fold_weights: Array
    knots: Array | None
    uncalibrated: list[int]


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """One model's predictions, fold after fold, with its scores and fold models.

    Any score that is not given is computed. `weights` are a blend's, and `no_models` says why
    there is no `predictor`. `metric_traits` stand in for the functions that a saved result lacks,
    and are None where they weren't saved. A blend or a calibration has `fold_predictors`, since its
    stored predictions are not those of `fold_models`. They are empty if a model is missing. A
    calibration of two classes keeps the `uncalibrated` predictions, to choose thresholds on.
    `test_digests` tell a blend whether two runs predicted the same test rows.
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
    ingredients: Ingredients | None = None
    test_digests: dict[str, dict[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for scorer in self.scorers:
            if self.training.withheld:
                self.fold_scores[scorer.name] = np.full(len(self.plan), np.nan)
                self.pooled_scores[scorer.name] = np.nan
            if scorer.name not in self.fold_scores:
                self.fold_scores[scorer.name] = self._score_folds(scorer)
            if scorer.name not in self.pooled_scores:
                self.pooled_scores[scorer.name] = self.pooled_by(scorer)

    @cached_property
    def scored(self) -> Scored:
        """The stored predictions beside their targets, fold after fold."""
        return self.scored_rows.scored(self.stored)

    @property
    def pooled(self) -> Scored:
        """As `scored`, with each repeat as one segment."""
        return self.scored_rows.pooled(self.stored)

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
    def recipe(self) -> Recipe | None:
        """What it takes to fit a single run's model again."""
        return None if self.predictor is None else self.predictor.recipe

    @property
    def can_fit_again(self) -> bool:
        """Whether the `recipe` is at hand, and no later step has changed the predictions."""
        return self.recipe is not None and self.recipe.stored is self.stored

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
        return scorer, self.fold_scores[scorer.name] if is_known else self._score_folds(scorer)

    def _score_folds(self, scorer: Scorer) -> Array:
        scores = self.scored_rows.for_folds(scorer)(self.scored)
        scores[self.skipped(scorer)] = np.nan
        return scores

    def pooled_by(self, scorer: Scorer) -> float:
        """Score all the stored predictions at once: per repeat, then averaged."""
        if len(skipped := self.skipped(scorer)) == len(self.plan):
            return np.nan
        return mean_known(scorer(self.without(skipped).pooled))

    def estimate(self, scorer: Scorer) -> tuple[Basis, float]:
        """Return the one score that stands for the run, and how the folds were combined for it."""
        scores, skipped = self.by_fold(scorer)[1], self.skipped(scorer)
        saved = self.metric_traits.get(scorer.name) if scorer.by_segment is None else None
        if saved and saved.basis:
            return saved.basis, saved.score
        if self.training.withheld or len(skipped) == len(self.plan):
            return "mean", np.nan
        kept = self.without(skipped)
        if (basis := kept.scored_rows.basis(scorer)) in ("mean", "rows"):
            return basis, mean_known(
                scores, np.diff(self.scored.bounds) if basis == "rows" else None
            )
        return basis, joint_score(scorer, kept.scored_rows.jointly(scorer, kept.stored))

    def skipped(self, scorer: Scorer) -> list[int]:
        """List the folds that lack the threshold or the calibration that a metric depends on."""
        untuned, uncalibrated = self.training.untuned, self.training.uncalibrated
        if scorer.by_segment is None and scorer.name in self.fold_scores:
            return [
                f for f in untuned or uncalibrated if np.isnan(self.fold_scores[scorer.name][f])
            ]
        if scorer.needs == ("values",):
            return untuned or uncalibrated
        return [] if scorer.scope == "pairs" else uncalibrated

    @property
    def labelled(self) -> "Record":
        """The folds whose labels were made as those of new rows are."""
        return self.without(self.training.untuned or self.training.uncalibrated)

    def without(self, folds: list[int]) -> "Record":
        """Return the predictions and fold scores of the other folds, with no models."""
        if not folds:
            return self
        plan, kept = self.plan, np.delete(np.arange(len(self.plan)), folds)
        if not len(kept):
            raise ValueError("No fold has a score: none had rows to fit its threshold or curve on.")
        trains, valids = (
            join_rows([*side]) for side in zip(*(plan[int(k)] for k in kept), strict=True)
        )
        repeats = np.unique(kept.searchsorted(plan.repeat_bounds))
        layout = Pairs(plan.n_rows, *trains, *valids, repeats)
        is_kept = np.isin(np.arange(len(plan)), kept).repeat(np.diff(self.scored.bounds))
        return Record(
            replace(self.scored_rows, plan=replace(plan, layout=layout)),
            self.stored.rows(np.flatnonzero(is_kept)),
            self.scorers,
            replace(self.training, untuned=[], uncalibrated=[]),
            {s.name: self.fold_scores.get(s.name, np.zeros(len(plan)))[kept] for s in self.scorers},
            {s.name: self.pooled_scores.get(s.name, np.nan) for s in self.scorers},
            X=self.X,
            metric_traits=self.metric_traits,
        )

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
            self.settled_target,
            self.stored.arrays,
            self.scored_rows.weights is not None,
            self.scored_rows.index,
        )
        return scorer

    @property
    def settled_target(self) -> Target:
        """The target, with the positive class that its own metrics already use."""
        target = self.scored_rows.target
        is_settled = any(s.needs_positive for s in self.scorers)
        return replace(target, pos_code=target.positive) if is_settled else target

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds neither the caches nor the user's whole table.
        return field_values(self) | {"X": None}
