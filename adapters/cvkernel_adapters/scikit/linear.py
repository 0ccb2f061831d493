"""Ridge, RidgeClassifier and LinearRegression, alone or after StandardScaler, from shared moments.

One pass over the data gives every fold's moments, which serve all alphas. The fold models are real
estimators, with their fitted attributes filled in.
"""

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.engine.contract import TrainingFold
from cvkernel.engine.job import ALL_ROWS, Job
from cvkernel.engine.sharing import Answer, FoldSet, Shortcut
from cvkernel.folds.layouts import ById
from cvkernel.kernels.jit import Array
from cvkernel.kernels.moments import Moments
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.scikit import least_squares
from cvkernel_adapters.scikit.least_squares import Scaling, Solution
from cvkernel_adapters.scikit.settings import is_scikit, settings_of
from cvkernel_adapters.scikit.streaming import MOMENT_CELLS, Stream, read_rows
from cvkernel_adapters.tables import as_frame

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
_OUTPUT_CELLS = 1 << 25


def linear_shortcuts(adapters: Sequence[Any], folds: FoldSet) -> list[Shortcut]:
    """Find the linear candidates, if the data and the plan suit them."""
    members = tuple(member for member, adapter in enumerate(adapters) if _parts(adapter))
    job = folds.job
    if not members or type(folds) is not FoldSet or not _suits(job):
        return []
    if _is_leave_one_out(job) and not any(_parts(adapters[member])[0] for member in members):
        return [Shortcut("closed-form leave-one-out", members, _leave_one_out, joins_folds=True)]
    if len(job.plan) // job.plan.n_repeats * (job.X.shape[1] + 1) ** 2 > MOMENT_CELLS:
        return []
    return [Shortcut("shared moments", members, _from_moments, joins_folds=True)]


def _parts(adapter: Any) -> Any:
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


def _suits(job: Job) -> bool:
    X, target = job.X, job.target
    if (
        target is None
        or target.task == "multilabel"
        or job.params
        or not isinstance(job.plan.layout, ById)
    ):
        return False
    if containers.is_table(X):
        dtypes = list(as_frame(X[:1]).dtypes)
    elif type(X) in (np.ndarray, np.memmap) and X.ndim == 2:
        dtypes = [X.dtype]
    else:
        return False
    if not dtypes or not all(map(containers.is_plain_number, dtypes)):
        return False
    common = np.result_type(*set(dtypes))  # scikit-learn keeps float32, and rounds accordingly
    n_classes = 0 if target.classes is None else len(target.classes)
    return (
        (common.kind != "f" or common == np.float64)
        and n_classes <= 1000
        and 2 * X.shape[1] < X.shape[0]
    )


def _is_leave_one_out(job: Job) -> bool:
    n_rows = job.plan.n_rows
    return len(job.plan) == len(job.order[0]) == n_rows and job.plan.n_repeats == 1


def _targets(job: Job, rows: slice) -> Array:
    """Return the values to regress on: the targets, or 1 and -1 for each class."""
    assert job.target is not None
    truth, classes = job.target.truth[rows], job.target.classes
    if classes is None:
        return truth.reshape(len(truth), -1).astype(np.float64, copy=False)
    return np.where(truth[:, None] == np.arange(len(classes) == 2, len(classes)), 1.0, -1.0)


@dataclass(frozen=True, eq=False)
class _Member:
    """One candidate, which turns solutions into what its ordinary fit would have returned."""

    adapter: Any
    job: Job

    @cached_property
    def parts(self) -> Any:
        return _parts(self.adapter)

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


def _has_every_class(job: Job, fold: int) -> bool:
    if job.target is None or job.target.classes is None:
        return True
    seen = job.scored_rows(fold)[0]
    return seen is not None and len(seen) == len(job.target.classes)


