"""Ridge, RidgeClassifier and LinearRegression, alone or after StandardScaler, from shared moments.

One pass over the data gives every fold's moments, which serve all alphas. The fold models are real
estimators, with their fitted attributes filled in.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data import containers
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import chunks
from cvkernel_adapters.shortcuts import least_squares
from cvkernel_adapters.shortcuts.declaration import Declaration, Member
from cvkernel_adapters.shortcuts.least_squares import Scaling, Solution
from cvkernel_adapters.shortcuts.linear_models import LINEAR, SCALER, LinearMember
from cvkernel_adapters.shortcuts.streaming import MOMENT_CELLS, Stream, read_rows
from cvkernel_adapters.tables import as_frame

_OUTPUT_CELLS = 1 << 25


def _suits_leave_one_out(members: Sequence[Member], folds: FoldSet) -> bool:
    return _suits(folds) and _is_leave_one_out(folds.job)


def _suits_moments(members: Sequence[Member], folds: FoldSet) -> bool:
    plan = folds.job.plan
    n_splits = len(plan) // plan.n_repeats
    return _suits(folds) and n_splits * (folds.job.X.shape[1] + 1) ** 2 <= MOMENT_CELLS


def _suits(folds: FoldSet) -> bool:
    job = folds.job
    X, target = job.X, job.target
    if (
        target is None
        or target.task == "multilabel"
        or type(folds) is not FoldSet
        or not job.is_partition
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


def _has_every_class(job: Job, fold: int) -> bool:
    if job.target is None or job.target.classes is None:
        return True
    seen = job.scored_rows(fold)[0]
    return seen is not None and len(seen) == len(job.target.classes)


def _from_moments(taken: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    job, wanted = folds.job, set(folds.numbers)
    members = [LinearMember(member, job) for member in taken]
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


def _leave_one_out(taken: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    job, (n_rows, width) = folds.job, folds.job.X.shape
    everything = Stream(job.X, np.zeros(n_rows, np.int8), 1)
    moments = everything.training_moments(lambda rows: _targets(job, rows), job.weights)[-1]
    wanted, fold_of_row = set(folds.numbers), job.plan.fold_ids
    for position, own in enumerate(taken if least_squares.is_tame(moments, width, n_rows) else ()):
        member = LinearMember(own, job)
        if (found := member.solve(moments, moments)) is None:
            continue
        full = found[0]
        if ALL_ROWS in wanted:
            yield Answer(position, ALL_ROWS, member.build(full, None))
        for rows in chunks(n_rows, 4096):
            X, weights = read_rows(job.X, rows), None if job.weights is None else job.weights[rows]
            slopes, intercepts, sound = least_squares.leave_one_out(
                X, _targets(job, rows), weights, moments, full, member.parts[-1].fit_intercept
            )
            values = np.einsum("iop,ip->io", slopes, X) + intercepts
            for i, fold in enumerate(fold_of_row[rows].tolist()):
                if sound[i] and fold in wanted and _has_every_class(job, fold):
                    model = member.build(Solution(slopes[i], intercepts[i], full.system), None)
                    yield Answer(position, fold, model, member.outputs(values[i][:, None]))


DECLARATIONS = (
    Declaration(
        "closed-form leave-one-out",
        (LINEAR,),
        _leave_one_out,
        suits=_suits_leave_one_out,
        joins_folds=True,
    ),
    Declaration(
        "shared moments", (SCALER, LINEAR), _from_moments, suits=_suits_moments, joins_folds=True
    ),
)
