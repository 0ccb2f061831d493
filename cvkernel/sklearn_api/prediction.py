"""`cross_val_predict`."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner, find_shortcuts
from cvkernel.contract.shortcut import FoldSet
from cvkernel.data import containers
from cvkernel.data.columns import as_array
from cvkernel.data.options import require_choice
from cvkernel.data.predictions import Output
from cvkernel.engine.prepare import prepare
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scoring import from_model_scorer
from cvkernel.record.alignment import pad_class_columns
from cvkernel.sklearn_api.call import as_learner, make_job, open_runner
from cvkernel.sklearn_api.metadata import function_metadata
from cvkernel_adapters.scikit.settings import is_scikit

_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
_OUTPUTS: dict[str, Output] = {"predict": "values", "predict_proba": "proba"}


def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Return each row's out-of-fold output of `method`. `cv` must score every row exactly once.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> cvk.cross_val_predict(DummyRegressor(), [[0]] * 4, [1, 3, 5, 9], cv=2).tolist()
    [7.0, 7.0, 2.0, 2.0]
    """
    require_choice(method, "method", _METHODS)
    metadata = function_metadata("cross_val_predict", estimator, cv, groups, params)
    learner = as_learner(estimator)
    if method != "predict" and learner.task == "regression":
        raise AttributeError(f"{type(estimator).__name__} has no method {method}.")
    job, learners = make_job(learner, X, y, cv, metadata)
    rows, n_rows = job.order[0], job.plan.n_rows
    scored = np.zeros(n_rows, bool)
    scored[rows] = True
    if len(rows) != n_rows or not scored.all():
        raise ValueError(
            "cross_val_predict only works for partitions, which score each row once. "
            "For repeats or time folds, use evaluate and its oof."
        )
    classes = None if method == "predict" or y is None else _classes(job.target, y)
    output = from_model_scorer(method, partial(_output, method, classes))
    run = prepare(job, learners, [output])
    if (wanted := _shared_output(job, learners, method)) is not None:
        stored = replace(run.job, needs=((wanted,),), model_scorers=(), fallback_scorers=(output,))
        run = replace(run, job=stored)
    has_labels = wanted == "values" and learner.task != "regression"
    labels = np.unique(job.targets_as_given(slice(0, n_rows))) if has_labels else None
    parts: list[Any] = [None] * len(job.plan)
    with (
        closing(open_runner(run, n_jobs, verbose)) as runner,
        closing(runner.fits(run.learners, job.folds)) as fits,
    ):
        for fit in fits:
            if fit.error is not None:
                raise fit.error
            if fit.valid is None or wanted is None:
                parts[fit.fold] = fit.model_scores[method]
            else:
                found = fit.valid.arrays[wanted]
                parts[fit.fold] = found if labels is None else labels[found]
    return _join(parts, rows)


def _shared_output(job: Job, learners: list[Learner], method: str) -> Output | None:
    """Name the output that stands for a method, if a shortcut may have it at hand."""
    wanted, learner = _OUTPUTS.get(method), learners[0]
    is_plain = job.target is not None and np.ndim(job.y) == 1 and wanted in learner.outputs
    if is_plain and is_scikit(learner.stages()[-1].model):
        return wanted if any(find_shortcuts(learners, FoldSet(job, job.folds))) else None
    return None


def _classes(target: Any, y: Any) -> Any:
    """Return the classes, or those of each column."""
    if target is not None and target.classes is not None:
        return target.classes
    values = as_array(y, "y")
    return np.unique(values) if values.ndim == 1 else [np.unique(column) for column in values.T]


def _output(method: str, classes: Any, model: Any, X: Any, y: Any) -> Any:
    output = getattr(model, method)(X)
    if isinstance(classes, list) and isinstance(output, list):
        return [
            _with_all_classes(*parts, method)
            for parts in zip(output, model.classes_, classes, strict=True)
        ]
    if isinstance(classes, np.ndarray) and hasattr(model, "classes_"):
        return _with_all_classes(output, np.asarray(model.classes_), classes, method)
    return output


def _with_all_classes(output: Array, seen: Array, classes: Array, method: str) -> Array:
    """Sort the columns by class, and give one that the fold lacks the lowest possible value."""
    if len(seen) == len(classes):  # CatBoost sorts digits that are text as numbers
        order = np.argsort(seen)
        is_by_class = np.shape(output)[1:] == order.shape
        return output[:, order] if is_by_class and (np.diff(order) < 0).any() else output
    if output.shape[1:] != seen.shape:
        raise ValueError(
            f"A training fold has {len(seen)} of the {len(classes)} classes, so its {method} "
            "has no column per class. Use stratified folds, or evaluate."
        )
    lowest = 0 if method == "predict_proba" else np.finfo(output.dtype).min
    return pad_class_columns(output, np.searchsorted(classes, seen), len(classes), lowest)


def _join(parts: list[Any], rows: Array) -> Any:
    """Put the folds' outputs, which are for `rows`, in row order."""
    if isinstance(parts[0], list) and np.ndim(parts[0][0]) == 2:
        return [_join(list(column), rows) for column in zip(*parts, strict=True)]
    if containers.is_sparse(parts[0]):
        return scipy.sparse.vstack(parts, format=parts[0].format)[np.argsort(rows)]
    joined = np.concatenate(parts)
    in_order = np.empty_like(joined)
    in_order[rows] = joined
    return in_order
