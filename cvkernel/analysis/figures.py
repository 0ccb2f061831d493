"""`result.plot`: pick the arrays for each figure out of a result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.analysis.comparison import Result, paired_tests, records_of
from cvkernel.analysis.importances import feature_importances
from cvkernel.analysis.uncertainty import interval
from cvkernel.data.options import require_count
from cvkernel.folds.display import period_names
from cvkernel.kernels import counts
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import count_values
from cvkernel.kernels.ranking import Ranked, rank_scores
from cvkernel.kernels.threads import map_threads, single_segment
from cvkernel.metrics.scorer import Scored, mean_known
from cvkernel.plots import curves, errors, scores
from cvkernel.plots.canvas import shorten
from cvkernel.record.mixing import positive_scores
from cvkernel.record.run import Record
from cvkernel.stats.curves import precision_points, reliability, roc_points
from cvkernel.stats.intervals import NoIntervalError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CURVES = 10
_MOST_CLASSES = 30
_MOST_FOLDS = 200


@dataclass(frozen=True)
class ResultPlots:
    """The figures of a result. Each draws on `ax`, or on a new figure, and returns the `Axes`.

    Examples
    --------
    >>> plan = cvk.FoldPlan.from_ids([0, 0, 1, 1])
    >>> result = cvk.from_predictions([0, 1, 0, 1], [0.2, 0.9, 0.6, 0.4], plan)
    >>> result.plot.roc().get_xlabel()
    'false positive rate'
    """

    record: Record

    def folds(self, ax: "Axes | None" = None) -> "Axes":
        """Draw which rows each fold trains on and is scored on."""
        return self.record.plan.plot(ax)

    def scores(self, metric: Any = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each fold's score, by default for the first metric, with the mean and interval."""
        scorer, values = self.record.by_fold(metric)
        try:
            ends = interval(self.record, scorer, 0.95, None)[1:3]
        except NoIntervalError:
            ends = None
        name = scores.direction(scorer.name, scorer.greater_is_better)
        title = self._name + " (optimistic)" * self.record.training.optimistic
        periods = period_names(self.record.plan)
        return scores.fold_scores(values, mean_known(values), ends, name, title, ax, periods)

    def roc(
        self, ax: "Axes | None" = None, *, label: Any = None, name: str | None = None
    ) -> "Axes":
        """Draw the mean ROC curve, with a band of one standard deviation over the folds.

        With several classes there is a curve for `label`, or for each of the ten commonest,
        against the rest. `name` is for the legend, where several results share the axes.
        """
        return curves.roc(self._bundles(roc_points, label, name), "ROC", ax)

    def precision_recall(
        self, ax: "Axes | None" = None, *, label: Any = None, name: str | None = None
    ) -> "Axes":
        """Draw the mean precision-recall curve, with a band. The arguments are those of `roc`."""
        bundles = self._bundles(precision_points, label, name)
        return curves.precision_recall(bundles, "Precision and recall", ax)

    def confusion_matrix(self, ax: "Axes | None" = None, *, normalize: bool = False) -> "Axes":
        """Draw true against predicted classes, as counts per repeat or as shares of each class.

        Past the 30 commonest, classes are drawn as one. A multilabel task has a line per label.
        """
        names, scored = self._classes("A confusion matrix"), self.record.scored
        truth, guess, bounds = (
            scored.truth,
            scored.first_of("values"),
            single_segment(len(scored.truth)),
        )
        shown = self._commonest(_MOST_CLASSES)
        down = across = [names[code] for code in shown]
        if truth.ndim == 2:
            margins = counts.column_margins(truth, guess, scored.weights, bounds)[0]
            hits, actual, called = margins[:, shown]
            total = len(truth) if scored.weights is None else scored.weights.sum()
            table = np.c_[total - actual - called + hits, called - hits, actual - hits, hits]
            across = ["true negative", "false positive", "false negative", "true positive"]
            texts = self._name, "", "label"
        else:
            if len(shown) < len(names):
                merged = np.full(len(names), len(shown), np.uint8)
                merged[shown] = np.arange(len(shown))
                truth, guess = merged[truth], merged[guess]
                down.append(f"{len(names) - len(shown):,} others")
            table = counts.count_pairs(truth, guess, scored.weights, bounds, range(len(down)))[0]
            texts = self._name, "predicted", "true"
        per_repeat = table / self.record.plan.n_repeats
        return errors.confusion(per_repeat, down, across, texts, normalize, ax)

    def calibration(
        self,
        ax: "Axes | None" = None,
        *,
        bins: int = 10,
        label: Any = None,
        name: str | None = None,
    ) -> "Axes":
        """Draw the observed share against the predicted probability, in bins of equal size.

        That is for `label` or the positive class. Otherwise it is for each row's likeliest class,
        or for all the labels of a multilabel task together.
        """
        names, scored = self._classes("A calibration curve"), self.record.scored
        proba, truth, weights = scored.predictions.proba, scored.truth, scored.weights
        if proba is None:
            raise ValueError("A calibration curve needs probabilities, which this result lacks.")
        if label is not None or self.record.task == "binary":
            (code,) = self._chosen(label)
            happened = truth[:, code] if truth.ndim == 2 else truth == code
            said, event = proba[:, code], shorten(names[code])
        elif truth.ndim == 2:
            happened, said, event = truth.ravel(), proba.ravel(), "a label"
            weights = None if weights is None else weights.repeat(len(names))
        else:
            top = proba.argmax(axis=1)
            happened, said = truth == top, np.take_along_axis(proba, top[:, None], 1)[:, 0]
            event = "the likeliest class"
        points = reliability(happened, said, weights, require_count(bins, "bins", 2))
        return curves.calibration(*points, name or self._name, event, ax)

    def residuals(self, ax: "Axes | None" = None, *, output: Any = None) -> "Axes":
        """Draw the errors against the predictions. `output` names one of several targets."""
        scored = self.record.scored
        if self.record.task != "regression":
            raise ValueError(f"Residuals are for regression, but this task is {self.record.task}.")
        truth, values, title = scored.truth, scored.first_of("values"), self._name
        if truth.ndim == 2:
            names = list(scored.target.names or range(truth.shape[1]))
            column = 0 if output is None else _position(names, output, "output")
            truth, values = truth[:, column], values[:, column]
            title += f", output {shorten(names[column])}"
        return errors.residuals(values, truth - values, title, ax)

    def importances(self, ax: "Axes | None" = None, *, top: int = 20, **options: Any) -> "Axes":
        """Draw the `top` features. The other keywords are those of `feature_importances`."""
        table = feature_importances(self.record, **options)
        shown = table.iloc[: require_count(top, "top", 1)]
        title = self._name + f": top {top} of {len(table):,}" * (len(table) > top)
        columns = shown["mean"].to_numpy(), shown["std"].to_numpy()
        measure = f"importance ({table.attrs['measure']})"
        return scores.importances(list(shown.index), *columns, title, measure, ax)

    def training_curves(self, ax: "Axes | None" = None, *, curve: str | None = None) -> "Axes":
        """Draw each fold's curves, or those with `curve` in their name, and where it stopped."""
        training = self.record.training
        known = list(dict.fromkeys(name for history in training.histories for name in history))
        if not known:
            raise ValueError(
                f"No training curves were recorded by {training.model}. Boosters record them when "
                "they stop early."
            )
        names = [name for name in known if curve is None or curve in name]
        if not names:
            raise ValueError(f"No curve has {curve!r} in its name. They are {known}.")
        return curves.training(training.histories, training.best_iterations, names, self._name, ax)

    def compare(
        self, results: Mapping[Any, Result], metric: Any = None, *, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw what `cvk.compare` finds. This result joins `results` if it isn't among them."""
        records = records_of(results)
        if self.record not in records.values():
            own = self._name + " (this)" * (self._name in records)
            records = {own: self.record, **records}
        scorer = self.record.by_fold(metric)[0]
        table = paired_tests(records, scorer, 0.95)
        pairs = [f"{left} – {right}" for left, right in table.index]
        values = table[["difference", "low", "high", "p_adjusted"]].to_numpy()
        name = scores.direction(scorer.name, scorer.greater_is_better)
        return scores.differences(pairs, values, name, ax)

    @property
    def _name(self) -> str:
        return shorten(self.record.training.model)

    def _classes(self, figure: str) -> list[Any]:
        if self.record.classes is None:
            raise ValueError(f"{figure} is for classes, but this task is {self.record.task}.")
        return list(self.record.classes.tolist())

    def _commonest(self, most: int) -> list[int]:
        truth, size = self.record.scored.truth, len(self._classes("This"))
        sizes = truth.sum(axis=0, dtype=np.int64) if truth.ndim == 2 else count_values(truth, size)
        return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())

    def _chosen(self, label: Any) -> list[int]:
        if label is not None:
            return [_position(self._classes("This"), label, "label")]
        if self.record.task == "binary":
            return [self.record.scored_rows.target.positive]
        return self._commonest(_MOST_CURVES)

    def _bundles(
        self, points: Callable[[Ranked], tuple[Array, float]], label: Any, name: str | None
    ) -> list[curves.Bundle]:
        names, scored = self._classes("This curve"), self.record.scored
        if scored.predictions.proba is None and scored.predictions.decision is None:
            raise ValueError("This curve needs probabilities or decision values, not only labels.")
        pooled = self.record.scored_rows.pooled(self.record.stored)
        bundles = []
        for code in self._chosen(label):
            # Folds too small to hold both classes, as with leave-one-out, are pooled.
            folds = [] if len(self.record.plan) > _MOST_FOLDS else _curves(points, scored, code)
            if found := folds if len(folds) > 1 else _curves(points, pooled, code):
                heights, areas, shares = map(np.array, zip(*found, strict=True))
                parts = [name or self._name] if name or self.record.task == "binary" else []
                parts += [str(names[code])] * (self.record.task != "binary" or label is not None)
                bundles.append(curves.Bundle(", ".join(parts), heights, areas, shares.mean()))
        if not bundles:
            raise ValueError("This curve needs scored rows both in and outside the class.")
        return bundles


def _position(names: list[Any], wanted: Any, what: str) -> int:
    if wanted not in names:
        raise ValueError(f"{what} is {wanted!r}, which is not one of {names[:20]}.")
    return names.index(wanted)


def _curves(
    points: Callable[[Ranked], tuple[Array, float]], scored: Scored, code: int
) -> list[tuple[Array, float, float]]:
    """Return the curve, area and positive share of each segment that has both sides."""

    def one(part: Scored) -> tuple[Array, float, float] | None:
        labels, positive = (part.truth[:, code], 1) if part.truth.ndim == 2 else (part.truth, code)
        if part.target.task == "binary":
            values = positive_scores(part.predictions, code)
        else:
            values = part.first_of("proba", "decision")[:, code]
        ranked = rank_scores(labels, positive, values, part.weights)
        if not (len(ranked.negative) and len(ranked.positive)):
            return None
        heights, area = points(ranked)
        return heights, area, float(np.average(labels == positive, weights=part.weights))

    return [found for found in map_threads(one, list(scored.segments())) if found is not None]
