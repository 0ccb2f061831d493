"""Support vector machines: BLAS makes each kernel matrix once, and libsvm solves on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import joblib
import numpy as np

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.rows import take_rows
from cvkernel.limits import free_memory
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.matching.declaration import (
    QUIET,
    Declaration,
    Member,
    Takes,
    any_value,
    count,
    flag,
    number,
    one_of,
    only,
)
from cvkernel_adapters.shortcuts.matching.dense import float_type, read_rows
from cvkernel_adapters.shortcuts.matching.ignored import by_own_fit
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows, shared_rows
from cvkernel_adapters.shortcuts.svm.kernel_matrix import Kernel
from cvkernel_adapters.shortcuts.svm.support_vectors import SupportVectorFold, is_calibrated

_LEAST_WORK = 3e7
"""The fits times the squared rows times a kernel value's cost: about the columns plus 40."""
_LEAST_USE = 0.35
"""libsvm computes little more than its support vectors' rows, each at several times our cost."""
_PILOT_ROWS, _CHEAP_ROWS = 200, 1000
"""A pilot has at least so many rows. Below the second, a matrix costs about as much as one."""
_UNUSED = {
    "linear": ("gamma", "degree", "coef0"),
    "rbf": ("degree", "coef0"),
    "sigmoid": ("degree",),
}
_SVM = Takes(
    ("sklearn.SVC", "sklearn.NuSVC", "sklearn.SVR", "sklearn.NuSVR"),
    {
        "kernel": one_of("rbf", "linear", "poly", "sigmoid"),
        "gamma": lambda gamma: one_of("scale", "auto")(gamma) or number(1e-300)(gamma),
        "degree": count,
        "coef0": number(-1e300),
        "break_ties": flag,
    }
    | any_value("C nu epsilon tol shrinking class_weight"),
    any_value("cache_size random_state")
    | {"probability": one_of("deprecated", False, True)}
    | {"decision_function_shape": one_of("ovr", "ovo")}
    | only(max_iter=-1)
    | QUIET,
    trials=({"coef0": 0.0}, {"coef0": 0.5}),
    ignores=lambda model: _UNUSED.get(model.kernel, ()),
)
_CLASSIFIERS = replace(_SVM, classes=("sklearn.SVC", "sklearn.NuSVC"))
# With an unbounded kernel, a regression can take millions of steps, which magnify the last bit.
_REGRESSORS = replace(
    _SVM, classes=("sklearn.SVR", "sklearn.NuSVR"), vary={**_SVM.vary, **only(kernel="rbf")}
)


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    rows = shared_rows(folds)
    if rows is None or float_type(rows.X) is None or rows.target.truth.ndim != 1:
        return False
    n_rows = max(len(rows.split(fold)[0]) for fold in (folds.numbers[0], folds.numbers[-1]))
    return (
        (members[0].learner.task == "regression") == (rows.target.classes is None)
        # libsvm drops the rows without weight, and then numbers its support vectors among the rest.
        and (rows.weights is None or bool(rows.weights.min() > 0))
        and _count_fits(members) * n_rows**2 * (rows.X.shape[1] + 40) >= _LEAST_WORK
        and _has_room(n_rows, min(len(folds.job.folds), joblib.cpu_count()))
        and (n_rows < _CHEAP_ROWS or _use_of_matrix(members, rows) >= _LEAST_USE)
    )


def _count_fits(members: Sequence[Member]) -> int:
    """Probabilities take five more fits, on four fifths of the rows."""
    return len(members) * (1 + 3 * is_calibrated(members[0].models[0]))


def _use_of_matrix(members: Sequence[Member], rows: SharedRows) -> float:
    """Estimate how often a matrix's row is needed, from a plain fit on a tenth of a fold."""
    train, models = rows.split(rows.folds.numbers[-1])[0], [m.models[0] for m in members]
    sample = np.random.default_rng(0).choice(
        train, max(len(train) // 10, _PILOT_ROWS), replace=False
    )
    pilot = settings.copy_of(models[len(models) // 2])
    pilot.random_state = 0  # or it would draw from the global generator
    try:
        pilot.fit(take_rows(rows.X, sample), rows.target.decode(rows.target.truth[sample]))
    except Exception:  # a class that the sample lacks, or a fault that the plain path will report
        return 0
    kernels = {Kernel.of(svm, 1.0)._replace(gamma=svm.gamma) for svm in models}
    return len(pilot.support_) / len(sample) * _count_fits(members) / len(kernels)


def _has_room(n_rows: int, n_matrices: int) -> bool:
    return 2 * 8 * n_rows**2 * n_matrices <= free_memory()


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    outputs = folds.job.outputs(members[0].learner.outputs)
    for fold_number in folds.numbers:
        data = SupportVectorFold(folds.training(fold_number))
        if not _has_room(len(data.fold.y), 1):
            continue
        sides = [
            read_rows(X) if outputs and float_type(X) is not None else None
            for X in (folds.scored_inputs(fold_number), folds.scored_training_inputs(fold_number))
        ]
        kernels: dict[Kernel, dict[int, Any]] = {}
        for position, member in enumerate(members):
            model = settings.fresh(member.learner, data.fold.seed)
            kernels.setdefault(Kernel.of(model, data.gamma(model)), {})[position] = model
        for kernel, models in kernels.items():
            if folds.cancelled.is_set():
                return
            done = dict(compress(models.items(), data.fit(kernel, list(models.values()))))
            answers = [data.respond(kernel, list(done.values()), X, outputs) for X in sides]
            for (position, model), valid, train in zip(done.items(), *answers, strict=True):
                yield Answer(position, fold_number, model, valid, train=train)


DECLARATIONS = (
    Declaration("shared kernel matrix", (_CLASSIFIERS,), _run, suits=_suits),
    Declaration("shared kernel matrix", (_REGRESSORS,), _run, suits=_suits),
    by_own_fit(replace(_SVM, allows={**_SVM.allows, **any_value("max_iter")})),
)
