"""What a plan and its targets mean for the corrected t interval.

The rules beyond Nadeau and Bengio's are there for the cases where `bench/coverage.py` shows the
plain formula to be too sure of itself.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from cvkernel.analysis.uncertainty.pseudovalues import pseudovalues
from cvkernel.data.labels import Labels
from cvkernel.folds.layouts import ById
from cvkernel.folds.strata import quantile_classes
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values
from cvkernel.metrics.names import built_in_name
from cvkernel.metrics.scorer import Scorer
from cvkernel.record.run import MetricTraits, Record
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats.intervals import Design, NoIntervalError
from cvkernel.stats.strata import hidden_variance, share_effects

_AMPLE_FOR_SCORE = 200
_AMPLE_FOR_GAP = 100  # a paired difference is less skewed than a score
_SHARE_FREE = ("roc_auc", "recall", "balanced_accuracy")


def valid_per_train(scored_rows: ScoredRows) -> float:
    """Return the ratio of the folds' valid rows to their training rows."""
    plan, n_valid = scored_rows.plan, int(scored_rows.order[1][-1])
    if isinstance(plan.layout, ById):
        return n_valid / (len(plan) * plan.n_rows - n_valid)
    return n_valid / sum(len(train) for train, _ in plan)


def rarer_class(scored_rows: ScoredRows) -> float:
    """Count the rows of the rarer of two classes. Other tasks have no such limit."""
    target = scored_rows.target
    return float(count_values(target.truth, 2).min()) if target.task == "binary" else math.inf


def design_of(record: Record, scorer: Scorer, n_values: int, *, paired: bool) -> Design:
    """Describe the plan for one metric's `n_values` pseudovalues, or their `paired` differences."""
    scored_rows = record.scored_rows
    plan, ratio = scored_rows.plan, valid_per_train(scored_rows)
    n_scored = int(scored_rows.order[1][-1])
    n_rows = n_scored if plan.n_repeats == 1 else int(np.count_nonzero(scored_rows.mask))
    folds = len(plan) * n_rows / n_scored  # as many as would score each row once
    basis, sizes = record.estimate(scorer)[0], np.diff(scored_rows.order[1])
    if basis == "pooled":  # then each block of folds acts as one fold
        ratio, folds = ratio * folds / n_values, n_values
    # A few large folds leave the small ones little say (Kish's effective number).
    most = len(plan) if basis == "mean" else round(n_scored**2 / np.square(sizes).sum())
    if _follows_the_cut(record, scorer) and (
        (rare := _has_rare_class(scored_rows)) or plan.n_repeats > 1
    ):
        return Design(ratio, 1 / folds + (2 if rare else 1) * ratio, min(round(folds), most) - 1)
    # Repeats measure the spread within this sample ever more closely, but in a small sample that
    # is itself far from the population's.
    units = min(
        n_rows if plan.groups is None else len(plan.groups.classes), 2 * rarer_class(scored_rows)
    )
    ample = units >= (_AMPLE_FOR_GAP if paired else _AMPLE_FOR_SCORE)
    return Design(ratio, 1 / folds, min(round(max(units, folds) if ample else folds), most) - 1)


def _follows_the_cut(record: Record, scorer: Scorer) -> bool:
    """Tell whether the score, like F1, depends on how readily the models call a class.

    That moves with the sample, and in all folds alike, so no number of repeats averages it out.
    Accuracy is spared, since models cut where it peaks.
    """
    if not record.scored_rows.target.has_classes or built_in_name(scorer) == "accuracy":
        return False
    saved = _saved_traits(record, scorer)
    return scorer.needs == ("values",) if saved is None else saved.scores_labels


def _saved_traits(record: Record, scorer: Scorer) -> MetricTraits | None:
    """Return what stands in for a loaded metric's function, or None if nothing has to."""
    if scorer.by_segment is not None or scorer.name not in record.metric_traits:
        return None
    if (traits := record.metric_traits[scorer.name]) is None:
        raise NoIntervalError(
            "only its scores were saved. Pass the Metric itself, or tune for the costs again"
        )
    return traits


def with_metric_traits(record: Record) -> Record:
    """Return a record that gives the same intervals once its metrics' functions are gone."""
    traits: dict[str, MetricTraits | None] = {}
    for scorer in record.scorers:
        if built_in_name(scorer) is None:
            try:
                kept = record.without(record.skipped(scorer))
                require_no_zeros(kept, scorer)
                traits[scorer.name] = _saved_traits(record, scorer) or MetricTraits(
                    scorer.needs == ("values",),
                    scorer.model_scorer is not None,
                    Shares(kept.scored_rows).effects(kept, scorer),
                    *kept.estimate(scorer),
                    pseudovalues(kept, scorer),
                )
            except Exception:  # a metric that gives no interval must not prevent a save
                traits[scorer.name] = None
    return replace(record, metric_traits=traits)


def require_no_zeros(record: Record, scorer: Scorer) -> None:
    """Refuse a log loss that a rare row could make huge, since a sample may have no such row."""
    if not scorer.takes_log or (proba := record.stored.proba) is None:
        return
    if proba.min() == 0 or (record.task == "multilabel" and proba.max() == 1):
        raise NoIntervalError(
            "the model gives probabilities of zero, and one wrong zero outweighs all other rows. "
            "Use brier, or calibrate"
        )


def _has_rare_class(scored_rows: ScoredRows) -> bool:
    labels = scored_rows.target.labels
    if labels is None:
        return bool(scored_rows.target.truth.mean(axis=0).min() < 1 / 5)
    return bool(labels.counts.min() < labels.counts.max() / 4)


class Shares:
    """The strata of the first repeat's rows, and what their shares add to a score's variance."""

    def __init__(self, scored_rows: ScoredRows):
        self._sheet, self._rows = scored_rows, slice(0, int(scored_rows.repeat_bounds[1]))
        plan, truth, classes = (
            scored_rows.plan,
            scored_rows.blank.truth[self._rows],
            scored_rows.target.classes,
        )
        self._strata = None
        if classes is not None and not plan.is_forward:
            self._strata = Labels(classes, truth)
        elif "stratified" in plan.scheme.lower() and scored_rows.target.task not in (
            "ranking",
            "custom",
        ):
            amounts = truth.reshape(len(truth), -1).sum(axis=1, dtype=float)
            self._strata = quantile_classes(amounts, 1, 8)

    def effects(self, record: Record, scorer: Scorer) -> Array:
        if self._strata is None or built_in_name(scorer) in _SHARE_FREE:
            return np.zeros(1)
        if scorer.by_segment is None:  # it may be another record's, which was loaded
            scorer = next((own for own in record.scorers if own.name == scorer.name), scorer)
        if scorer.by_segment is None:
            saved = _saved_traits(record, scorer)
            return np.zeros(1) if saved is None else saved.share_effects
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the metric has had its say on the real folds
            return share_effects(scorer, record.scored.take(self._rows), self._strata)

    def hidden_variance(self, effects: Array) -> float:
        if self._strata is None or not effects.any():
            return 0.0
        plan, (rows, bounds) = self._sheet.plan, self._sheet.order
        groups = None if plan.groups is None else plan.groups.codes[rows[self._rows]]
        found = hidden_variance(effects, self._strata, bounds[: plan.repeat_bounds[1] + 1], groups)
        # Where repeats score different rows, the first repeat has only some of them.
        coverage = 1 if plan.n_repeats == 1 else self._rows.stop / self._sheet.mask.sum()
        return found * float(coverage)
