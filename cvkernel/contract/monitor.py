"""A metric that a training loop follows on its stop rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data.predictions import Predictions, likeliest
from cvkernel.data.targets import Target, predicts_classes, with_positive
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import single_segment
from cvkernel.metrics.scorer import Scored, Scorer
from cvkernel.metrics.scoring import check_scorers, read_scoring


@dataclass(frozen=True, eq=False)
class Monitor:
    """One metric, with the stop rows that it scores."""

    scorer: Scorer
    rows: Scored

    def __call__(self, said: Array) -> float:
        """Score values, or probabilities with a column for each of the fold's classes."""
        task = self.rows.target.task
        predictions = (
            Predictions(likeliest(said, task == "multilabel", cut=0.5), said)
            if predicts_classes(task)
            else Predictions(said)
        )
        score = float(self.scorer(replace(self.rows, predictions=predictions)).item())
        if math.isnan(score):
            raise ValueError(
                f"monitor is {self.scorer.name!r}, which has no value on the stop rows: "
                f"{self.scorer.undefined}. Use another metric, or a larger holdout."
            )
        return score


def read_monitor(metric: Any) -> Scorer:
    """Read a metric's name or a `Metric`."""
    scorers = read_scoring(metric)
    if len(scorers) > 1 or scorers[0].model_scorer is not None:
        raise ValueError(f"monitor must be one metric's name or a Metric, not {metric!r:.60}.")
    scorers[0].require_direction("Training")
    return scorers[0]


def monitor_for(metric: Any, fold: TrainingFold) -> Monitor:
    """Return the monitor of a fold that has stop rows."""
    assert fold.stop is not None
    task = fold.task or "regression"
    if task == "ranking":
        raise ValueError("monitor can't score a ranking. Leave it out, to stop on the loss.")
    kind = {"multilabel": np.uint8}.get(task, np.float64 if fold.classes is None else np.int64)
    target = Target(task, np.asarray(fold.encode(fold.stop.y), kind), fold.classes)
    if fold.pos_label is not None:
        target = with_positive(target, fold.pos_label)
    scorer, weights = read_monitor(metric), fold.stop.sample_weight
    check_scorers([scorer], target, ("values", "proba"), weights is not None)
    return Monitor(scorer, Scored(target, weights, Predictions(), single_segment(len(fold.stop.y))))
