"""`cross_validate` and `cross_val_score`."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.sklearn_api.call import as_learner, make_job, open_runner, scored_run
from cvkernel.sklearn_api.metadata import function_metadata
from cvkernel.sklearn_api.scorers import require_one_metric
from cvkernel.sklearn_api.scores import score_run


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Score a model fold by fold, with scikit-learn's arguments and result.

    An int `cv` doesn't shuffle, rows go by position, a failed fit scores `error_score`, and
    `n_jobs=None` fits one fold at a time. `estimator` may also be anything that `evaluate` takes.
    `verbose` shows a progress bar. `pre_dispatch` has no effect: a fold is copied when it starts.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> found = cvk.cross_validate(DummyClassifier(), [[0]] * 6, [0, 0, 1] * 2, cv=2)
    >>> sorted(found), found["test_score"].round(2).tolist()
    (['fit_time', 'score_time', 'test_score'], [0.67, 0.67])
    """
    metadata = function_metadata("cross_validate", estimator, cv, groups, params, scoring)
    learner = as_learner(estimator)
    job, learners = make_job(learner, X, y, cv, metadata, scoring)
    job = replace(job, keep_models=return_estimator)
    run = scored_run(job, learners, scoring, metadata, error_score, return_train_score)
    with closing(open_runner(run, n_jobs, verbose)) as runner:
        scores, models = score_run(run, runner, error_score)
    found: dict[str, Any] = {"fit_time": scores.fit_times[0], "score_time": scores.predict_times[0]}
    if return_estimator:
        unfitted = getattr(learner.adapter, "model", estimator)
        found["estimator"] = [unfitted if model is None else model for model in models]
    if return_indices:
        found["indices"] = dict(zip(("train", "test"), zip(*job.plan, strict=True), strict=True))
    for name, table in scores.valid.items():
        found[f"test_{name}"] = table[0]
        if return_train_score:
            found[f"train_{name}"] = scores.train[name][0]
    return found


def cross_val_score(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Array:
    """Return one metric's score in each fold. The arguments are those of `cross_validate`.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> cvk.cross_val_score(DummyClassifier(), [[0]] * 4, [0, 1, 0, 1], cv=2).tolist()
    [0.5, 0.5]
    """
    require_one_metric(scoring, "cross_val_score")
    shared = {"groups": groups, "cv": cv, "n_jobs": n_jobs, "verbose": verbose, "params": params}
    found = cross_validate(estimator, X, y, scoring=scoring, error_score=error_score, **shared)
    if "test_score" not in found:
        raise ValueError("scoring must return a number here. For a dict, use cross_validate.")
    return np.asarray(found["test_score"])
