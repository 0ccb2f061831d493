"""The forms of a fold's table and labels that a booster may take."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.text.readings import Readings, reread
from cvkernel_adapters.boosters import tables
from cvkernel_adapters.boosters.rows import Inputs, split_stops
from cvkernel_adapters.boosters.settings import BoosterSettings, Settings
from cvkernel_adapters.boosters.tables import Columns, Declared

Fitter = Callable[[Any, Any, Any, Settings], Any]
"""Fits a model on `X` and `y`, with these fit parameters."""
Form = tuple[bool, bool]
"""Whether the table is converted, and whether the labels are encoded."""


def own_fit(model: Any, X: Any, y: Any, fit_params: Settings) -> None:
    """Call the model's own `fit`."""
    model.fit(X, y, **fit_params)


def forms_to_try(adapter: BoosterSettings, fold: TrainingFold) -> list[Form]:
    """List the forms in which the booster may take these rows, the least changed first."""
    encodings = (adapter.needs_codes(fold),) if adapter.is_exact else (False, True)
    return list(product(_conversions(adapter, fold.X), encodings))


def decide_text(
    adapter: BoosterSettings, X: Any, readings: Readings, declared: Declared
) -> Readings:
    """Settle which text columns are read as numbers."""
    # These would parse the text under scikit-learn, whatever it looks like.
    parses = not adapter.conventions.adapt and (adapter.reads_text or not containers.is_table(X))
    return tables.decide(X, readings, declared, parses)


def _conversions(adapter: BoosterSettings, X: Any) -> tuple[bool, ...]:
    """A subclass gets the user's own table first, and so does scikit-learn's kind of run."""
    if tables.is_plain(X) or not adapter.can_try(X):
        return (True,)
    # CatBoost's refusals depend on the cells, so it might take the fold and not the new rows.
    may_fit = not adapter.conventions.adapt and not adapter.reads_text
    is_tried = may_fit and tables.has_safe_names(X, adapter.forbidden_in_names)
    return (False, True) if is_tried or not adapter.is_exact else (True,)


def in_form(adapter: BoosterSettings, fold: TrainingFold, converts: bool, encodes: bool) -> Inputs:
    """Return the training rows and the stop rows in one form."""
    columns = _learn_columns(adapter, fold) if converts else None
    stops = [
        replace(s, X=adapter.convert(s.X, columns), y=fold.encode(s.y) if encodes else s.y)
        for s in ([] if fold.stop is None else split_stops(fold.stop))
    ]
    y = fold.encode(fold.y) if encodes else fold.y if adapter.is_exact else fold.y_as_given
    return Inputs(adapter.convert(fold.X, columns), y, stops, columns, not encodes)


def _learn_columns(adapter: BoosterSettings, fold: TrainingFold) -> Columns | None:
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
        respells=adapter.conventions.adapt,
    )
