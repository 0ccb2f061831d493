"""Read `scoring` as scikit-learn does, using our kernels for every metric that they cover."""

import inspect
import numbers
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from sklearn.metrics import check_scoring, get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline

from cvkernel.contract.capabilities import is_built_in
from cvkernel.contract.learner import Learner
from cvkernel.data.targets import Target
from cvkernel.metrics.metric import Metric
from cvkernel.metrics.names import BUILT_IN
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import check_scorers, from_model_scorer, read_metric, read_scoring
from cvkernel_adapters.scikit.base import EstimatorAdapter

_USUAL_SCORE = {
    "ClassifierMixin",
    "RegressorMixin",
    "KNeighborsClassifier",
    "DummyClassifier",
    "DummyRegressor",
}


def is_estimator(learner: Learner) -> bool:
    """Tell a model that scikit-learn could run by itself from an adapter or a function."""
    return isinstance(learner.adapter, EstimatorAdapter) and is_built_in(learner.adapter)


def is_multimetric(scoring: Any) -> bool:
    """Tell whether `scoring` names its metrics."""
    return isinstance(scoring, list | tuple | set | Mapping)


def require_one_metric(scoring: Any, function: str) -> None:
    """Refuse several metrics in a function that returns the scores of one."""
    if is_multimetric(scoring):
        raise ValueError(f"{function} takes one metric. For several, use cross_validate.")


def failed_score(error: Exception, error_score: Any) -> float:
    """Raise, or warn and stand in for the score."""
    if error_score == "raise":
        raise error
    warnings.warn(f"Scoring failed, so this fold's score is {error_score}: {error!r}", stacklevel=2)
    return float(error_score)


@dataclass(frozen=True)
class _Guarded:
    """Calls a scorer as scikit-learn would, with its `error_score`."""

    scorer: Any
    error_score: Any

    def __call__(self, model: Any, X: Any, y: Any, **params: Any) -> Any:
        scorer = get_scorer(self.scorer) if isinstance(self.scorer, str) else self.scorer
        try:
            return scorer(*(model, X) if y is None else (model, X, y), **params)
        except Exception as error:
            return failed_score(error, self.error_score)


def read_scorers(
    scoring: Any,
    learners: Sequence[Learner],
    target: Target | None,
    weighted: bool,
    error_score: Any,
) -> tuple[list[Scorer], list[Scorer]]:
    """Use stored predictions where they give scikit-learn's answer, and its scorer elsewhere.

    Also returns scikit-learn's own scorers, if it has them all, for a fit whose predictions we
    would refuse: it can score labels that `y` lacks, or probabilities that don't sum to one.
    """
    if error_score != "raise" and not isinstance(error_score, numbers.Real):
        raise ValueError(f'error_score must be "raise" or a number, but is {error_score!r}.')
    if scoring is None:
        if target is None or not all(map(_has_usual_score, learners)):
            model = learners[0].adapter.model
            own = guarded("score", check_scoring(model), error_score)
            if weighted and "sample_weight" not in inspect.signature(model.score).parameters:
                own = replace(own, takes_weights=False)
            _warn_if_unweighted(own, weighted)
            return [own], []
        scoring = "r2" if target.task == "regression" else "accuracy"
    named = scoring if is_multimetric(scoring) else {"score": scoring}
    if isinstance(named, Mapping):
        named = {name: _by_name(item) for name, item in named.items()}
    given = (
        named if isinstance(named, Mapping) else {read_metric(item).name: item for item in named}
    )
    scorers, fallbacks = [], []
    for scorer in read_scoring(named):
        item = given[scorer.name]
        is_theirs = is_estimator(learners[0]) and not isinstance(item, Metric)
        is_theirs = is_theirs and (not isinstance(item, str) or item in _scorer_names())
        _warn_if_unweighted(scorer, weighted)
        if scorer.model_scorer is None and not _suits(scorer, item, learners, target, weighted):
            if not is_theirs:
                _refuse(scorer, learners[0], target)
            scorer = replace(scorer, model_scorer=item)
        if scorer.model_scorer is not None:
            scorer = replace(
                guarded(scorer.name, scorer.model_scorer, error_score),
                takes_weights=scorer.takes_weights,
            )
        scorers.append(scorer)
        if is_theirs:
            own = guarded(scorer.name, item, error_score)
            fallbacks.append(replace(own, takes_weights=scorer.takes_weights))
    return scorers, fallbacks if len(fallbacks) == len(scorers) else []


def _warn_if_unweighted(scorer: Scorer, weighted: bool) -> None:
    if weighted and not scorer.takes_weights:
        warnings.warn(
            f"The metric {scorer.name!r} takes no sample_weight, so it is unweighted.", stacklevel=3
        )


def _by_name(item: Any) -> Any:
    """Return the name for a scorer such as `make_scorer(f1_score)`, which we have a kernel for."""
    if type(item).__module__.startswith("sklearn."):
        with suppress(AttributeError, KeyError, TypeError):  # its attributes are private
            return _names_by_definition()[_definition(item)]
    return item


@cache
def _names_by_definition() -> dict[Any, str]:
    return {_definition(get_scorer(name)): name for name in _scorer_names() & BUILT_IN.keys()}


def _definition(scorer: Any) -> Any:
    arguments = inspect.signature(scorer._score_func).bind_partial(**scorer._kwargs)
    arguments.apply_defaults()
    how = scorer._sign, str(scorer._response_method), repr(arguments.arguments)
    return scorer._score_func, *how


@cache
def _scorer_names() -> frozenset[str]:
    return frozenset(get_scorer_names())


def guarded(name: str, scorer: Any, error_score: Any) -> Scorer:
    """Wrap one of scikit-learn's scorers, to be called on the fitted model."""
    return from_model_scorer(name, _Guarded(scorer, error_score))


def _refuse(scorer: Scorer, learner: Learner, target: Target | None) -> None:
    if target is None:
        raise ValueError(
            f"The metric {scorer.name!r} needs a classifier or a regressor, and a target."
        )
    check_scorers([scorer], target, learner.outputs, weighted=True)


def _suits(
    scorer: Scorer, item: Any, learners: Sequence[Learner], target: Target | None, weighted: bool
) -> bool:
    if target is None or (
        target.task == "multilabel" and item in ("neg_log_loss", "neg_brier_score")
    ):
        return False  # scikit-learn reads a multilabel matrix as one-hot classes there
    if (
        hasattr(item, "_score_func")
        and not getattr(item._score_func, "__module__", "").startswith(("sklearn.", "cvkernel."))
        and is_estimator(learners[0])
    ):
        return False  # the user's own function gets `y` as it was given, perhaps with an index
    try:
        for outputs in {learner.outputs for learner in learners}:
            check_scorers([scorer], target, outputs, weighted)
    except ValueError:
        return False
    return True


def _has_usual_score(learner: Learner) -> bool:
    """Tell whether the model's own `score` is accuracy or R², or it has none of scikit-learn's."""
    if not is_estimator(learner):
        return True
    model = learner.adapter.model
    while type(model) is Pipeline:
        model = model.steps[-1][1]
    method = getattr(type(model), "score", None)
    if method is None:
        return not hasattr(model, "get_params")  # an adapter at the end of a pipeline
    if type(model).__name__ == "CatBoostClassifier" and method.__module__.startswith("catboost."):
        return True
    owner = getattr(method, "__qualname__", "").partition(".")[0]
    return getattr(method, "__module__", "").startswith("sklearn.") and owner in _USUAL_SCORE
