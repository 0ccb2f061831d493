"""Recognise the linear estimators, and fill in their fitted attributes from a solution."""

import numbers
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.contract.adapter import TrainingFold
from cvkernel.contract.job import Job
from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.kernels.jit import Array
from cvkernel.kernels.moments import Moments
from cvkernel_adapters.settings import is_scikit, settings_of
from cvkernel_adapters.shortcuts import least_squares
from cvkernel_adapters.shortcuts.least_squares import Scaling, Solution

_ANY_VALUE = {
    "fit_intercept",
    "copy_X",
    "copy",
    "max_iter",
    "random_state",
    "n_jobs",
    "with_mean",
    "with_std",
}
_ONLY_VALUES = {"solver": ("auto", "cholesky"), "positive": (False,), "class_weight": (None,)}


def linear_parts(adapter: Any) -> Any:
    """Return the scaler, if any, and the linear model, or None if either is not one we know."""
    steps = (
        [step for _, step in adapter.model.steps]
        if hasattr(adapter, "assemble")
        else [adapter.model]
    )
    names = [type(step).__name__ if is_scikit(step) else None for step in steps]
    if names[:-1] not in ([], ["StandardScaler"]) or names[-1] not in (
        "Ridge",
        "RidgeClassifier",
        "LinearRegression",
    ):
        return None
    for step in steps:
        for name, value in settings_of(step).items():
            if name in ("alpha", "tol"):
                cuts_rank = name == "tol" and names[-1] == "LinearRegression"
                is_known = isinstance(value, numbers.Real) and 0 <= float(value) <= (
                    1e-5 if cuts_rank else 1e300
                )
            else:
                is_known = name in _ANY_VALUE or any(
                    value is ok or value == ok for ok in _ONLY_VALUES.get(name, ())
                )
            if not is_known:
                return None
    return [None, *steps][-2:]


@dataclass(frozen=True, eq=False)
class LinearMember:
    """One candidate, which turns solutions into what its ordinary fit would have returned."""

    adapter: Any
    job: Job

    @cached_property
    def parts(self) -> Any:
        return linear_parts(self.adapter)

    @cached_property
    def template(self) -> Any:
        """A fit on made-up rows, which checks the settings and has every fitted attribute."""
        job, target = self.job, self.job.target
        assert target is not None
        size = 3 if target.classes is None else len(target.classes)
        X: Any = np.eye(size, job.X.shape[1])
        if containers.is_table(job.X):
            X = pd.DataFrame(X, columns=list(column_names(job.X)))
        shape = np.shape(job.targets(slice(0, 1)))[1:]
        y = np.zeros((size, *shape)) if target.classes is None else target.classes
        plain = self.adapter.with_params({})
        last = plain.inner.model if hasattr(plain, "assemble") else plain.model
        if getattr(last, "alpha", 1) < 1:
            last.alpha = 1.0  # so that so few rows aren't singular
        return plain.fit(
            TrainingFold(X, y, classes=target.classes, seed=job.seed, task=target.task)
        )

    def solve(
        self, moments: Moments, unweighted: Moments
    ) -> tuple[Solution, Scaling | None] | None:
        scaler, model = self.parts
        width = self.job.X.shape[1]
        scaling = scaler and least_squares.scaling_of(
            unweighted, width, scaler.with_mean, scaler.with_std
        )
        solution = least_squares.solve(
            moments, width, scaling, getattr(model, "alpha", None), model.fit_intercept
        )
        return solution and (solution, scaling)

    def build(self, solution: Solution, scaling: Scaling | None) -> Any:
        in_pipeline, own = hasattr(self.adapter, "assemble"), self.parts[1]
        model = _shallow(self.template.inner if in_pipeline else self.template)
        model.coef_ = solution.coefficients.reshape(model.coef_.shape)
        if own.fit_intercept:
            model.intercept_ = solution.intercepts.reshape(np.shape(model.intercept_))[()]
        if hasattr(own, "alpha"):
            model.alpha = own.alpha
        else:
            model.singular_ = np.sqrt(np.abs(np.linalg.eigvalsh(solution.system)))[::-1]
            model.rank_ = len(model.singular_)
        if not in_pipeline:
            return model
        steps = []
        if scaling is not None:
            steps.append(_shallow(self.template.outer[0]))
            learnt = {
                "mean_": scaling.means,
                "var_": scaling.variances,
                "scale_": scaling.scales,
                "n_samples_seen_": scaling.rows,
            }
            state = vars(steps[0])
            state |= {name: value for name, value in learnt.items() if state[name] is not None}
        return self.adapter.assemble(steps, model, self.template.classes)

    def outputs(self, values: Array) -> Any:
        """Name a block of predictions, which has a row per output."""
        assert self.job.target is not None
        output = "values" if self.job.target.classes is None else "decision"
        return {output: values[0] if len(values) == 1 else values.T}


def _shallow(estimator: Any) -> Any:
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin
