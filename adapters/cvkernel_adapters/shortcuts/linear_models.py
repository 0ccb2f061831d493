"""Recognise the linear estimators, and fill in their fitted attributes from a solution."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.contract.job import Job
from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.kernels.jit import Array
from cvkernel.kernels.moments import Moments
from cvkernel_adapters.shortcuts import least_squares
from cvkernel_adapters.shortcuts.declaration import Member, Takes, anything, flag, number, one_of
from cvkernel_adapters.shortcuts.least_squares import Scaling, Solution

SCALER = Takes(
    ("sklearn.StandardScaler",),
    dict.fromkeys(("with_mean", "with_std", "copy"), flag),
    optional=True,
)
LINEAR = Takes(
    ("sklearn.Ridge", "sklearn.RidgeClassifier", "sklearn.LinearRegression"),
    {"alpha": number(), "fit_intercept": flag},
    {"solver": one_of("auto", "cholesky")}
    | dict.fromkeys(("copy_X", "max_iter", "random_state", "n_jobs"), anything),
)


@dataclass(frozen=True, eq=False)
class LinearMember:
    """One candidate, which turns solutions into what its ordinary fit would have returned."""

    member: Member
    job: Job

    @cached_property
    def parts(self) -> Any:
        return (None, *self.member.models)[-2:]

    @cached_property
    def template(self) -> Any:
        """A fit on made-up rows, which checks the settings and has every fitted attribute."""
        job, target = self.job, self.job.target
        assert target is not None
        size = 3 if target.classes is None else len(target.classes)
        X: Any = np.eye(size, job.X.shape[1])
        if containers.is_table(job.X):
            X = pd.DataFrame(X, columns=list(column_names(job.X)))
        shape = np.shape(job.targets_as_given(slice(0, 1)))[1:]
        y = np.zeros((size, *shape)) if target.classes is None else target.classes
        model = copy.copy(self.parts[1])
        if getattr(model, "alpha", 1) < 1:
            model.alpha = 1.0  # so that so few rows aren't singular
        scaler = copy.copy(self.parts[0])
        return scaler, model.fit(X if scaler is None else scaler.fit_transform(X), y)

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
        own, model = self.parts[1], _shallow(self.template[1])
        model.coef_ = solution.coefficients.reshape(model.coef_.shape)
        if own.fit_intercept:
            model.intercept_ = solution.intercepts.reshape(np.shape(model.intercept_))[()]
        if hasattr(own, "alpha"):
            model.alpha = own.alpha
        else:
            model.singular_ = np.sqrt(np.abs(np.linalg.eigvalsh(solution.system)))[::-1]
            model.rank_ = len(model.singular_)
        scaler = self.template[0] and _shallow(self.template[0])
        if scaling is not None:
            learnt = {
                "mean_": scaling.means,
                "var_": scaling.variances,
                "scale_": scaling.scales,
                "n_samples_seen_": scaling.rows,
            }
            state = vars(scaler)
            state |= {name: value for name, value in learnt.items() if state[name] is not None}
        assert self.job.target is not None
        parts = [scaler, model][-len(self.member.models) :]
        return self.member.assemble(parts, self.job.target.classes)

    def outputs(self, values: Array) -> Any:
        """Name a block of predictions, which has a row per output."""
        assert self.job.target is not None
        output = "values" if self.job.target.classes is None else "decision"
        return {output: values[0] if len(values) == 1 else values.T}


def _shallow(estimator: Any) -> Any:
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator))
    return twin
