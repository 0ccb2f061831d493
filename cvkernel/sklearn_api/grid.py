"""`GridSearchCV` and `RandomizedSearchCV`: scikit-learn's own classes, with our engine in `fit`."""

import numbers
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring, get_scorer

from cvkernel.contract.job import ALL_ROWS
from cvkernel.data.targets import Target
from cvkernel.sklearn_api.call import as_learner, make_job, open_runner, scored_run
from cvkernel.sklearn_api.cv_results import cv_results
from cvkernel.sklearn_api.metadata import Metadata, routing_is_on
from cvkernel.sklearn_api.scorers import is_multimetric
from cvkernel.sklearn_api.scores import score_run
from cvkernel.tuning.candidates import require_few


class _EngineSearch:
    """Replaces `fit`. Predicting, scoring and cloning stay scikit-learn's."""

    estimator: Any
    scoring: Any
    refit: Any
    cv: Any
    n_jobs: int | None
    verbose: int
    error_score: Any
    return_train_score: bool

    def _candidates(self) -> Any:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on the same folds, and refit the best if `refit` says so."""
        require_few(len(space := self._candidates()))
        candidates, base = list(space), as_learner(self.estimator)
        if not candidates:
            raise ValueError("There are no candidates to search.")
        metadata = self._metadata(params)
        job, learners = make_job(base, X, y, self.cv, metadata, self.scoring, candidates)
        self.scorer_ = self._scorers(job.target)
        job = replace(job, final="refit" if self.refit else "average")
        run = scored_run(
            job, learners, self.scoring, metadata, self.error_score, self.return_train_score
        )
        if is_multimetric(self.scoring):
            self._deciding_metric(list(self.scorer_), True)
        with closing(open_runner(run, self.n_jobs, self.verbose)) as runner:
            scores, _ = score_run(run, runner, self.error_score)
            self.n_splits_ = len(job.plan)
            self.multimetric_ = is_multimetric(self.scoring) or scores.has_dicts
            self.cv_results_ = cv_results(candidates, scores)
            if self.refit or not self.multimetric_:
                self._choose(self._deciding_metric(list(scores.valid), self.multimetric_))
            if self.refit:
                [fit] = runner.fits({self.best_index_: learners[self.best_index_]}, [ALL_ROWS])
                if fit.error is not None or fit.model is None:
                    raise fit.error or RuntimeError("The refit gave no model.")
                self.best_estimator_, self.refit_time_ = job.view(fit.model), fit.fit_time
                if hasattr(self.best_estimator_, "feature_names_in_"):
                    self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _metadata(self, params: dict[str, Any]) -> Metadata:
        if routing_is_on() and params:
            return Metadata.routed(self, params)
        groups, weights = params.pop("groups", None), params.get("sample_weight")
        return Metadata(
            params, {"groups": groups}, {} if weights is None else {"sample_weight": weights}
        )

    def _scorers(self, target: Target | None) -> Any:
        scoring = self.scoring
        if is_multimetric(scoring):
            named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
            return {name: get_scorer(scorer) for name, scorer in named.items()}
        if scoring is None and not hasattr(self.estimator, "score") and target is not None:
            scoring = "r2" if target.task == "regression" else "accuracy"
        return check_scoring(self.estimator, scoring)

    def _deciding_metric(self, names: Sequence[str], several: bool) -> str:
        if (
            several
            and self.refit is not False
            and not callable(self.refit)
            and self.refit not in names
        ):
            raise ValueError(
                f"With several metrics, refit must be one of {list(names)}, "
                f"a function or False, not {self.refit!r}."
            )
        return str(self.refit) if several else "score"

    def _choose(self, metric: str) -> None:
        results = self.cv_results_
        if callable(self.refit):
            best = self.refit(results)
            if not isinstance(best, numbers.Integral):
                raise TypeError(f"refit must return a candidate's number, not {best!r:.40}.")
            if not 0 <= int(best) < len(results["params"]):
                raise IndexError(
                    f"refit returned {best}, but there are {len(results['params'])} candidates."
                )
            self.best_index_ = int(best)
        else:
            self.best_index_ = results[f"rank_test_{metric}"].argmin()
            self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = results["params"][self.best_index_]

    def __sklearn_tags__(self) -> Any:
        if hasattr(self.estimator, "__sklearn_tags__"):
            return super().__sklearn_tags__()  # type: ignore[misc]
        tags, task = BaseEstimator().__sklearn_tags__(), as_learner(self.estimator).task
        tags.estimator_type = task and ("regressor" if task == "regression" else "classifier")
        return tags


class GridSearchCV(_EngineSearch, model_selection.GridSearchCV):  # type: ignore[misc]
    """Try every combination in `param_grid`, with scikit-learn's arguments and attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> grid = cvk.GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 7]})
    >>> grid.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 7}
    """

    def _candidates(self) -> Any:
        return model_selection.ParameterGrid(self.param_grid)


class RandomizedSearchCV(_EngineSearch, model_selection.RandomizedSearchCV):  # type: ignore[misc]
    """Try `n_iter` draws from `param_distributions`, with scikit-learn's arguments and attributes.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> draws = cvk.RandomizedSearchCV(Ridge(), {"alpha": loguniform(0.01, 10)}, random_state=0)
    >>> len(draws.fit(*load_diabetes(return_X_y=True)).cv_results_["params"])
    10
    """

    def _candidates(self) -> Any:
        return model_selection.ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )
