"""Open and read the Optuna study that samples a search."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from cvkernel.extras import import_extra
from cvkernel.metrics.scorer import Scorer
from cvkernel.tuning.sampling.spaces import Space

RANDOM_TRIALS = 8
"""The first trials are drawn at random, and so may as well run together."""
_NAME = "cvkernel search"
_N_PROBES = 16


@cache
def optuna() -> Any:
    """Import Optuna, and keep it from announcing our own studies and their settings."""
    module = import_extra("optuna", "optuna")
    logger = logging.getLogger(module.storages.InMemoryStorage.__module__)
    logger.addFilter(lambda record: _NAME not in record.getMessage())
    experimental = module.exceptions.ExperimentalWarning
    warnings.filterwarnings("ignore", ".*constant_liar", experimental)
    return module


def open_study(given: Any, scorer: Scorer, seed: int) -> Any:
    """Return the user's study if it suits the metric, or else one with a seeded TPE sampler."""
    direction = "maximize" if scorer.greater_is_better else "minimize"
    if given is None:
        sampler = optuna().samplers.TPESampler(
            seed=seed, n_startup_trials=RANDOM_TRIALS, constant_liar=True
        )
        return optuna().create_study(study_name=_NAME, direction=direction, sampler=sampler)
    if not isinstance(given, optuna().Study):
        raise TypeError(f"study must be an optuna.Study, not {type(given).__name__}.")
    if [way.name.lower() for way in given.directions] != [direction]:
        raise ValueError(
            f"The study is told {scorer.name}, so create it with direction={direction!r}."
        )
    return given


def draw(space: Space, trial: Any) -> dict[str, Any] | None:
    """Return a trial's parameters, or None if the user's function has pruned it."""
    try:
        params = space(trial)
    except optuna().TrialPruned:
        return None
    if not isinstance(params, Mapping):
        raise TypeError(
            f"The candidates function must return a dict of parameters, not {params!r:.40}. "
            "The search does the fitting and the scoring."
        )
    return dict(params)


def is_feasible(trial: Any) -> bool:
    """Tell whether a finished trial meets the constraints that it or its sampler has set."""
    kept = trial.system_attrs
    limits = (kept[key] for key in kept if key.partition(":")[0] == "constraints")
    return all(limit is None or np.all(np.less_equal(limit, 0)) for limit in limits)


def best_trial(study: Any) -> Any:
    """Return the best trial that meets the constraints, or None."""
    complete = study.get_trials(deepcopy=False, states=[optuna().trial.TrialState.COMPLETE])
    pick = min if study.direction.name == "MINIMIZE" else max
    return pick(filter(is_feasible, complete), key=lambda trial: trial.value, default=None)


def redraw(space: Space, earlier: Any) -> tuple[Any, dict[str, Any] | None]:
    """Repeat an earlier trial outside its study. It has no parameters if the space has changed."""
    study = _scratch_study()
    study.enqueue_trial(earlier.params, user_attrs=earlier.user_attrs)
    trial = study.ask()
    try:
        params = draw(space, trial)
    except ValueError:  # a choice that is gone
        return trial, None
    is_same = all(
        name in earlier.params or own.single() for name, own in trial.distributions.items()
    )
    return trial, params if is_same else None


def _scratch_study() -> Any:
    return optuna().create_study(study_name=_NAME, sampler=optuna().samplers.RandomSampler(0))


def probes(space: Space) -> list[dict[str, Any]]:
    """Draw some candidates that are only checked, so that a fault in any branch shows at once."""
    study = _scratch_study()
    drawn: Iterator[dict[str, Any] | None] = (draw(space, study.ask()) for _ in range(_N_PROBES))
    return [params for params in drawn if params is not None] or [{}]