def _from_moments(adapters: Sequence[Any], folds: FoldSet) -> Iterator[Answer]:
    job, wanted = folds.job, set(folds.numbers)
    members = [_Member(adapter, job) for adapter in adapters]
    all_ids = job.plan.fold_ids.reshape(job.plan.n_repeats, -1)
    n_splits, width = len(job.plan) // len(all_ids), job.X.shape[1]
    for repeat, ids in enumerate(all_ids):
        numbers = [*range(repeat * n_splits, (repeat + 1) * n_splits), *[ALL_ROWS] * (repeat == 0)]
        if wanted.isdisjoint(numbers) or folds.cancelled.is_set():
            continue
        stream = Stream(job.X, ids, n_splits)
        moments = unweighted = stream.training_moments(
            lambda rows: _targets(job, rows), job.weights
        )
        if job.weights is not None and any(member.parts[0] for member in members):
            unweighted = stream.training_moments(lambda rows: _targets(job, rows), None)
        usable = {
            split: fold
            for split, fold in enumerate(numbers)
            if fold in wanted
            and all(
                least_squares.is_tame(side[split], width, len(ids))
                for side in (moments, unweighted)
            )
            and _has_every_class(job, fold)
        }
        n_outputs = len(moments[0].means) - width
        for batch in chunks(len(members), max(_OUTPUT_CELLS // (len(ids) * n_outputs), 1)):
            solved = {
                (member, split): found
                for member in range(len(members))[batch]
                for split in usable
                if (found := members[member].solve(moments[split], unweighted[split]))
            }
            blocks = _predict(stream, solved) if job.needs else {}
            for (member, split), found in solved.items():
                valid = (
                    members[member].outputs(blocks[member, split])
                    if (member, split) in blocks
                    else None
                )
                yield Answer(member, usable[split], members[member].build(*found), valid)


def _predict(
    stream: Stream, solved: dict[tuple[int, int], tuple[Solution, Scaling | None]]
) -> dict[tuple[int, int], Array]:
    """Predict every fold's scored rows for all members in one pass, with the scaling folded in."""
    by_split: dict[int, dict[int, Array]] = {}
    for (member, split), (solution, scaling) in solved.items():
        slopes = (
            solution.coefficients if scaling is None else solution.coefficients / scaling.scales
        )
        intercepts = (
            solution.intercepts if scaling is None else solution.intercepts - slopes @ scaling.shift
        )
        if split < stream.n_splits:
            by_split.setdefault(split, {})[member] = np.column_stack([slopes, intercepts])
    products = stream.products(
        {split: np.vstack(list(rows.values())) for split, rows in by_split.items()}
    )
    return {
        (member, split): block
        for split, rows in by_split.items()
        for member, block in zip(rows, np.split(products[split], len(rows)), strict=True)
    }


def _leave_one_out(adapters: Sequence[Any], folds: FoldSet) -> Iterator[Answer]:
    job, (n_rows, width) = folds.job, folds.job.X.shape
    everything = Stream(job.X, np.zeros(n_rows, np.int8), 1)
    moments = everything.training_moments(lambda rows: _targets(job, rows), job.weights)[-1]
    wanted, fold_of_row = set(folds.numbers), job.plan.fold_ids
    for position, adapter in enumerate(
        adapters if least_squares.is_tame(moments, width, n_rows) else ()
    ):
        member = _Member(adapter, job)
        if (found := member.solve(moments, moments)) is None:
            continue
        full = found[0]
        if ALL_ROWS in wanted:
            yield Answer(position, ALL_ROWS, member.build(full, None))
        for rows in chunks(n_rows, 4096):
            X, weights = read_rows(job.X, rows), None if job.weights is None else job.weights[rows]
            slopes, intercepts, sound = least_squares.leave_one_out(
                X, _targets(job, rows), weights, moments, full, member.parts[1].fit_intercept
            )
            values = np.einsum("iop,ip->io", slopes, X) + intercepts
            for i, fold in enumerate(fold_of_row[rows].tolist()):
                if sound[i] and fold in wanted and _has_every_class(job, fold):
                    model = member.build(Solution(slopes[i], intercepts[i], full.system), None)
                    yield Answer(position, fold, model, member.outputs(values[i][:, None]))
