"""Give HistGradientBoosting the raw tables that the other boosters take."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import update_wrapper
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from cvkernel.data import containers
from cvkernel.data.kinds import column_at, column_kinds
from cvkernel.data.text.readings import Readings, reread, text_positions
from cvkernel_adapters.boosters import tables
from cvkernel_adapters.boosters.tables import Columns, Declared


def is_histogram_booster(model: Any) -> bool:
    """Tell whether the model's class is one of scikit-learn's two, and no subclass."""
    return type(model).__module__.startswith("sklearn.ensemble._hist_gradient_boosting")


def read_text(model: Any, X: Any, whole: Callable[[], Readings] = Readings) -> Readings | None:
    """Settle how text is read, or return None if the model's own `fit` takes `X` as it is."""
    if tables.is_plain(X) or not (containers.is_table(X) or np.ndim(X) == 2):
        return None
    table = X if containers.is_table(X) else tables.as_frame(X)
    declared, kinds = _declared(model, table), column_kinds(table)
    if set(kinds) <= {"numbers"}:
        return None
    readings = tables.decide(X, reread(X, whole()), declared, parses=True)
    parsed = [i for i, reading in readings.columns.items() if reading.parses and not reading.strays]
    texts = {i for i, kind in enumerate(kinds) if kind == "text"}.difference(parsed)
    is_raw = (
        {"dates", "empty"}.intersection(kinds)
        or texts.intersection(text_positions(table)).difference(declared.categorical)
        or any(column_at(table, i).nunique() > model.max_bins for i in texts)
    )
    return readings if is_raw else None


def _declared(model: Any, X: Any) -> Declared:
    named = model.categorical_features
    if named is None or isinstance(named, str):
        return Declared()
    named = np.flatnonzero(named) if np.asarray(named).dtype == bool else named
    return Declared(tables.positions(X, named, "categorical_features"))


def fit_converted(
    model: Any, X: Any, y: Any, params: dict[str, Any], readings: Readings, respells: bool
) -> "TableModel":
    """Fit the model, with each column's commonest categories if it has no bins for them all."""
    columns = tables.learn_columns(
        X,
        "",
        _declared(model, X),
        readings,
        reads_text=False,
        centres_dates=False,
        respells=respells,
    )
    frame, kept = columns.apply(X), list(columns.categories)
    for i in (i for i in columns.categorical if len(kept[i]) > model.max_bins):
        counts = frame.iloc[:, i].value_counts(sort=False).to_numpy()
        kept[i] = [
            kept[i][j] for j in np.sort(np.argsort(-counts, kind="stable")[: model.max_bins])
        ]
        frame.isetitem(i, frame.iloc[:, i].cat.set_categories(kept[i]).array)
    for i in set(np.flatnonzero(frame.isna().all()).tolist()).difference(columns.categorical):
        frame.isetitem(i, np.zeros(len(frame)))  # it finds no bins in a column of gaps
    columns = replace(columns, categories=kept)
    stop = {"X_val": columns.apply(params["X_val"])} if "X_val" in params else {}
    model.categorical_features = "from_dtype"
    return TableModel(model.fit(frame, y, **params | stop), columns)


class TableModel(BaseEstimator):  # type: ignore[misc]
    """A fitted `model` whose methods take the user's table. Other attributes are the model's."""

    def __init__(self, model: Any, columns: Columns):
        self.model, self.columns = model, columns

    def convert(self, X: Any) -> Any:
        """Return a table as the `model` takes it."""
        return self.columns.apply(X)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Refuse, since this stands for one finished fit."""
        raise TypeError("This model can't be fitted again. Use the model that you passed.")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the model's own score."""
        return float(self.model.score(self.convert(X), y, sample_weight))

    def state(self) -> dict[str, Any]:
        """Return what is stored."""
        return {"model": self.model, "columns": asdict(self.columns)}

    @classmethod
    def from_state(cls, model: Any, columns: dict[str, Any]) -> Self:
        """Undo `state`."""
        return cls(model, Columns(**columns))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def __getattr__(self, name: str) -> Any:
        # The model may know the columns by other names.
        if name.startswith("_") or name == "feature_names_in_" or "model" not in vars(self):
            raise AttributeError(name)
        own = getattr(self.model, name)
        if name.startswith(("predict", "decision_function", "staged_")):
            return update_wrapper(lambda X: own(self.convert(X)), own)
        return own
