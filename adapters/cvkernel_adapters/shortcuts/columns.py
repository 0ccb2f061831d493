"""Read a table's columns once for all folds, for encoders, imputers and scalers."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from cvkernel.contract.shortcut import FoldSet
from cvkernel.data import containers
from cvkernel_adapters.shortcuts import column_branches
from cvkernel_adapters.shortcuts.declaration import (
    Declaration,
    Member,
    Takes,
    anything,
    class_name,
    flag,
    one_of,
)
from cvkernel_adapters.shortcuts.first_step import has_own_rows, read_once

NAME = "shared columns"


def _takes(classes: str, free: str, **limited: Any) -> Takes:
    """The `free` settings are checked and applied by the estimator's own `fit`."""
    names = [f"sklearn.{name}" for name in classes.split()]
    return Takes(names, allows=dict.fromkeys(free.split(), anything) | limited)


def _is_exact(value: Any) -> bool:
    """Allow a fill value that no dtype rounds."""
    is_whole = type(value) in (int, float) and abs(value) < 2**24 and value % 1 == 0
    return value is None or type(value) is str or is_whole


_DTYPES = one_of(float, int, np.float64, np.float32, np.int64, np.int32, np.int8, np.uint8)
_ENCODER = "categories handle_unknown "
_ONE_HOT = _takes(
    "OneHotEncoder", _ENCODER + "drop sparse_output min_frequency max_categories", dtype=_DTYPES
)
_ORDINAL = _takes("OrdinalEncoder", _ENCODER + "unknown_value encoded_missing_value", dtype=_DTYPES)
_STEPS = {
    "H": _ONE_HOT,
    "O": _ORDINAL,
    "F": _takes(
        "SimpleImputer",
        "keep_empty_features",
        strategy=one_of("most_frequent", "constant"),
        fill_value=_is_exact,
    ),
    "N": _takes(
        "SimpleImputer StandardScaler MinMaxScaler MaxAbsScaler RobustScaler PowerTransformer",
        "keep_empty_features add_indicator fill_value feature_range clip with_centering "
        "with_scaling quantile_range unit_variance method standardize",
        with_mean=flag,
        with_std=flag,
        strategy=one_of("mean", "median", "most_frequent", "constant"),
    ),
}
_BRANCH = re.compile("F?H|F?O[FN]*|[FN]+")
"""An encoder may follow an imputer that fills in text, and all else works on numbers."""
_PIPELINE = _takes("Pipeline", "steps")


def _is_known(branch: Any) -> bool:
    if isinstance(branch, str):
        return branch in ("drop", "passthrough")
    if class_name(branch) == "sklearn.Pipeline" and not _PIPELINE.accepts(branch):
        return False
    letters = (
        next((letter for letter, takes in _STEPS.items() if takes.accepts(step)), "?")
        for step in column_branches.steps_of(branch)
    )
    return _BRANCH.fullmatch("".join(letters)) is not None


def _are_known(branches: Any) -> bool:
    return type(branches) is list and all(
        type(branch) is tuple
        and len(branch) == 3
        and _is_known(branch[1])
        and (not callable(branch[2]) or class_name(branch[2]) == "sklearn.make_column_selector")
        for branch in branches
    )


_TRANSFORMER = _takes(
    "ColumnTransformer",
    "sparse_threshold verbose_feature_names_out",
    transformers=_are_known,
    remainder=_is_known,
    force_int_remainder_cols=flag,
)


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    X = folds.job.X
    return containers.is_pandas(X) and X.ndim == 2 and X.size > 0 and has_own_rows(folds)


def _declare(takes: Takes, read: Any, fit: Any) -> Declaration:
    return Declaration(
        NAME, (takes,), start=lambda *_: read_once(read, fit), suits=_suits, leaves_rest=True
    )


DECLARATIONS = (
    _declare(_TRANSFORMER, column_branches.read_branches, column_branches.fit_branches),
    _declare(_ONE_HOT, column_branches.read_encoder, column_branches.fit_encoder),
    _declare(_ORDINAL, column_branches.read_encoder, column_branches.fit_encoder),
)
