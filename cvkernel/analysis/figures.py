"""`result.plot`: pick the arrays for each figure out of a result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cvkernel.analysis import figure_data
from cvkernel.analysis.compare.comparison import Result, paired_tests, records_of
from cvkernel.analysis.compare.leaderboard import rank_records
from cvkernel.analysis.importances import feature_importances
from cvkernel.analysis.notebook_text import number
from cvkernel.analysis.slices.outputs import score_by
from cvkernel.analysis.summary import BASES
from cvkernel.analysis.table_figures import MOST_LINES, plot_leaderboard, plot_slices
from cvkernel.analysis.uncertainty.intervals import interval
from cvkernel.data.options import require_count
from cvkernel.folds.time.captions import period_names
from cvkernel.plots import calibration, curves, errors, scores
from cvkernel.plots.text import shorten, shorten_all
from cvkernel.record.run import Record
from cvkernel.stats import curves as points
from cvkernel.stats.intervals import NoIntervalError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PAIRED = 6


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
        name = scores.direction(scorer.name, *scorer.sense)
        title = self._name + " (optimistic)" * self.record.training.optimistic
        (basis, mean), periods = self.record.estimate(scorer), period_names(self.record.plan)
        text = f"{BASES.get(basis, basis)} {number(mean)}"
        return scores.fold_scores(values, mean, text, ends, name, title, ax, periods)

    def roc(
        self, ax: "Axes | None" = None, *, label: Any = None, name: str | None = None
    ) -> "Axes":
        """Draw the mean ROC curve, with a band of one standard deviation over the folds.

        With several classes there is a curve for `label`, or for each of the ten commonest,
        against the rest. `name` is for the legend, where several results share the axes.
        """
        bundles = figure_data.bundles(self.record, points.roc_points, label, name)
        return curves.roc(bundles, "ROC", ax)

    def precision_recall(
        self, ax: "Axes | None" = None, *, label: Any = None, name: str | None = None
    ) -> "Axes":
        """Draw the mean precision-recall curve, with a band. The arguments are those of `roc`."""
        bundles = figure_data.bundles(self.record, points.precision_points, label, name)
        return curves.precision_recall(bundles, "Precision and recall", ax)

    def confusion_matrix(self, ax: "Axes | None" = None, *, normalize: bool = False) -> "Axes":
        """Draw true against predicted classes, as counts per repeat or as shares of each class.

        Past the 30 commonest, classes are drawn as one. A multilabel task has a line per label.
        """
        table, down, across = figure_data.confusion(self.record.labelled)
        sides = ("", "label") if self.record.task == "multilabel" else ("predicted", "true")
        return errors.confusion(table, down, across, (self._name, *sides), normalize, ax)

    def calibration(
        self,
        ax: "Axes | None" = None,
        *,
        bins: int = 10,
        label: Any = None,
        output: Any = None,
        name: str | None = None,
    ) -> "Axes":
        """Draw what happened against what was predicted, in bins of the predictions.

        For classes that is the share of `label` or the positive class. Otherwise it is for each
        row's likeliest class, or for all the labels of a multilabel task together. For regression
        it is the mean true value, and `output` names one of several targets.
        """
        bins, name = (
            require_count(bins, "bins", 2),
            self.record.training.model if name is None else name,
        )
        is_regression = self.record.task == "regression"
        if (label if is_regression else output) is not None:
            raise ValueError(
                f"label is for classes and output for regression. This task is {self.record.task}."
            )
        if is_regression:
            truth, values, suffix = figure_data.amounts(self.record, output)
            edges = points.equal_bins(values, bins)
            means = points.reliability(truth, values, self.record.scored.weights, edges)
            return calibration.amounts(*means, name, "Calibration" + suffix, ax)
        happened, said, weights, event = figure_data.event(self.record, label)
        is_lopsided = points.is_lopsided(said)
        edges = (points.lopsided_bins if is_lopsided else points.equal_bins)(said, bins)
        shares = points.reliability(happened, said, weights, edges)
        return calibration.probabilities(*shares, name, event, is_lopsided, ax)

    def decision_curve(
        self,
        ax: "Axes | None" = None,
        *,
        thresholds: Any = None,
        label: Any = None,
        name: str | None = None,
    ) -> "Axes":
        """Draw the net benefit of treating from each risk upwards, beside treating all and none.

        All scored rows are pooled. `thresholds` are the risks to draw, by default from 0 to the
        highest predicted. With several classes, `label` names the one that is treated.
        """
        risks, benefits, share, event = figure_data.benefits(self.record, label, thresholds)
        name = self.record.training.model if name is None else name
        return curves.decision_curve(risks, benefits, share, name, event, ax)

    def residuals(self, ax: "Axes | None" = None, *, output: Any = None) -> "Axes":
        """Draw the errors against the predictions. `output` names one of several targets."""
        if self.record.task != "regression":
            raise ValueError(f"Residuals are for regression, but this task is {self.record.task}.")
        truth, values, suffix = figure_data.amounts(self.record, output)
        return errors.residuals(values, truth - values, self._name + suffix, ax)

    def slices(
        self, by: Any, metric: Any = None, *, top: int = MOST_LINES, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw `score(metric, by=by)`: each slice's score and interval, beside a constant's.

        The worst come first, but numbers and dates keep their order. Of more than `top` slices,
        the worst `top` are drawn.
        """
        top = require_count(top, "top", 1)
        return plot_slices(self.record, metric, score_by(self.record, metric, by), top, ax)

    def importances(self, ax: "Axes | None" = None, *, top: int = 20, **options: Any) -> "Axes":
        """Draw the `top` features. The other keywords are those of `feature_importances`."""
        table = feature_importances(self.record, **options)
        shown = table.iloc[: require_count(top, "top", 1)]
        title = self._name + f": top {top} of {len(table):,}" * (len(table) > top)
        columns = shown["mean"].to_numpy(), shown["std"].to_numpy()
        measure = table.attrs["measure"]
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
        """Draw what `cvk.compare` finds. This result joins `results` if it isn't among them.

        More than six results are each tested against this one, as `cvk.leaderboard` does.
        """
        records = records_of(results)
        if self.record not in records.values():
            own = self._name + " (this)" * (self._name in records)
            records = {own: self.record, **records}
        scorer = self.record.scorer_for(metric)
        if len(records) > _MOST_PAIRED:
            own = next(name for name, record in records.items() if record is self.record)
            return plot_leaderboard(rank_records(records, scorer, own), ax)
        table = paired_tests(records, scorer, 0.95)
        short = dict(zip(records, shorten_all(records, 26), strict=True))
        pairs = [f"{short[left]} – {short[right]}" for left, right in table.index]
        values = table[["difference", "low", "high", "p_adjusted"]].to_numpy()
        name = scores.direction(scorer.name, *scorer.sense)
        title = "Paired differences, 95% intervals, Holm's p"
        return scores.differences(pairs, values, name, title, ax)

    @property
    def _name(self) -> str:
        return shorten(self.record.training.model)
