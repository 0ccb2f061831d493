"""Tell whether fits must keep their order, for `np.random.seed` to give scikit-learn's result."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel_adapters.scikit import settings

_STEADY_SOLVERS = ("auto", "cholesky", "lbfgs", "newton-cg", "newton-cholesky", "svd")


def order_matters(learners: Iterable[Learner], job: Job) -> bool:
    """Tell whether a serial run has a model that depends on the global generator."""
    return job.one_at_a_time and any(
        _draws(part, job.X)
        for learner in learners
        if not learner.is_seeded
        for stage in learner.stages()
        for part in settings.components(stage.model if stage.first is None else stage.first.model)
    )


def draw_unused_seed(model: Any, job: Job) -> None:
    """Move the global generator on as a spared fit would have. libsvm always takes a seed."""
    is_svm = type(model).__module__.startswith("sklearn.svm.")
    if job.one_at_a_time and is_svm and model.random_state is None:
        np.random.randint(2**31 - 1)


def _draws(part: Any, X: Any) -> bool:
    if getattr(part, "random_state", 0) is not None or settings.is_booster(part):
        return False
    module = type(part).__module__
    if module.startswith("sklearn.linear_model."):
        is_cyclic = getattr(part, "selection", None) == "cyclic"
        return not is_cyclic and getattr(part, "solver", None) not in _STEADY_SOLVERS
    if module.startswith("sklearn.svm."):
        return getattr(part, "probability", True) is True or not hasattr(part, "kernel")
    if module.startswith("sklearn.decomposition.") and hasattr(part, "svd_solver"):
        n_rows, width = (*getattr(X, "shape", ()), 1000, 1000)[:2]
        is_exact = max(n_rows, width) <= 500 or 20 * width <= n_rows  # also in a fold of half
        return part.svd_solver in ("arpack", "randomized", *["auto"] * (not is_exact))
    return True
