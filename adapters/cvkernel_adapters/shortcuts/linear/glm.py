"""Fit linear models in step: all folds and candidates share each pass over `X`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cvkernel.contract.shortcut import FoldSet
from cvkernel.data import containers
from cvkernel_adapters.shortcuts.linear import glm_driver, glm_inputs
from cvkernel_adapters.shortcuts.linear.glm_models import has_usual_link, is_classifier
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
    seed,
)
from cvkernel_adapters.shortcuts.matching.dense import precision
from cvkernel_adapters.shortcuts.matching.rest import Prepared

_MOST_FLOAT32_SLOPES = (700, 3000)
"""For a fit by itself, and for fits that share their passes."""


def _is_class_weight(value: Any) -> bool:
    if type(value) is dict:
        return all(map(number(), value.values()))
    return one_of(None, "balanced")(value)


_SCALER = Takes(
    ("sklearn.StandardScaler",),
    dict.fromkeys(("with_mean", "with_std", "copy"), flag),
    optional=True,
)
_SOLVER = {"fit_intercept": flag, "tol": number(), "max_iter": count}
_LBFGS = only(solver="lbfgs") | QUIET | {"warm_start": flag}
_LOGISTIC = Takes(
    ("sklearn.LogisticRegression",),
    _SOLVER
    | {"C": number(1e-100, np.inf), "class_weight": _is_class_weight}
    | {"penalty": one_of("deprecated", "l2", None)},
    _LBFGS
    | only(dual=False)
    | any_value("n_jobs intercept_scaling")
    | {"l1_ratio": one_of(0.0, 0, None), "multi_class": one_of("deprecated", "auto")}
    | {"random_state": seed},
    ignores=lambda model: ["C"] * (getattr(model, "penalty", "") is None),
)
_REGRESSOR = Takes(
    ("sklearn.PoissonRegressor", "sklearn.GammaRegressor", "sklearn.TweedieRegressor"),
    _SOLVER | {"alpha": number(), "power": number(0, 10)},
    _LBFGS | {"link": one_of("auto", "log", "identity")},
)


def _has_plain_labels(classes: Any) -> bool:
    """Tell whether scikit-learn reads these as classes."""
    if classes.dtype.kind == "f":
        return bool((classes % 1 == 0).all())
    return classes.dtype.kind in "biu" or all(isinstance(label, str) for label in classes)


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    target = folds.job.target
    source: Any = folds.fold if isinstance(folds, Prepared) else folds.job
    if target is None or target.truth.ndim != 1 or len(getattr(folds.job.y, "shape", ())) > 1:
        return False
    if is_classifier(members[0].models[-1]):
        if target.classes is None or not _has_plain_labels(target.classes):
            return False
    elif target.task != "regression" or not all(has_usual_link(m.models[-1]) for m in members):
        return False
    is_centred = any(getattr(member.models[0], "with_mean", False) for member in members)
    if not glm_inputs.is_readable(source.X):
        return False
    if containers.is_sparse(source.X):
        return not is_centred
    # The passes work in float64, so on wide float32 rows BLAS does twice as much in a step.
    n_classes = 0 if target.classes is None else len(target.classes)
    n_slopes = source.X.shape[1] * (n_classes if n_classes > 2 else 1)
    most = _MOST_FLOAT32_SLOPES[len(members) * len(folds.numbers) > 1]
    return bool(n_slopes <= most or precision(source.X) == np.float64)


def _kernels(member: Member, folds: FoldSet) -> tuple[str, float]:
    X = (folds.fold if isinstance(folds, Prepared) else folds.job).X
    n_values = X.nnz if containers.is_sparse(X) else X.shape[0] * X.shape[1]
    return f"linear-{precision(X)}", 0.005 + 3e-8 * n_values


DECLARATIONS = tuple(
    Declaration(
        "fits in step",
        (_SCALER, model),
        glm_driver.run,
        suits=_suits,
        joins_folds=True,
        kernels=_kernels,
    )
    for model in (_LOGISTIC, _REGRESSOR)
)
