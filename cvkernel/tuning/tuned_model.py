"""`TunedModel`: a search as a model, for nested cross-validation."""

import copy
import numbers
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.analysis.importances import own_importances
from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.job import Stopping
from cvkernel.contract.learner import Importances, Learner
from cvkernel.contract.plugins import adapt
from cvkernel.contract.seed_average import reseeded
from cvkernel.data.options import require_count
from cvkernel.data.predictions import Output, Predictions
from cvkernel.data.rows import take_rows
from cvkernel.data.targets import Task
from cvkernel.data.text.readings import Readings
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scoring import read_scoring
from cvkernel.record.models import FoldModel
from cvkernel.record.run import Record
from cvkernel.results.result import CVResult
from cvkernel.tuning.result import SearchResult
from cvkernel.tuning.sampling.spaces import is_sampled
from cvkernel.tuning.search import SearchOptions, run_search, search_options

_OUTER = (
    *("groups", "sample_weight", "fit_weight", "extra_rows", "X_test", "fit_params"),
    *("n_jobs", "executor"),
)
"""The keywords that are about the outer run's rows or cores."""
_LEAVE_FITS_ALONE = {
    *("scoring", "select", "simpler", "early_stopping", "task", "pos_label", "progress", "race"),
}
"""With any other keyword, each fold's search makes its own fits."""
_MANY_ROWS = 1 << 30


