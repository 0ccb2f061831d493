"""Score a run's fits, and report failures as scikit-learn does."""

import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from cvkernel.engine.prepare import Run
from cvkernel.engine.runner import Runner
from cvkernel.engine.scores import ScoreTable
from cvkernel.kernels.jit import Array
from cvkernel.sklearn_api.scorers import failed_score


def score_run(run: Run, runner: Runner, error_score: Any) -> tuple[ScoreTable, list[Any]]:
    """Return the scores, in which a failed fit has `error_score`, and any models that are kept."""
    folds, errors = range(len(run.job.plan)), Counter[str]()
    missing = np.nan if error_score == "raise" else error_score
    table = ScoreTable(
        run, missing=missing, on_error=partial(failed_score, error_score=error_score)
    )
    models: list[Any] = [None] * len(folds)
    with closing(runner.fits(run.learners, folds)) as fits:
        for fit in fits:
            if fit.error is not None:
                if error_score == "raise":
                    raise fit.error
                errors[f"{type(fit.error).__name__}: {fit.error}"] += 1
                fit.error.__traceback__ = None
            elif fit.model is not None:
                models[fit.fold] = run.job.view(fit.model)
            table.add(fit, folds)
    _report(errors, table.fit_times.size, error_score)
    return table, models


def only_score(scores: Mapping[str, Array]) -> Array:
    """Return the table of a run's one metric."""
    if "score" not in scores:
        raise ValueError("scoring must return a number here. For a dict, use cross_validate.")
    return scores["score"]


def _report(errors: Counter[str], total: int, error_score: Any) -> None:
    failed = errors.total()
    causes = "\n".join(f"{count} × {error}" for error, count in errors.most_common(10))
    if failed == total:
        raise ValueError(f"All the {total} fits failed:\n{causes}")
    if failed:
        message = f"{failed} fits failed out of {total}, and score {error_score}:\n{causes}"
        warnings.warn(message, FitFailedWarning, stacklevel=4)
