"""`evaluate_many`: several models on one plan, in one schedule."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from cvkernel.contract.adapter import FitError
from cvkernel.contract.plugins import adapt
from cvkernel.engine.evaluate import options_of, outcomes_of
from cvkernel.engine.options import Options, read_run
from cvkernel.engine.prepare import Run
from cvkernel.results.result import CVResult


def evaluate_many(models: Mapping[Any, Any], X: Any, y: Any, **options: Any) -> dict[Any, CVResult]:
    """Cross-validate several models on the same folds. Steps that they share are fitted once.

    A model whose fit fails is left out, with a warning. If Ctrl-C or an error ends the call, the
    exception's `partial_result` has the results that were finished.

    Parameters
    ----------
    models
        A name for each model, which may be anything that `evaluate` takes.
    X, y, **options
        As for `evaluate`. The default metrics are those that suit all the models.

    Returns
    -------
    dict
        A `CVResult` by name, for `leaderboard`, `compare`, `blend` and `stack`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> models = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    >>> results = cvk.evaluate_many(models, *load_iris(return_X_y=True))
    >>> cvk.leaderboard(results).index.tolist()
    ['bayes', 'guess']
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError('models must be a dict with a name for each model, as in {"name": model}.')
    settings = options_of(options)
    runs = _read_runs(models, X, y, settings)
    results: dict[Any, CVResult] = {}
    errors: dict[Any, Exception] = {}
    try:
        for together in _schedules(runs):
            with closing(outcomes_of(together, settings)) as outcomes:
                for name, outcome in outcomes:
                    if isinstance(outcome, Exception):
                        errors[name] = outcome
                    else:
                        results[name] = outcome
        report_failures(errors, "model", are_all=not results)
    except BaseException as error:
        attach_partial(error, results or None, "results")
        raise
    return {name: results[name] for name in models if name in results}


def _read_runs(models: Mapping[Any, Any], X: Any, y: Any, options: Options) -> dict[Any, Run]:
    """Check each model as `evaluate` would, and give all the first one's job."""
    runs: dict[Any, Run] = {}
    for name, model in models.items():
        with checking(f"the model {name!r}"):
            run = read_run(adapt(model), X, y, options)
        lead, first = next(iter(runs.items()), (name, run))
        assert run.scored_rows is not None and first.scored_rows is not None
        if (own := run.scored_rows.target.task) != (task := first.scored_rows.target.task):
            raise ValueError(
                f"{lead!r} takes y for a {task} task, and {name!r} for a {own} one. Evaluate them "
                "apart, or pass task= if both can do the same."
            )
        runs[name] = replace(run, job=first.job, scored_rows=first.scored_rows)
        options = replace(options, cv=first.scored_rows.plan, seed=first.job.seed)
    names = set.intersection(*({scorer.name for scorer in run.scorers} for run in runs.values()))
    scorers = tuple(scorer for scorer in first.scorers if scorer.name in names)
    job = replace(first.job, train_scorers=scorers if options.train_score else ())
    return {name: replace(run, job=job, scorers=scorers) for name, run in runs.items()}


def _schedules(runs: Mapping[Any, Run]) -> Iterable[dict[Any, Run]]:
    """Set apart the models whose threads, GPU or inner fits would bind all the others."""
    groups: dict[Any, dict[Any, Run]] = {}
    for name, run in runs.items():
        learner = run.learners[0]
        search = learner if hasattr(learner.adapter, "__inner_grid__") else None
        groups.setdefault((learner.threads, learner.exclusive, search), {})[name] = run
    return groups.values()


@contextmanager
def checking(what: str) -> Iterator[None]:
    """Say in any refusal what was being checked."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error.add_note(f"This was found while checking {what}.")
        raise


def report_failures(errors: Mapping[Any, Exception], kind: str, *, are_all: bool) -> None:
    """Warn of each failure, or raise if nothing else is left."""
    for name, error in errors.items():
        if are_all:
            raise FitError(f"Every {kind} failed. The first, {name!r}: {error}") from error
        warnings.warn(f"The {kind} {name!r} has no result. {error}", stacklevel=3)


def attach_partial(error: BaseException, found: Any, what: str) -> None:
    """Hand over what was finished, if anything, with the exception that ended the call."""
    if found is not None:
        vars(error)["partial_result"] = found
        error.add_note(
            f"The finished {what} are in this exception's partial_result. In a notebook, that is "
            "sys.last_value.partial_result."
        )
