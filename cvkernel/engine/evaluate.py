"""The main call."""

import os
from collections.abc import Generator, Mapping
from contextlib import closing
from dataclasses import fields, replace
from typing import Any

from cvkernel.contract.job import Final, Stopping
from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapt
from cvkernel.data.targets import TaskHint
from cvkernel.data.wording import nearest
from cvkernel.engine.failures import failure
from cvkernel.engine.gathering import Gatherer
from cvkernel.engine.nesting import with_grid_fits
from cvkernel.engine.options import Options, read_run
from cvkernel.engine.prepare import Run
from cvkernel.results.result import CVResult


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    fit_weight: Any = None,
    extra_rows: Any = None,
    X_test: Any = None,
    task: TaskHint | None = None,
    pos_label: Any = None,
    train_score: bool = False,
    fit_params: Mapping[str, Any] | None = None,
    early_stopping: Stopping = "auto",
    final: Final | None = None,
    seed: int | None = 0,
    n_seeds: int = 1,
    n_jobs: int | str = "auto",
    executor: Any = None,
    share_work: bool = True,
    keep_models: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | str = "auto",
) -> CVResult:
    """Cross-validate a model: one fit per fold gives scores, OOF predictions and test predictions.

    Parameters
    ----------
    model
        A scikit-learn estimator or Pipeline, a CatBoost, LightGBM or XGBoost model, a compiled
        Keras model, an adapter, or a function of a `TrainingFold` that returns a predict function.
        It is never changed.
    X, y
        The features, in any container with rows, and the targets. Rows are matched by position.
    cv
        A number of shuffled folds, stratified for classes and with groups kept whole. Or a
        `FoldPlan`, a splitter, or `(train, valid)` index pairs.
    scoring
        A metric name, a `Metric` or a scikit-learn scorer, or a list or dict of them.
    groups
        A label per row. Rows with one label never fall on both sides of a split.
    sample_weight
        A weight per row, for both the fits and the scores.
    fit_weight
        A weight per row for the fits alone, such as one that balances the classes.
    extra_rows
        `(X, y)` or `(X, y, weights)`: rows that each fit trains on, never scored or stopped on.
        Time, purged and spatial folds refuse them.
    X_test
        Rows to predict with the models that `final` chooses.
    task
        "binary", "multiclass", "multilabel" or "regression", if the model doesn't say. "ranking",
        which a ranker chooses, has `groups` as its queries. With "custom", `y` and the predictions
        reach your own metric as they are.
    pos_label
        The positive one of two classes. By default it is the label 1, or else the greater.
    train_score
        Also score each fit on its training rows, as `train_scores`.
    fit_params
        Passed to each fit. Values with an entry per row are cut to the fold.
    early_stopping
        Where a model that is set to stop early gets its stop rows. With "auto", a booster takes
        its rounds from a partner fold, and anything else from a holdout as `EarlyStopping` does.
        "scored_fold" stops on the fold that is scored, which makes the scores optimistic.
    final
        What predicts new rows: the "average" of the fold models, the "last" one, or a "refit" on
        all rows, which is the default for time folds. It keeps to any window that those have.
    seed
        Seeds the folds and the stop rows. Each fold, and each part of the model whose seed is
        unset, gets its own seed from it.
    n_seeds
        Fit each fold with this many seeds, and average their predictions. A seed that is set on
        the model counts up from its value. Each of the result's `models` is then a list.
    n_jobs
        The cores to use in all. With an `executor`, the threads of each fit.
    executor
        A `concurrent.futures.Executor` or a Dask `Client` to run the fits on.
    share_work
        Allow exact shortcuts that answer several fits together.
    keep_models
        Keep the fold models, which `predict` needs.
    checkpoint
        A folder for the finished folds, or a `CheckpointFolder`. The same call then fits only
        what is missing.
    progress
        True, False, or "auto" for a bar on long runs in a terminal or a notebook.

    Raises
    ------
    ValueError, TypeError
        For bad input, before the first fit.
    FitError
        If a fit fails, with its fold and the original error.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X, y = load_iris(return_X_y=True)
    >>> result = cvk.evaluate(GaussianNB(), X, y, scoring="accuracy", X_test=X[:2])
    >>> result.scores.shape, result.oof_proba.shape, result.test_pred.tolist()
    ((5, 1), (150, 3), [0, 0])
    """
    given = dict(locals())
    options = Options(**{field.name: given[field.name] for field in fields(Options)})
    return evaluate_learner(adapt(model), X, y, options)


def evaluate_learner(learner: Learner, X: Any, y: Any, options: Options) -> CVResult:
    """Prepare the run, fit each fold, and gather the result."""
    with closing(outcomes_of({0: read_run(learner, X, y, options)}, options)) as outcomes:
        for _, outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
            result = outcome
    return result


def outcomes_of(
    runs: Mapping[Any, Run], options: Options
) -> Generator[tuple[Any, CVResult | Exception], None, None]:
    """Fit runs of one job in one schedule, and yield each one's result, or why it has none."""
    names, learners = list(runs), dict(enumerate(run.learners[0] for run in runs.values()))
    gatherers = {name: Gatherer(run, run.learners[0]) for name, run in runs.items()}
    job = with_grid_fits(runs[names[0]].job, learners[0], options)
    runner = options.runner(job, len(runs))
    with closing(runner), closing(runner.fits(learners, job.folds)) as fits:
        for fit in (fit for fit in fits if names[fit.candidate] in gatherers):
            name, inner = names[fit.candidate], job.inner_fits.get(fit.fold, {})
            fit.fit_time += sum(own.fit_time for own in inner.values())
            outcome: CVResult | Exception
            try:
                if fit.error is not None:
                    raise failure(runs[name], replace(fit, candidate=0))
                gatherers[name].add(fit)
                if len(gatherers[name].fits) < len(job.folds):
                    continue
                outcome = gatherers[name].result(runner.advice(learners[fit.candidate]))
            except Exception as error:  # a metric may refuse one model's predictions
                outcome = error
            del gatherers[name]
            yield name, outcome


def options_of(keywords: Mapping[str, Any]) -> Options:
    """Fill in `evaluate`'s defaults around some of its keywords."""
    return Options(**with_defaults(keywords, {}))


def with_defaults(keywords: Mapping[str, Any], more: Mapping[str, Any]) -> dict[str, Any]:
    """Add `evaluate`'s defaults and some `more`, and refuse a keyword that is in neither."""
    defaults = {**(evaluate.__kwdefaults__ or {}), **more}
    for name in keywords.keys() - defaults.keys():
        raise TypeError(f"There is no keyword {name!r}.{nearest(name, defaults)}")
    return defaults | dict(keywords)
