"""`learning_curve` and `validation_curve`."""

import warnings
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import model_selection

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.data.options import Seed, as_rng
from cvkernel.engine.scores import ScoreTable
from cvkernel.folds.layouts import Pairs, join_rows
from cvkernel.folds.plan import FoldPlan
from cvkernel.kernels.folds.shuffle import permute
from cvkernel.kernels.jit import Array
from cvkernel.plots.learning import score_curves
from cvkernel.sklearn_api.call import as_learner, make_job, open_runner, scored_run
from cvkernel.sklearn_api.metadata import Metadata, function_metadata
from cvkernel.sklearn_api.scorers import require_one_metric
from cvkernel.sklearn_api.scores import only_score, score_run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = np.linspace(0.1, 1.0, 5)


class Curve(tuple[Array, ...]):
    """The tuple of arrays that scikit-learn returns, which can also be plotted."""

    _figure: tuple[Any, ...]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the mean training and validation scores, ± a standard deviation over the folds."""
        return score_curves(*self._figure, ax=ax)


def _curve(arrays: Any, *figure: Any) -> Curve:
    curve = Curve(arrays)
    curve._figure = figure
    return curve


def learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    train_sizes: Any = _SHARES,
    cv: Any = None,
    scoring: Any = None,
    exploit_incremental_learning: bool = False,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    shuffle: bool = False,
    random_state: Seed = None,
    error_score: float | str = np.nan,
    return_times: bool = False,
    params: dict[str, Any] | None = None,
) -> Curve:
    """Score fits on the first rows of each training fold, with scikit-learn's arguments.

    `train_sizes` are numbers of rows, or shares of the first training fold. Returns those sizes,
    the training scores and the validation scores, with a row per size and a column per fold, and
    with `return_times` the fit and score times. The result also has `.plot()`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> sizes, train, valid = cvk.learning_curve(Ridge(), X, y, train_sizes=[0.25, 1.0])
    >>> sizes.tolist(), valid.shape
    ([88, 353], (2, 5))
    """
    require_one_metric(scoring, "learning_curve")
    learner = as_learner(estimator)
    if exploit_incremental_learning:  # one model's partial_fit calls, with nothing to share
        if groups is not None:
            cv = make_job(learner, X, y, cv, Metadata({}, {"groups": groups}))[0].plan
        found = model_selection.learning_curve(
            *(estimator, X, y),
            train_sizes=train_sizes,
            cv=cv,
            scoring=scoring,
            exploit_incremental_learning=True,
            n_jobs=n_jobs,
            verbose=verbose,
            shuffle=shuffle,
            random_state=random_state,
            error_score=error_score,
            return_times=return_times,
            params=params,
        )
    else:
        metadata = function_metadata("learning_curve", estimator, cv, groups, params, scoring)
        job, learners = make_job(learner, X, y, cv, metadata, scoring)
        sizes = _read_sizes(train_sizes, len(job.plan[0][0]))
        rng = as_rng(random_state, "random_state") if shuffle else None
        job = replace(job, plan=_first_rows(job.plan, sizes, rng))
        table = _scores(job, learners, scoring, metadata, error_score, n_jobs, verbose)
        parts = [only_score(table.train), only_score(table.valid)]
        parts += [table.fit_times, table.predict_times] * return_times
        found = (sizes, *(part.reshape(-1, len(sizes)).T for part in parts))
    return _curve(found, *found[:3], learner.name, "training rows", _metric_name(scoring))


def validation_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    param_name: str,
    param_range: Any,
    groups: Any = None,
    cv: Any = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    pre_dispatch: int | str = "all",
    verbose: int = 0,
    error_score: float | str = np.nan,
    params: dict[str, Any] | None = None,
) -> Curve:
    """Score each value of one hyperparameter, with scikit-learn's arguments.

    Returns the training scores and the validation scores, with a row per value and a column per
    fold. The result also has `.plot()`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> train, valid = cvk.validation_curve(Ridge(), X, y, param_name="alpha", param_range=[0.1, 9])
    >>> valid.mean(axis=1).round(1).tolist()
    [0.5, 0.2]
    """
    require_one_metric(scoring, "validation_curve")
    if isinstance(param_range, str) or not hasattr(param_range, "__len__") or not len(param_range):
        raise ValueError(f"param_range must list one or more values, but is {param_range!r:.40}.")
    metadata = function_metadata("validation_curve", estimator, cv, groups, params, scoring)
    learner, values = as_learner(estimator), list(param_range)
    candidates = [{param_name: value} for value in values]
    job, learners = make_job(learner, X, y, cv, metadata, scoring, candidates)
    table = _scores(job, learners, scoring, metadata, error_score, n_jobs, verbose)
    found = only_score(table.train), only_score(table.valid)
    return _curve(found, values, *found, learner.name, param_name, _metric_name(scoring))


def _scores(
    job: Job,
    learners: list[Learner],
    scoring: Any,
    metadata: Metadata,
    error_score: Any,
    n_jobs: int | None,
    verbose: int,
) -> ScoreTable:
    run = scored_run(job, learners, scoring, metadata, error_score, on_train=True)
    with closing(open_runner(run, n_jobs, verbose)) as runner:
        return score_run(run, runner, error_score)[0]


def _metric_name(scoring: Any) -> str:
    return scoring if isinstance(scoring, str) else "score"


def _read_sizes(train_sizes: Any, most: int) -> Array:
    given = np.asarray(train_sizes)
    limit = 1 if given.dtype.kind == "f" else most
    is_list = given.ndim == 1 and len(given) and given.dtype.kind in "iuf"
    if not is_list or not ((given > 0) & (given <= limit)).all():
        raise ValueError(
            f"train_sizes must list numbers of rows from 1 to {most:,}, or shares above 0 and up "
            f"to 1.0, but is {train_sizes!r:.60}."
        )
    sizes = np.unique((given * most).astype(int).clip(1) if given.dtype.kind == "f" else given)
    if len(sizes) < len(given):
        message = f"train_sizes gives only {len(sizes)} different sizes, which are used once each."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return sizes


def _first_rows(plan: FoldPlan, sizes: Array, rng: np.random.RandomState | None) -> FoldPlan:
    """Turn each fold into one per size, so that all fits are one run and can share their work."""
    trains, valids = list[Array](), list[Array]()
    for train, valid in plan:
        rows = (train if rng is None else train[permute(len(train), rng)]).astype(np.int32)
        trains += [rows[:size] for size in sizes]
        valids += [valid.astype(np.int32)] * len(sizes)
    repeats = np.arange(len(trains) + 1)
    return replace(plan, layout=Pairs(plan.n_rows, *join_rows(trains), *join_rows(valids), repeats))
