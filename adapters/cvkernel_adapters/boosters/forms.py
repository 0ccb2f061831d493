"""Fit a booster on the first form of a fold's table and labels that it takes."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.number_text import Readings, reread
from cvkernel_adapters.boosters import tables
from cvkernel_adapters.boosters.fitted import Boosted
from cvkernel_adapters.boosters.offsets import locate
from cvkernel_adapters.boosters.rows import Inputs, by_query, copy_rows, split_stops, without_offset
from cvkernel_adapters.boosters.tables import Columns, Declared

if TYPE_CHECKING:
    from cvkernel_adapters.boosters.trainer import BoosterTrainer

Settings = dict[str, Any]
Fitter = Callable[[Any, Any, Any, Settings], Any]
"""Fits a model on `X` and `y`, with these fit parameters."""
_Form = tuple[bool, bool]
"""Whether the table is converted, and whether the labels are encoded."""


def own_fit(model: Any, X: Any, y: Any, fit_params: Settings) -> None:
    """Call the model's own `fit`."""
    model.fit(X, y, **fit_params)


def fit_first_form(
    adapter: "BoosterTrainer", fold: TrainingFold, fitter: Fitter
) -> tuple[Inputs, Boosted]:
    """Return the form of the rows that the model took, and the fitted model."""
    fold, position = by_query(fold) if adapter.ranks(fold) else fold, None
    if adapter.offset is not None:
        position = locate(fold.X, adapter.offset)
        fold = without_offset(fold, adapter.offset, adapter.offset_name)
    encodings = (adapter.needs_codes(fold),) if adapter.is_exact else (False, True)
    forms = product(_conversions(adapter, fold.X), encodings)
    inputs, fitted = _try(adapter, fold, fitter, *forms)
    return inputs, replace(fitted, offset=adapter.offset, offset_position=position)


def decide_text(
    adapter: "BoosterTrainer", X: Any, readings: Readings, declared: Declared
) -> Readings:
    """Settle which text columns are read as numbers."""
    # These would parse the text under scikit-learn, whatever it looks like.
    parses = adapter.sklearn_compat and (adapter.reads_text or not containers.is_table(X))
    return tables.decide(readings, declared, parses)


def _try(
    adapter: "BoosterTrainer", fold: TrainingFold, fitter: Fitter, form: _Form, *others: _Form
) -> tuple[Inputs, Boosted]:
    """If no form fits, the error's traceback shows why each was turned down."""
    rows = copy_rows(fold) if others and not adapter.is_exact else fold
    try:
        inputs = _inputs(adapter, rows, *form)
        return inputs, adapter.fit_inputs(rows, inputs, fitter)
    except adapter.refusals:
        if not others:
            raise
        return _try(adapter, fold, fitter, *others)


def _conversions(adapter: "BoosterTrainer", X: Any) -> tuple[bool, ...]:
    """A subclass gets the user's own table first, and so does scikit-learn's kind of run."""
    if tables.is_plain(X) or not adapter.can_try(X):
        return (True,)
    # CatBoost's refusals depend on the cells, so it might take the fold and not the new rows.
    may_fit = adapter.sklearn_compat and not adapter.reads_text
    is_tried = may_fit and tables.has_safe_names(X, adapter.forbidden_in_names)
    return (False, True) if is_tried or not adapter.is_exact else (True,)


def _inputs(adapter: "BoosterTrainer", fold: TrainingFold, converts: bool, encodes: bool) -> Inputs:
    columns = _learn_columns(adapter, fold) if converts else None
    stops = [
        replace(s, X=adapter.convert(s.X, columns), y=fold.encode(s.y) if encodes else s.y)
        for s in ([] if fold.stop is None else split_stops(fold.stop))
    ]
    y = fold.encode(fold.y) if encodes else fold.y if adapter.is_exact else fold.y_as_given
    return Inputs(adapter.convert(fold.X, columns), y, stops, columns, not encodes)


def _learn_columns(adapter: "BoosterTrainer", fold: TrainingFold) -> Columns | None:
    X, declared = fold.X, adapter.declared(fold.X, fold.params)
    # Only CatBoost needs the numbers in an array of categories written as text.
    is_spelt = adapter.reads_text and isinstance(X, np.ndarray) and declared.categorical
    if tables.is_plain(X) and not is_spelt:
        return None
    return tables.learn_columns(
        X,
        adapter.forbidden_in_names,
        declared,
        decide_text(adapter, X, reread(X, fold.text_readings()), declared),
        reads_text=adapter.reads_text,
        centres_dates=adapter.reads_float32,
    )
