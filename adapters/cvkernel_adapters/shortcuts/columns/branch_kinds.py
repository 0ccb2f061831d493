"""Tell which branches of a ColumnTransformer can be fitted from columns that were read once."""

import re
from typing import Any, Literal

import numpy as np

from cvkernel_adapters.shortcuts.matching.declaration import (
    QUIET,
    Takes,
    any_value,
    flag,
    one_of,
    only,
)
from cvkernel_adapters.shortcuts.text.shared_counts import is_vectorizer

Kind = Literal["levels", "numbers", "text"]


def takes(classes: str, free: str, **limited: Any) -> Takes:
    """Take scikit-learn's classes, whose own `fit` checks and applies the `free` settings."""
    names = [f"sklearn.{name}" for name in classes.split()]
    return Takes(names, allows=any_value(free) | limited)


def _is_exact(value: Any) -> bool:
    """Allow a fill value that no dtype rounds."""
    is_whole = type(value) in (int, float) and abs(value) < 2**24 and value % 1 == 0
    return value is None or type(value) is str or is_whole


_DTYPES = one_of(float, int, np.float64, np.float32, np.int64, np.int32, np.int8, np.uint8)
_ENCODER = "categories handle_unknown "
ONE_HOT = takes(
    "OneHotEncoder",
    _ENCODER + "drop sparse_output min_frequency max_categories",
    dtype=_DTYPES,
    **only(feature_name_combiner="concat"),
)
ORDINAL = takes(
    "OrdinalEncoder",
    _ENCODER + "unknown_value encoded_missing_value",
    dtype=_DTYPES,
    **only(min_frequency=None, max_categories=None),
)
_OF_NANS = only(missing_values=np.nan, copy=True)
_STEPS = {
    "H": ONE_HOT,
    "O": ORDINAL,
    "F": takes(
        "SimpleImputer",
        "keep_empty_features",
        strategy=one_of("most_frequent", "constant"),
        fill_value=_is_exact,
        add_indicator=one_of(False),
        **_OF_NANS,
    ),
    "N": takes(
        "SimpleImputer StandardScaler MinMaxScaler MaxAbsScaler RobustScaler PowerTransformer",
        "keep_empty_features add_indicator fill_value feature_range clip with_centering "
        "with_scaling quantile_range unit_variance method standardize",
        with_mean=flag,
        with_std=flag,
        strategy=one_of("mean", "median", "most_frequent", "constant"),
        **_OF_NANS,
    ),
}
"""F is an imputer that can fill in text, and N works on numbers."""
_KINDS: dict[Kind, str] = {"levels": "F?H|F?O[FN]*", "numbers": "[FN]+"}
_PIPELINE = takes("Pipeline", "steps", **only(transform_input=None, memory=None), **QUIET)


def steps_of(branch: Any) -> list[Any]:
    """List the estimators of a branch, of which "drop" and "passthrough" have none."""
    if isinstance(branch, str):
        return []
    return [step for _, step in branch.steps] if _PIPELINE.accepts(branch) else [branch]


def kind_of(branch: Any) -> Kind | None:
    """Say what a branch reads, or None if only its own methods can fit it."""
    if isinstance(branch, str):
        return "numbers"
    if is_vectorizer(branch):
        return "text"
    letters = "".join(
        next((letter for letter, step in _STEPS.items() if step.accepts(model)), "?")
        for model in steps_of(branch)
    )
    return next((kind for kind, form in _KINDS.items() if re.fullmatch(form, letters)), None)
