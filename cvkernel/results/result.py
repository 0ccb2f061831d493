"""`CVResult`: what users see of a run. It presents a record, and calls the analysis of it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.cross_fitting import predict_oof
from cvkernel.analysis.decisions.calibration import calibrate
from cvkernel.analysis.decisions.thresholds import fix_threshold, tune_threshold
from cvkernel.analysis.figures import ResultPlots
from cvkernel.analysis.importances import feature_importances
from cvkernel.analysis.notebook_text import Report
from cvkernel.analysis.prediction_table import prediction_table
from cvkernel.analysis.report.page import write_report
from cvkernel.analysis.selected_features import selection_frequency
from cvkernel.analysis.slices.outputs import score_by
from cvkernel.analysis.slices.subjects import Targets, Weights, aggregate
from cvkernel.analysis.summary import summarise
from cvkernel.analysis.uncertainty.conformal import predict_interval, predict_set
from cvkernel.analysis.uncertainty.design import with_metric_traits
from cvkernel.analysis.uncertainty.intervals import interval
from cvkernel.data import containers
from cvkernel.data.custom import require_averageable
from cvkernel.data.options import require_choice
from cvkernel.data.predictions import METHOD_OUTPUTS, Output, Predictions
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array, frozen
from cvkernel.record.info import info_of
from cvkernel.record.models import FoldModel
from cvkernel.record.run import Record
from cvkernel.record.thresholded import presented
from cvkernel.results.export import ExportedModel
from cvkernel.results.frames import by_repeat, labelled, present
from cvkernel.results.refit import refit
from cvkernel.stats.calibrators import Method
from cvkernel.stats.intervals import Interval
from cvkernel.storage.folder import save


@dataclass(frozen=True, eq=False, repr=False)
class CVResult:
    """What `evaluate`, `from_predictions`, `blend`, `stack`, `assess` and `load` return.

    Predictions are in the input's row order, and pandas in gives pandas out with the same index.
    Probability columns follow `classes`. Repeats are averaged, and unscored rows are missing.

    Examples
    --------
    >>> plan = cvk.make_folds(4, 2, shuffle=False)
    >>> result = cvk.from_predictions([1.5, 2, 3, 4], [1.5, 2, 4, 5], plan, scoring="mae")
    >>> result.scores["mae"].tolist(), float(result.pooled["mae"])
    ([0.0, 1.0], 0.5)
    """

    record: Record

    @property
    def plan(self) -> FoldPlan:
        """The folds."""
        return self.record.plan

    @property
    def task(self) -> str:
        """One of "binary", "multiclass", "multilabel", "regression", "ranking" and "custom"."""
        return self.record.task

    @property
    def classes(self) -> Array | None:
        """The sorted classes, or a multilabel target's columns. None for other tasks."""
        return self.record.classes

    @property
    def info(self) -> dict[str, Any]:
        """The model and its parameters, the seed, plan, date and versions, as plain JSON values."""
        return info_of(self.record)

    @property
    def scores(self) -> pd.DataFrame:
        """A row per fold and a column per metric. An undefined score is NaN."""
        columns = {
            scorer.name: self.record.fold_scores[scorer.name] for scorer in self.record.scorers
        }
        return pd.DataFrame(columns, self._folds)

    @property
    def train_scores(self) -> pd.DataFrame | None:
        """As `scores`, on each fold's training rows. None unless `train_score=True` was passed."""
        found = self.record.train_scores
        return pd.DataFrame(found, self._folds) if found else None

    @property
    def pooled(self) -> "pd.Series[float]":
        """Each metric over all scored rows at once: per repeat, then averaged."""
        scores = self.record.pooled_scores
        return pd.Series({s.name: scores[s.name] for s in self.record.scorers}, name="pooled")

    @property
    def times(self) -> pd.DataFrame:
        """The seconds that each fold took to `fit` and to `predict`."""
        columns = {
            "fit": self.record.training.fit_times,
            "predict": self.record.training.predict_times,
        }
        return pd.DataFrame({name: times or np.nan for name, times in columns.items()}, self._folds)

    @property
    def best_iterations(self) -> list[int | None] | None:
        """The number of rounds or epochs that each fold kept, or None without early stopping."""
        found = self.record.training.best_iterations
        return list(found) if any(count is not None for count in found) else None

    @property
    def shortcut(self) -> str | None:
        """The shared work that answered the fits, or None if each was fitted by itself."""
        return self.record.shortcut

    @property
    def weights(self) -> "pd.Series[float] | None":
        """A blend's share for each member, or None."""
        return None if self.record.weights is None else self.record.weights.copy()

    @property
    def threshold(self) -> float | None:
        """The tuned threshold for new rows, or None."""
        return self.record.threshold

    @property
    def stored(self) -> Predictions:
        """The encoded predictions, fold after fold, from which all the rest is computed."""
        return self.record.stored.map(frozen)

    @property
    def models(self) -> list[Any]:
        """Each fold's fitted model, as its framework knows it. Empty if none were kept."""
        if self.record.models_withheld:
            raise ValueError(f"The saved models were not loaded: {self.record.no_models}.")
        return list(map(self._presented, self.record.fold_models))

    @property
    def final_model(self) -> Any:
        """The one model that predicts new rows with `final="last"` or `"refit"`, or else None."""
        predictor = self.record.predictor
        members = () if predictor is None else (predictor.top or predictor).members
        return (
            self._presented(members[0])
            if len(members) == 1 and isinstance(members[0], FoldModel)
            else None
        )

    @property
    def oof(self) -> Any:
        """The out-of-fold labels or values."""
        if self.task == "custom" and self.plan.n_repeats > 1:
            require_averageable(self.stored.arrays["values"], "Use oof_by_repeat.")
        return self._oof("values")

    @property
    def oof_proba(self) -> Any:
        """The out-of-fold probabilities, or None if the model gives none."""
        return self._oof("proba")

    @property
    def oof_decision(self) -> Any:
        """The out-of-fold decision values of a classifier without probabilities, or else None.

        For two classes they are for `pos_label`, or else for the greater label.
        """
        return self._oof("decision")

    @property
    def oof_mask(self) -> Any:
        """Which rows were scored."""
        scored_rows = self.record.scored_rows
        return labelled(scored_rows.mask.copy(), scored_rows.index, scored_rows.target)

    @property
    def oof_by_repeat(self) -> Any:
        """As `oof`, with a column per repeat. Several outputs give (rows, repeats, outputs)."""
        return by_repeat(self.record)

    @property
    def test_pred(self) -> Any:
        """The labels or values for `X_test`, or None without it."""
        return self._present(self.record.test, "values", self.record.test_index)

    @property
    def test_proba(self) -> Any:
        """The probabilities for `X_test`, or None without it or without probabilities."""
        return self._present(self.record.test, "proba", self.record.test_index)

    def predict(self, X: Any) -> Any:
        """Predict labels or values for new rows, with the models that `final` chose."""
        return self._present(self._predict(X), "values", containers.row_index(X))

    def predict_proba(self, X: Any) -> Any:
        """Predict probabilities for new rows, with a column for each of `classes`."""
        if self.stored.proba is None:
            raise ValueError("This model gives no probabilities. Use predict.")
        return self._present(self._predict(X), "proba", containers.row_index(X))

    def predict_oof(self, X: Any, method: str = "predict") -> Any:
        """Predict the evaluated rows, perhaps changed, each with the model that held it out.

        `X` has those rows in their order. `method` is "predict", "predict_proba" or
        "decision_function". Unchanged rows give `oof`, `oof_proba` or `oof_decision`.
        """
        require_choice(method, "method", tuple(METHOD_OUTPUTS))
        output, mask = METHOD_OUTPUTS[method], self.record.scored_rows.mask
        found = predict_oof(self.record, X, output)
        return self._present(found, output, containers.row_index(X), mask)

    def refit(self, *, n_jobs: int | str = "auto", executor: Any = None) -> "CVResult":
        """Return the result with one model on all rows, or one for each member, for new rows.

        No fold is fitted again, so the scores, weights, calibration and threshold stay. A booster
        takes the median of the folds' rounds. `n_jobs` and `executor` are as for `evaluate`.
        """
        return CVResult(refit(self.record, n_jobs, executor))

    def predict_interval(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """Give each new row a `low` and a `high` that hold its target about `level` of the time.

        The method is CV+, from the fold models and their out-of-fold errors. With groups, the
        level is for a row of a new group. Time folds are refused.
        """
        return predict_interval(self.record, X, level)

    def predict_set(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """Mark the classes that can't be ruled out for each new row, in a boolean column per class.

        They include the true class about `level` of the time, by CV+ as in `predict_interval`.
        """
        return predict_set(self.record, X, level)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate every out-of-fold prediction, with the input's index.

        The columns are `row` (the position), `repeat`, `fold`, `truth`, `prediction`, and any
        `proba_<class>`, `decision` and `weight`. A row appears once for each fold that scores it.
        """
        return prediction_table(self.record)

    def score(self, metric: Any = None, by: Any = None, *, level: float | None = 0.95) -> Any:
        """Score every fold or, with `by`, every slice of the rows. The default metric is the first.

        `by` is a label for each row, the name of a column of `X`, or a list of those. The table
        then has each slice's `rows`, its pooled `score`, an interval from `low` to `high` at
        `level` (None skips it), and what the summary's `constant` prediction scores there.
        `by="output"` gives a row per target instead, or per label or class as a yes or no.
        """
        if by is not None:
            return score_by(self.record, metric, by, level)
        scorer, scores = self.record.by_fold(metric)
        return pd.Series(scores, self._folds, name=scorer.name, copy=True)

    def aggregate(
        self, by: Any, *, scoring: Any = None, targets: Targets = None, weights: Weights = None
    ) -> "CVResult":
        """Return a result with a row per subject, which predicts the mean of the subject's rows.

        `by` is as for `score`, and the folds must keep each subject whole. `scoring` replaces the
        metrics. `targets="mean"` averages amounts that differ within a subject. A weighted run
        needs `weights`: "sum" or "mean" for that of a subject's rows, or "equal".
        """
        return CVResult(aggregate(self.record, by, scoring, targets, weights))

    def summary(self) -> Report:
        """Report the plan, the scores with intervals and a constant baseline, and any notes."""
        return summarise(self.record)

    def interval(
        self, metric: Any = None, level: float = 0.95, method: str | None = None
    ) -> Interval:
        """Return a confidence interval for a metric.

        `method` is "corrected_t", "influence" (AUC only) or "bootstrap". The default is the first,
        or after `assess` the last.
        """
        return interval(self.record, metric, level, method)

    def tune_threshold(self, metric: Any = "f1", *, costs: Any = None) -> "CVResult":
        """Find the best threshold for a counting metric or, if given, `costs[true][predicted]`.

        The new result predicts with its `.threshold`. Each of its folds is scored at a threshold
        that was chosen without that fold's rows.
        """
        return CVResult(tune_threshold(self.record, metric, costs))

    def at_threshold(self, threshold: float) -> "CVResult":
        """Return a result that calls the positive class from `threshold` upwards, in every fold."""
        return CVResult(fix_threshold(self.record, threshold))

    def calibrate(self, method: Method = "sigmoid") -> "CVResult":
        """Return a result with calibrated probabilities, by a "sigmoid" or an "isotonic" curve.

        Each fold is scored with curves that were fitted without its rows. The labels become the
        likeliest classes, so set any threshold afterwards.
        """
        return CVResult(calibrate(self.record, method))

    def feature_importances(
        self,
        method: str = "permutation",
        *,
        metric: Any = None,
        X: Any = None,
        repeats: int = 3,
        seed: int = 0,
        max_seconds: float | None = 60,
    ) -> pd.DataFrame:
        """Tabulate each feature's `mean` importance and its `std` over the folds.

        That is what `metric` loses when the column is shuffled among the held-out rows, or with
        `method="model"` the models' own figure. A loaded result needs `X` again for shuffling.
        To stay within `max_seconds` of CPU time, it takes fewer `repeats`, and then fewer rows.
        """
        return feature_importances(
            self.record,
            method,
            metric=metric,
            X=X,
            repeats=repeats,
            seed=seed,
            max_seconds=max_seconds,
        )

    def selection_frequency(self) -> "pd.Series[float]":
        """Return the share of the fold models that kept each feature, greatest first.

        A feature is kept if it passes a pipeline's selectors, and its coefficient, if it has one,
        is not zero. A model with neither, such as a tree, keeps the features that it gives any
        importance.
        """
        return selection_frequency(self.record)

    @property
    def plot(self) -> ResultPlots:
        """The figures, such as `result.plot.roc()`. Each takes and returns a matplotlib `Axes`."""
        return ResultPlots(self.record)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        by: Any = None,
        X: Any = None,
        importances: pd.DataFrame | None = None,
        rows: int = 10,
    ) -> Path:
        """Write the result as one HTML file that needs no network, and return its path.

        `by` names slices to score, as for `score`. `X` is the evaluated rows, for a result that
        doesn't hold them. `importances` is a table from `feature_importances` to show in place of
        the default. `rows` is how many of the worst rows to list.
        """
        return write_report(
            self.record, path, title=title, by=by, X=X, importances=importances, rows=rows
        )

    def export(self) -> ExportedModel:
        """Return one predictor for `pickle`, with any calibration and threshold, and no rows."""
        return ExportedModel(self.record)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a folder, which `cvk.load` reads."""
        save(with_metric_traits(self.record), path)

    @property
    def _folds(self) -> pd.Index:
        return pd.RangeIndex(len(self.plan), name="fold")

    def _presented(self, model: FoldModel) -> Any:
        record = self.record
        return presented(model, record.scored_rows.target, record.threshold, record.calibrator)

    def _predict(self, X: Any) -> Predictions:
        if self.record.predictor is None:
            raise ValueError(f"This result has no models to predict with: {self.record.no_models}.")
        return self.record.predictor.predict(X, self.record.scored_rows.target)

    def _oof(self, output: Output) -> Any:
        scored_rows = self.record.scored_rows
        return self._present(self.record.oof, output, scored_rows.index, scored_rows.mask)

    def _present(
        self, predictions: Predictions | None, output: Output, index: Any, mask: Array | None = None
    ) -> Any:
        return present(predictions, output, self.record.scored_rows.target, index, mask)

    def __repr__(self) -> str:
        record = self.record
        scores = ", ".join(f"{s.name} {record.estimate(s)[1]:.4g}" for s in record.scorers)
        return f"<CVResult: {scores}; {self.plan}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
