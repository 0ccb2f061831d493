"""`PCA`: from moments before a model that has a solver, and else as prefixes of its largest fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.kernels.jit import Array
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.linear.moments.solver import (
    Projection,
    Solution,
    Solver,
    Statistics,
)
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    Takes,
    any_value,
    count,
    flag,
    one_of,
)
from cvkernel_adapters.shortcuts.matching.dense import float_type
from cvkernel_adapters.shortcuts.matching.rest import fit_rest
from cvkernel_adapters.shortcuts.matching.shared_rows import shared_rows


def _exact_solver(model: Any, n_rows: int, width: int) -> str | None:
    """Name the solver that scikit-learn would choose, unless it is randomised or would refuse."""
    size = model.n_components or width
    if size > width or n_rows <= width:
        return None
    if model.svd_solver != "auto":
        return str(model.svd_solver)
    if width <= 1000 and n_rows >= 10 * width:
        return "covariance_eigh"
    return None if n_rows > 500 and 1 <= size < 0.8 * width else "full"


def _leading(
    size: int, axes: Array, variances: Array, total: Any, n_rows: int, noise: Any
) -> dict[str, Any]:
    """Return the attributes that depend on the number of components."""
    return {
        "n_components_": size,
        "components_": axes[:size].copy(),
        "explained_variance_": variances[:size],
        "explained_variance_ratio_": variances[:size] / total,
        "singular_values_": np.sqrt(variances[:size] * (n_rows - 1)),
        "noise_variance_": noise / max(axes.shape[1] - size, 1),
    }


def _solve(models: Sequence[Any], fold: Statistics) -> Iterator[Solution | None]:
    width, n_rows, means = fold.width, fold.n_rows, fold.unweighted.means[: fold.width]
    variances, vectors = np.linalg.eigh(
        fold.unweighted.products[:width, :width] / max(n_rows - 1, 1)
    )
    variances, axes = variances[::-1].clip(0), vectors.T[::-1]
    axes = axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    # Rounding decides an axis whose variance is too like the next one's. scikit-learn may also
    # subtract the means only after it has multiplied.
    gaps = -np.diff(variances, append=0)
    is_clear = gaps * fold.precision.condition > variances[0] + means @ means
    for model in models:
        size, solver = model.n_components or width, _exact_solver(model, n_rows, width)
        if size < 1 and is_clear[0]:
            size = int((np.cumsum(variances / variances.sum()) <= size).sum()) + 1
        if solver is None or not 1 <= size <= width or not is_clear[:size].all():
            yield None
            continue
        learnt = _leading(size, axes, variances, variances.sum(), n_rows, variances[size:].sum())
        learnt |= {"mean_": means, "n_samples_": n_rows, "_fit_svd_solver": solver}
        spreads = np.sqrt(variances[:size, None]) if model.whiten else 1
        if np.min(spreads) <= fold.precision.eps:
            yield None
        else:
            yield Solution(learnt, Projection(means, np.ones(width), axes[:size] / spreads))


def _suits_prefixes(members: Sequence[Member], folds: FoldSet) -> bool:
    rows = shared_rows(folds)
    has_sizes = len({member.models[0].n_components for member in members}) > 1
    return has_sizes and rows is not None and float_type(rows.X) is not None


def _run_prefixes(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    sizes: dict[int, list[int]] = {}
    for position, member in enumerate(members):
        sizes.setdefault(member.models[0].n_components, []).append(position)
    for number in folds.numbers:
        largest = None
        for size, places in sorted(sizes.items(), reverse=True):
            member = members[places[0]]
            first = member.learner.first
            assert first is not None
            if largest is None or not _is_prefix(member.models[0], largest[0]):
                valid = folds.scored_inputs(number)
                step, fold = first.fit(folds.training(number))
                valid = None if valid is None else first.transform(step, valid)
                largest = step, fold, valid
            else:
                whole, fold, valid = largest
                step = _shortened(whole, size)
                fold = replace(fold, X=fold.X[:, :size])
                valid = None if valid is None else valid[:, :size]
            group = [members[place] for place in places]
            for answer in fit_rest(group, folds, number, [step], fold, valid, is_reused=True):
                yield replace(answer, member=places[answer.member])


def _is_prefix(model: Any, fitted: Any) -> bool:
    shape = fitted.n_samples_, fitted.n_features_in_
    solver = _exact_solver(model, *shape)
    return solver is not None and solver == _exact_solver(fitted, *shape)


def _shortened(whole: Any, size: int) -> Any:
    model, variances = settings.copy_of(whole), whole.explained_variance_
    noise = variances[size:].sum() + whole.noise_variance_ * (whole.n_features_in_ - len(variances))
    total = variances[:size].sum() + noise
    vars(model).update(_leading(size, whole.components_, variances, total, whole.n_samples_, noise))
    model.n_components = size
    return model


def _is_size(value: Any) -> bool:
    return value is None or count(value) or (isinstance(value, float) and 0 < value < 1)


_ALLOWS = {
    "svd_solver": one_of("auto", "full", "covariance_eigh"),
    "copy": flag,
} | any_value("random_state tol iterated_power n_oversamples power_iteration_normalizer")
_SIZES = ({"n_components": 2}, {"n_components": 4})
PCA = Solver(
    Takes(
        ("sklearn.PCA",),
        {"n_components": _is_size, "whiten": flag},
        _ALLOWS,
        optional=True,
        trials=_SIZES,
    ),
    _solve,
)
PREFIXES = Declaration(
    "PCA prefixes",
    (Takes(("sklearn.PCA",), {"n_components": count}, _ALLOWS | {"whiten": flag}, trials=_SIZES),),
    _run_prefixes,
    suits=_suits_prefixes,
    least=2,
    leaves_rest=True,
)
