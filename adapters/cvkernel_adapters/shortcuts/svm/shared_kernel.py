"""`SVC` and `SVR`: BLAS makes each kernel matrix once, and libsvm solves on it."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import joblib
import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Stages
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.rows import take_rows
from cvkernel.limits import free_memory
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.matching.declaration import (
    QUIET,
    Declaration,
    Member,
    Takes,
    anything,
    class_name,
    count,
    flag,
    number,
    one_of,
    only,
)
from cvkernel_adapters.shortcuts.matching.dense import float_type, read_rows
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows, shared_rows
from cvkernel_adapters.shortcuts.svm.kernel_matrix import Kernel
from cvkernel_adapters.shortcuts.svm.support_vectors import SupportVectorFold

_DENSE_STEPS = {
    f"sklearn.{name}"
    for name in (
        "MaxAbsScaler",
        "MinMaxScaler",
        "Normalizer",
        "PCA",
        "RobustScaler",
        "SimpleImputer",
        "StandardScaler",
    )
}
_LEAST_WORK = 3e7
"""The squared rows times the cost of a kernel value, which is about the columns plus 40."""
_LEAST_USE = 0.35
"""libsvm computes little more than its support vectors' rows, each at several times our cost."""
_PILOT_ROWS = 200
_STEP = Takes(None, optional=True)
_SVM = Takes(
    ("sklearn.SVC", "sklearn.SVR"),
    {
        "kernel": one_of("rbf", "linear", "poly"),
        "gamma": lambda gamma: one_of("scale", "auto")(gamma) or number(1e-300)(gamma),
        "degree": count,
        "coef0": number(),
        "break_ties": flag,
    }
    | dict.fromkeys(("C", "epsilon", "tol", "shrinking", "class_weight"), anything),
    dict.fromkeys(("cache_size", "random_state"), anything)
    | {"probability": one_of(False, "deprecated")}
    | only(max_iter=-1, decision_function_shape="ovr")
    | QUIET,
)


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    rows, steps = shared_rows(folds), [step for step in members[0].models[:-1] if step is not None]
    if rows is None or float_type(rows.X) is None or rows.target.truth.ndim != 1:
        return False
    n_rows = max(len(rows.split(fold)[0]) for fold in (folds.numbers[0], folds.numbers[-1]))
    return (
        all(class_name(step) in _DENSE_STEPS and step.copy is True for step in steps)
        and (members[0].learner.task == "regression") == (rows.target.classes is None)
        # With an unbounded kernel, SVR can take millions of steps, which magnify the last bit.
        and (rows.target.classes is not None or all(m.models[-1].kernel == "rbf" for m in members))
        # libsvm drops the rows without weight, and then numbers its support vectors among the rest.
        and (rows.weights is None or bool(rows.weights.min() > 0))
        and n_rows**2 * (rows.X.shape[1] + 40) >= _LEAST_WORK
        and _has_room(n_rows, min(len(folds.job.folds), joblib.cpu_count()))
        and _use_of_matrix(members, rows) >= _LEAST_USE
    )


def _use_of_matrix(members: Sequence[Member], rows: SharedRows) -> float:
    """Estimate how often a matrix's row is needed, from a plain fit on a tenth of a fold."""
    folds, learner = rows.folds, members[len(members) // 2].learner
    train = rows.split(folds.numbers[-1])[0]
    size = min(max(len(train) // 10, _PILOT_ROWS), len(train))
    sample = np.random.default_rng(0).choice(train, size, replace=False)
    target = rows.target.decode(rows.target.truth[sample])
    try:
        fitted = learner.fit(TrainingFold(take_rows(rows.X, sample), target))
    except Exception:  # a class that the sample lacks, or a fault that the plain path will report
        return 0
    while isinstance(fitted, Stages):
        fitted = fitted.rest
    kernels = {
        (svm.kernel, svm.gamma, svm.degree, svm.coef0) for *_, svm in (m.models for m in members)
    }
    return len(fitted.support_) / size * len(members) / len(kernels)


def _has_room(n_rows: int, n_matrices: int) -> bool:
    return 2 * 8 * n_rows**2 * n_matrices <= free_memory()


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    outputs = folds.job.outputs(members[0].learner.outputs)
    for fold_number in folds.numbers:
        fold, valid = folds.training(fold_number), folds.scored_inputs(fold_number)
        steps: list[Any] = []
        for learner in members[0].learners[:-1]:
            step = None
            if learner is not None and learner.first is not None:
                step, fold = learner.first.fit(fold)
                valid = None if valid is None else learner.first.transform(step, valid)
            steps.append(step)
        if not _has_room(len(fold.y), 1):
            continue
        data = SupportVectorFold(fold, read_rows(valid) if valid is not None and outputs else None)
        kernels: dict[Kernel, dict[int, Any]] = {}
        for position, member in enumerate(members):
            assert member.learners[-1] is not None
            model = settings.fresh(member.learners[-1], fold.seed)
            kernels.setdefault(Kernel.of(model, data.gamma(model)), {})[position] = model
        for kernel, models in kernels.items():
            if folds.cancelled.is_set():
                return
            done = dict(compress(models.items(), data.fit(kernel, list(models.values()))))
            answers = data.respond(kernel, list(done.values()), outputs)
            for (position, model), said in zip(done.items(), answers, strict=True):
                whole = members[position].assemble([*steps, model], fold.classes)
                yield Answer(position, fold_number, whole, said)


DECLARATIONS = (Declaration("shared kernel matrix", (_STEP, _STEP, _SVM), _run, suits=_suits),)
