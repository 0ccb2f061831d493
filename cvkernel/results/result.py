"""`CVResult`: the stored predictions of a run, and everything that follows from them."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.records import field_values
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of
from cvkernel.metrics.scorer import Scored, Scorer, mean_known
from cvkernel.metrics.scoring import check_scorers, read_metric
from cvkernel.record.models import FoldModel
from cvkernel.record.predictor import Predictor
from cvkernel.record.scored_rows import ScoredRows, Training
from cvkernel.results.frames import labelled, with_gaps

if TYPE_CHECKING:
    from cvkernel.analysis.figures import ResultPlots
    from cvkernel.analysis.report import Report
    from cvkernel.stats.intervals import Interval


@dataclass(frozen=True, eq=False, repr=False)
class CVResult:
    """What `evaluate`, `from_predictions`, `blend` and `load` return.

    Predictions are in the input's row order, and pandas in gives pandas out with the same index.
    Probability columns follow `classes`. Repeats are averaged, and unscored rows are missing.

    Examples
    --------
    >>> plan = cvk.make_folds(4, 2, shuffle=False)
    >>> result = cvk.from_predictions([1.5, 2, 3, 4], [1.5, 2, 4, 5], plan, scoring="mae")
    >>> result.scores["mae"].tolist(), float(result.pooled["mae"])
    ([0.0, 1.0], 0.5)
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

    def __post_init__(self) -> None:
        whole = self.scored_rows.pooled(self.stored)
        for scorer in self.scorers:
            if scorer.name not in self.fold_scores:
                self.fold_scores[scorer.name] = scorer(self.scored)
            if scorer.name not in self.pooled_scores:
                self.pooled_scores[scorer.name] = mean_known(scorer(whole))

    @cached_property
    def scored(self) -> Scored:
        """The stored predictions beside their targets, fold after fold."""
        return self.scored_rows.scored(self.stored)

    @property
    def plan(self) -> FoldPlan:
        """The folds."""
        return self.scored_rows.plan

    @property
    def task(self) -> str:
        """One of "binary", "multiclass", "multilabel" and "regression"."""
        return self.scored_rows.target.task

    @property
    def classes(self) -> Array | None:
        """The sorted classes, or a multilabel target's columns. None for regression."""
        target = self.scored_rows.target
        if target.task != "multilabel":
            return target.classes
        return np.arange(target.truth.shape[1]) if target.names is None else np.array(target.names)

    @property
    def scores(self) -> pd.DataFrame:
        """A row per fold and a column per metric. An undefined score is NaN."""
        columns = {scorer.name: self.fold_scores[scorer.name] for scorer in self.scorers}
        return pd.DataFrame(columns, self._folds)

    @property
    def pooled(self) -> "pd.Series[float]":
        """Each metric over all scored rows at once: per repeat, then averaged."""
        return pd.Series(self.pooled_scores, name="pooled")

    @property
    def times(self) -> pd.DataFrame:
        """The seconds that each fold took to `fit` and to `predict`."""
        columns = {"fit": self.training.fit_times, "predict": self.training.predict_times}
        return pd.DataFrame({name: times or np.nan for name, times in columns.items()}, self._folds)

    @property
    def best_iterations(self) -> list[int | None] | None:
        """The number of rounds or epochs that each fold kept, or None without early stopping."""
        found = self.training.best_iterations
        return list(found) if any(count is not None for count in found) else None

    @property
    def shortcut(self) -> str | None:
        """The shared work that answered the fits, or None if each was fitted by itself."""
        return ", ".join(sorted(set(filter(None, self.training.shortcuts)))) or None

    @property
    def models(self) -> list[Any]:
        """Each fold's fitted model, as its framework knows it. Empty if none were kept."""
        if self.models_withheld:
            raise ValueError(f"The saved models were not loaded: {self.no_models}.")
        return [model.native for model in self.fold_models]

    @property
    def final_model(self) -> Any:
        """The one model that predicts new rows with `final="last"` or `"refit"`, or else None."""
        members = () if self.predictor is None else self.predictor.members
        return (
            members[0].native if len(members) == 1 and isinstance(members[0], FoldModel) else None
        )

    @property
    def oof(self) -> Any:
        """The out-of-fold labels or values."""
        return self._present(self._oof, "values", self.scored_rows.index, self.scored_rows.mask)

    @property
    def oof_proba(self) -> Any:
        """The out-of-fold probabilities, or None if the model gives none."""
        return self._present(self._oof, "proba", self.scored_rows.index, self.scored_rows.mask)

    @property
    def oof_decision(self) -> Any:
        """The out-of-fold decision values of a classifier without probabilities, or else None."""
        return self._present(self._oof, "decision", self.scored_rows.index, self.scored_rows.mask)

    @property
    def oof_mask(self) -> Any:
        """Which rows were scored."""
        return labelled(
            self.scored_rows.mask.copy(), self.scored_rows.index, self.scored_rows.target
        )

    @property
    def oof_by_repeat(self) -> Any:
        """As `oof`, with a column per repeat. Several outputs give (rows, repeats, outputs)."""
        rows, values = self.scored_rows.order[0], self.stored.arrays["values"]
        table = np.zeros((self.plan.n_rows, self.plan.n_repeats, *values.shape[1:]), values.dtype)
        mask = np.zeros(table.shape[:2], bool)
        for repeat, part in enumerate(segments_of(self.scored_rows.repeat_bounds)):
            table[rows[part], repeat] = values[part]
            mask[rows[part], repeat] = True
        table = with_gaps(self.scored_rows.target.decode(table), mask)
        if self.scored_rows.index is None or table.ndim == 3:
            return table
        return pd.DataFrame(table, self.scored_rows.index).rename_axis(columns="repeat")

    @property
    def test_pred(self) -> Any:
        """The labels or values for `X_test`, or None without it."""
        return self._present(self.test, "values", self.test_index)

    @property
    def test_proba(self) -> Any:
        """The probabilities for `X_test`, or None without it or without probabilities."""
        return self._present(self.test, "proba", self.test_index)

    def predict(self, X: Any) -> Any:
        """Predict labels or values for new rows, with the models that `final` chose."""
        return self._present(self._predict(X), "values", containers.row_index(X))

    def predict_proba(self, X: Any) -> Any:
        """Predict probabilities for new rows, with a column for each of `classes`."""
        if self.stored.proba is None:
            raise ValueError("This model gives no probabilities. Use predict.")
        return self._present(self._predict(X), "proba", containers.row_index(X))

    def score(self, metric: Any) -> "pd.Series[float]":
        """Score every fold by any further metric, from the stored predictions."""
        scorer, scores = self.by_fold(metric)
        return pd.Series(scores, self._folds, name=scorer.name, copy=True)

    def by_fold(self, metric: Any = None) -> tuple[Scorer, Array]:
        """Return a metric, by default the first, with its score in each fold."""
        for scorer in self.scorers:
            is_same = scorer.model_scorer and scorer.model_scorer is getattr(
                metric, "model_scorer", metric
            )
            if metric is None or metric is scorer or is_same or metric == scorer.name:
                return scorer, self.fold_scores[scorer.name]
        scorer = read_metric(metric)
        if scorer.model_scorer is not None:
            raise ValueError("A scorer that takes the model must be passed in evaluate's scoring.")
        check_scorers(
            [scorer],
            self.scored_rows.target,
            self.stored.arrays,
            self.scored_rows.weights is not None,
        )
        return scorer, scorer(self.scored)

    def summary(self) -> "Report":
        """Report the plan, the scores with intervals and a constant baseline, and any notes."""
        from cvkernel.analysis.summary import summarise

        return summarise(self)

    def interval(
        self, metric: Any = None, level: float = 0.95, method: str | None = None
    ) -> "Interval":
        """Return a confidence interval for a metric.

        `method` is "corrected_t" (the default), "influence" (AUC only) or "bootstrap".
        """
        from cvkernel.analysis.uncertainty import interval

        return interval(self, metric, level, method)

    def tune_threshold(self, metric: Any = "f1", *, costs: Any = None) -> "CVResult":
        """Find the best threshold for a counting metric or, if given, `costs[true][predicted]`.

        The new result predicts with its `.threshold`. Each of its folds is scored at a threshold
        that was chosen without that fold's rows.
        """
        from cvkernel.analysis.thresholds import tune_threshold

        return tune_threshold(self, metric, costs)

    def feature_importances(
        self,
        method: str | None = None,
        *,
        metric: Any = None,
        X: Any = None,
        repeats: int = 3,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Tabulate each feature's `mean` importance and its `std` over the folds.

        `method` is "model" for the models' own figures (the default where they have any), or
        "permutation" for what `metric` loses when the column is shuffled among the held-out rows.
        Giving a `metric` chooses that, and a loaded result needs `X` again for it.
        """
        from cvkernel.analysis.importances import feature_importances

        return feature_importances(self, method, metric, self.X if X is None else X, repeats, seed)

    @property
    def plot(self) -> "ResultPlots":
        """The figures, such as `result.plot.roc()`. Each takes and returns a matplotlib `Axes`."""
        from cvkernel.analysis.figures import ResultPlots

        return ResultPlots(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a folder, which `cvk.load` reads."""
        from cvkernel.storage.folder import save

        save(self, path)

    @property
    def _folds(self) -> pd.Index:
        return pd.RangeIndex(len(self.plan), name="fold")

    @cached_property
    def _oof(self) -> Predictions:
        return self.scored_rows.in_row_order(self.stored)

    def _predict(self, X: Any) -> Predictions:
        if self.predictor is None:
            raise ValueError(f"This result has no models to predict with: {self.no_models}.")
        return self.predictor.predict(X, self.scored_rows.target)

    def _present(
        self, predictions: Predictions | None, output: Output, index: Any, mask: Array | None = None
    ) -> Any:
        array = None if predictions is None else predictions.arrays.get(output)
        if array is None:
            return None
        target = self.scored_rows.target
        return labelled(
            with_gaps(target.decode(array) if output == "values" else array, mask), index, target
        )

    def __getstate__(self) -> dict[str, Any]:
        # A pickle holds neither the caches nor the user's whole table.
        return field_values(self) | {"X": None}

    def __repr__(self) -> str:
        means = ", ".join(f"{name} {mean_known(s):.4g}" for name, s in self.fold_scores.items())
        return f"<CVResult: {means}; {self.plan}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
