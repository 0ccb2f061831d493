"""Read a table's columns once for all folds, for encoders, imputers, scalers and vectorisers."""

from collections.abc import Callable, Sequence
from typing import Any

from cvkernel.contract.plugins import adapt
from cvkernel.contract.shortcut import FoldSet
from cvkernel.data import containers
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.columns import branches
from cvkernel_adapters.shortcuts.columns.branch_kinds import ONE_HOT, ORDINAL, kind_of, takes
from cvkernel_adapters.shortcuts.matching.declaration import (
    QUIET,
    Declaration,
    Member,
    Takes,
    class_name,
    one_of,
    only,
)
from cvkernel_adapters.shortcuts.matching.first_step import FirstStep, Fit, Read, has_own_rows


def _has_fixed_columns(branches: Any) -> bool:
    """Allow no function to choose columns, but the one that goes by names and dtypes."""
    return type(branches) is list and all(
        type(branch) is tuple
        and len(branch) == 3
        and (not callable(branch[2]) or class_name(branch[2]) == "sklearn.make_column_selector")
        for branch in branches
    )


_TRANSFORMER = takes(
    "ColumnTransformer",
    "remainder sparse_threshold verbose_feature_names_out",
    transformers=_has_fixed_columns,
    n_jobs=one_of(None, 1, -1),
    **only(transformer_weights=None, force_int_remainder_cols="deprecated"),
    **QUIET,
)


def _is_table(members: Sequence[Member], folds: FoldSet) -> bool:
    X = folds.job.X
    return containers.is_pandas(X) and X.ndim == 2 and X.size > 0 and has_own_rows(folds)


def _has_known_branches(members: Sequence[Member], folds: FoldSet) -> bool:
    """Other branches may run no code of the user's, and need none of the plan's inner folds."""
    if not _is_table(members, folds):
        return False
    own, plan = branches.by_name(members[0].models[0]).values(), folds.job.plan
    others = [branch for branch in own if kind_of(branch) is None]
    if not others:
        return True
    splits_rows = any(hasattr(part, "cv") for part in settings.components(others))
    drops_rows = any(repeat.drops_rows for repeat in folds.job.outer_plan.partitions)
    return (
        len(others) < sum(not isinstance(branch, str) for branch in own)
        and adapt(members[0].models[0]).thread_safe
        and not (splits_rows and (plan.groups is not None or plan.times is not None or drops_rows))
    )


def _declare(step: Takes, read: Read, fit: Fit, suits: Callable[..., bool]) -> Declaration:
    return Declaration(
        "shared columns", (step,), None, lambda *_: FirstStep(read, fit), suits, leaves_rest=True
    )


_ENCODER = (branches.read_encoder, branches.fit_encoder, _is_table)
DECLARATIONS = (
    _declare(
        _TRANSFORMER,
        branches.read_branches,
        branches.fit_branches,
        _has_known_branches,
    ),
    _declare(ONE_HOT, *_ENCODER),
    _declare(ORDINAL, *_ENCODER),
)