class TunedModel:
    """A model that tunes itself on its training rows. `evaluate` then scores the tuning too.

    The outer result's `models` are each fold's `SearchResult`, or its blend.

    Parameters
    ----------
    model, candidates, **keywords
        As for `search`. Without `cv`, the inner folds are the outer plan's other folds, and two
        outer folds share each of a grid's fits. With a number, they still keep the outer run's
        groups whole, its neighbours apart, or its time order. The winner is refitted on all the
        training rows, unless `final` says otherwise.
    blend
        Predict with the search's `blend()`, and not with its winner.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> tuned = cvk.TunedModel(KNeighborsClassifier(), {"n_neighbors": [5, 60]}, cv=3)
    >>> nested = cvk.evaluate(tuned, *load_iris(return_X_y=True), cv=3)
    >>> [found.best_params["n_neighbors"] for found in nested.models]
    [5, 5, 5]
    """

    def __init__(self, model: Any, candidates: Any, *, blend: bool = False, **keywords: Any):
        for name in keywords.keys() & _OUTER:
            raise ValueError(f"Pass {name} to evaluate, which gives each search its part.")
        if keywords.get("study") is not None:
            raise ValueError(
                "One study would carry what it learnt from fold to fold. Leave it out."
            )
        cv = keywords.get("cv", 5)
        if isinstance(cv, numbers.Integral):
            require_count(cv, "cv", 2)
        elif isinstance(cv, FoldPlan) or not hasattr(cv, "split"):
            raise ValueError("The inner cv must be a number or a splitter, as its rows vary.")
        if not isinstance(candidates, Mapping | str) and hasattr(candidates, "__iter__"):
            candidates = list(candidates)  # each fold reads them again
        self.model, self.candidates, self.blend, self.keywords = model, candidates, blend, keywords
        base, learners = adapt(model), self._learners()
        outputs = frozenset.intersection(*(learner.outputs for learner in learners))
        self.outputs = sorted(outputs - {"decision"} if "proba" in outputs else outputs)
        self.name, self.task = f"Tuned {base.name}", keywords.get("task") or base.task
        self.pairwise, self.exclusive = base.pairwise, base.exclusive
        self.thread_safe = all(learner.thread_safe for learner in learners)
        self.holds_gil = base.holds_gil

    def _options(self, defaults: dict[str, Any]) -> SearchOptions:
        return search_options(self.candidates, defaults | self.keywords)

    def _learners(self) -> list[Learner]:
        """Make the candidates, or some that were drawn from the space."""
        base = adapt(self.model)
        return list(map(base.with_params, self._options({}).read(base, _MANY_ROWS)[1]))

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        """Refuse before the first fit what any fold's search would refuse."""
        if self.keywords.get("scoring") is not None:
            scorers = read_scoring(self.keywords["scoring"])
            scorers[0].require_direction("A search")
            for scorer in scorers:
                if scorer.columns:
                    raise ValueError(
                        "A search inside a run sees only some rows, so its metric can't have "
                        "columns. Tune by another metric. The outer scoring may have them."
                    )
        for learner in self._learners():
            learner.given(params).check(X, task, weighted, params)
        has_classes = task in ("binary", "multiclass", "multilabel")
        if self.blend and has_classes and "proba" not in self.outputs:
            raise ValueError("blend=True needs a model that has predict_proba.")

    def __read_text__(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        """Have new rows checked as they are for the model itself."""
        return self._learners()[0].given(params).read_text(X, params)

    def __inner_grid__(self, params: Mapping[str, Any]) -> tuple[list[Learner], Stopping]:
        """Return the candidates, if each search needs just the predictions of all their fits."""
        options = self._options({})
        scorers = [] if options.scoring is None else read_scoring(options.scoring)
        is_full_grid = not (is_sampled(self.candidates) or options.race)
        needs_models = self.blend or any(scorer.model_scorer for scorer in scorers)
        is_plain = type(self) is TunedModel and self.keywords.keys() <= _LEAVE_FITS_ALONE
        if (
            needs_models
            or not (is_full_grid and is_plain)
            or options.early_stopping == "scored_fold"
        ):
            return [], options.early_stopping
        return [learner.given(params) for learner in self._learners()], options.early_stopping

    def __with_seeds__(self, n_seeds: int) -> "TunedModel":
        """Return a model that tunes the average of this many seeds."""
        twin = copy.copy(self)
        twin.keywords = {"n_seeds": n_seeds} | self.keywords
        return twin

    def __reseeded__(self, step: int) -> "TunedModel":
        """Return a model whose own seeds, and those set on what it tunes, are `step` higher."""
        twin = copy.copy(self)
        twin.model = reseeded(adapt(self.model), step).adapter
        if isinstance(seed := self.keywords.get("seed"), numbers.Integral):
            twin.keywords = self.keywords | {"seed": (int(seed) + step) % 2**32}
        return twin

    def fit(self, fold: TrainingFold) -> SearchResult | CVResult:
        """Search on the training rows."""
        is_classes = fold.task in ("binary", "multiclass")
        fold, extra_rows = _without_extra_rows(fold)
        options = self._options(
            {
                "task": "classification" if is_classes else fold.task,
                "pos_label": fold.pos_label,
                "seed": fold.seed,
                "groups": fold.groups,
                "sample_weight": fold.score_weight,
                "fit_weight": _fit_weight(fold),
                "extra_rows": extra_rows,
                "fit_params": fold.params,
                "final": None if self.blend else "refit",
                "keep_models": self.blend or self.keywords.get("final") == "average",
                "n_jobs": fold.threads,
                "progress": False,
            }
        )
        if isinstance(options.cv, numbers.Integral):
            plan = replace(fold, seed=options.seed).inner_folds(self.keywords.get("cv"))
            options = replace(options, cv=plan)
        base, y = adapt(self.model), fold.y_as_given
        found = run_search(base, fold.X, y, options, fold.cancelled, fold.inner_fits)
        if not self.blend:
            return replace(found, make_blend=None)
        blend = found.blend().record  # whose members would each keep this copy of the rows
        return CVResult(
            replace(blend, predictor=blend.predictor and blend.predictor.without_recipes())
        )

    def predict(self, fitted: SearchResult | CVResult, X: Any) -> Array:
        """Return values, or probabilities."""
        arrays = _predictions(_record(fitted), X).arrays
        return arrays.get("proba", arrays["values"])

    def respond(
        self, fitted: SearchResult | CVResult, X: Any, outputs: Collection[Output]
    ) -> dict[Output, Any]:
        """Return labels, with probabilities or decision values."""
        record = _record(fitted)
        arrays = _predictions(record, X).arrays
        return arrays | {"values": record.scored_rows.target.decode(arrays["values"])}

    def importances(self, fitted: SearchResult | CVResult) -> Importances | None:
        """Return the winner's own importances. A blend has none."""
        predictor = _record(fitted).predictor
        assert predictor is not None
        models = [member for member in predictor.members if isinstance(member, FoldModel)]
        if (table := own_importances(predictor, models)) is None:
            return None
        names = None if list(table) == list(range(table.shape[1])) else list(table)
        return names, table.mean().to_numpy(), table.attrs["measure"]


def _record(fitted: SearchResult | CVResult) -> Record:
    return (fitted.best if isinstance(fitted, SearchResult) else fitted).record


def _predictions(record: Record, X: Any) -> Predictions:
    assert record.predictor is not None
    return record.predictor.predict(X, record.scored_rows.target)


def _without_extra_rows(fold: TrainingFold) -> tuple[TrainingFold, tuple[Any, ...] | None]:
    """Set apart the rows that the outer run only trains on, so that the search does the same."""
    if fold.is_extra is None:
        return fold, None
    extra, own = np.flatnonzero(fold.is_extra), np.flatnonzero(~fold.is_extra)
    rows = tuple(take_rows(part, extra) for part in (fold.X, fold.y_as_given, fold.sample_weight))
    return fold.take(own), rows


def _fit_weight(fold: TrainingFold) -> Array | None:
    """Return the part of the fold's weights that the outer run's scores don't have."""
    both, scored = fold.sample_weight, fold.score_weight
    if both is None or scored is None:
        return both
    if np.array_equal(both, scored):
        return None
    return np.divide(both, scored, out=np.ones(len(both)), where=scored > 0)
