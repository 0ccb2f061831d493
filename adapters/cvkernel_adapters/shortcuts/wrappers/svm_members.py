"""Let the SVMs in a wrapper decide by BLAS. In libsvm, that takes a third of a calibrated fit."""

import copy
from collections.abc import Iterator, Sequence
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data.rows import take_rows
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.wrappers.members import replace_throughout
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    Takes,
    anything,
    class_name,
)
from cvkernel_adapters.shortcuts.matching.dense import float_type, read_rows
from cvkernel_adapters.shortcuts.svm.kernel_matrix import Kernel
from cvkernel_adapters.shortcuts.svm.support_vectors import SupportVectorFold

NAME = "shared kernel matrix"
_LEAST_ROWS = 500


def is_svm(model: Any) -> bool:
    """Tell whether a model is a classifier with a kernel that we can compute."""
    kernels = "rbf", "linear", "poly", "sigmoid"
    return class_name(model) in ("sklearn.SVC", "sklearn.NuSVC") and model.kernel in kernels


def with_blas(part: Any) -> Any:
    """Give an SVM that was fitted on dense rows a quicker `decision_function`."""
    if is_svm(part) and isinstance(vars(part).get("support_vectors_"), np.ndarray):
        quick = partial(_decide, copy.copy(without_blas(part)))
        part.decision_function = update_wrapper(quick, type(part).decision_function)
    return part


def without_blas(part: Any) -> Any:
    """Undo `with_blas`."""
    if is_svm(part):
        vars(part).pop("decision_function", None)
    return part


def _decide(svm: Any, X: Any) -> Any:
    if float_type(X) is not None and svm.n_support_.all():
        first = svm.decision_function(take_rows(X, np.arange(1)))  # which also checks the columns
        labels, twin = np.repeat(svm.classes_, svm.n_support_), copy.copy(svm)
        twin.support_ = np.arange(len(labels))
        vectors = SupportVectorFold(
            TrainingFold(svm.support_vectors_, labels, classes=svm.classes_)
        )
        [said] = vectors.respond(Kernel.of(svm, svm._gamma), [twin], read_rows(X), ["decision"])
        if said is not None and np.allclose(said["decision"][:1], first, 1e-9, 1e-9):
            return said["decision"]
    return svm.decision_function(X)


def _run(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    job = folds.job
    for number in folds.numbers:
        for place, learner in enumerate(member.learner for member in members):
            fitted, said = learner.fit(folds.training(number)), None
            if job.target and job.needs and (X := folds.scored_inputs(number)) is not None:
                replace_throughout(fitted, with_blas)
                said = learner.answer(fitted, X, job.target.task, job.outputs(learner.outputs))
                replace_throughout(fitted, without_blas)
            yield Answer(place, number, fitted, said)


def _ends_in_svm(model: Any) -> bool:
    parts = settings.walk(model)
    return bool(parts) and is_svm(parts[-1]) and all(map(settings.is_library_class, parts))


_CALIBRATED = Takes(
    ("sklearn.CalibratedClassifierCV",), allows={"estimator": _ends_in_svm}, others=anything
)
DECLARATION = Declaration(
    NAME,
    (_CALIBRATED,),
    _run,
    suits=lambda _, folds: folds.job.plan.n_rows >= _LEAST_ROWS,
    calls_own_fit=True,
)
