"""Search the columns for slices of the rows with large errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cvkernel.analysis.report.parts import LeftOut, Table, amount, counted, label, score
from cvkernel.analysis.report.worst_rows import NO_ROW_ERRORS, counting_rows, row_errors
from cvkernel.data import containers
from cvkernel.data.kinds import column_at
from cvkernel.data.rows import take_rows
from cvkernel.kernels.jit import Array
from cvkernel.record.run import Record
from cvkernel.stats.audit.features import Feature, count_features, features
from cvkernel.stats.curves import equal_bins

_SHOWN = 8
_LEAST_ROWS = 20
_MOST_LEVELS = 12
_RANGES = 5
_PERIODS = 20
_SAMPLE_CELLS = 1 << 21
_LEAST_SAMPLE = 1 << 12


@dataclass(frozen=True, eq=False)
class _Slices:
    """A column's slices: each row's code, and each slice's mean error with its standard error."""

    feature: Feature
    codes: Array
    errors: Array
    noise: Array

    def worst(self, reach: float) -> tuple[float, int]:
        """Return the highest error that a slice surely has, and that slice."""
        bounds = self.errors - reach * self.noise
        return float(bounds.max()), int(bounds.argmax())


def weak_slices(record: Record, X: Any) -> Table:
    """Tabulate the worst slice of each column of a `readable` X, where chance can't explain it.

    A sample of the rows picks the columns. The figures are those of all rows.
    """
    if record.task == "custom":
        raise LeftOut(f"{NO_ROW_ERRORS} Name the slices with by=.")
    if record.task == "ranking":
        raise LeftOut("A ranking is scored by query. Name slices of whole queries with by=.")
    if containers.is_pandas(X) and not X.columns.is_unique:  # columns are looked up by name below
        X = X.set_axis([f"{name} (column {place})" for place, name in enumerate(X)], axis=1)
    rows, errors, weights = counting_rows(record), row_errors(record), record.scored_rows.weights
    weights = np.ones(len(errors)) if weights is None else weights
    groups = None if record.plan.groups is None else record.plan.groups.codes
    if record.plan.is_forward:  # neighbours in time err together, as a group's rows do
        moments = np.arange(len(errors)) if record.plan.times is None else record.plan.times
        groups = np.sort(moments[rows]).searchsorted(moments) * _PERIODS // len(rows)
    elif record.plan.spacing is not None:
        groups = record.plan.spacing.fold_ids(_PERIODS)

    def cut(feature: Feature, part: Array) -> _Slices:
        return _cut(feature, errors[part], weights[part], None if groups is None else groups[part])

    size = min(max(_SAMPLE_CELLS // max(count_features(X), 1), _LEAST_SAMPLE), len(rows))
    sample = np.random.default_rng(0).choice(rows, size, replace=False)
    columns = [cut(feature, sample) for feature in features(take_rows(X, sample))]
    if not columns:
        raise LeftOut("X has no columns to slice by. Name the slices with by=.")
    # Bonferroni's bound, so that errors which follow no column seldom give any slice.
    n_tried = sum(np.count_nonzero(np.isfinite(column.noise)) for column in columns)
    if not n_tried:
        raise LeftOut(f"No slice of any column has {_LEAST_ROWS} rows.")
    reach = float(special.ndtri(1 - 0.025 / n_tried))
    columns.sort(key=lambda column: -column.worst(reach)[0])
    overall, found = float(np.average(errors[rows], weights=weights[rows])), []
    for column in columns[:_SHOWN]:
        whole = next(features(X, column.feature.name))
        sliced = cut(whole._replace(values=whole.values[rows]), rows)
        least, code = sliced.worst(reach)
        if least > overall * (1 + 1e-9):
            members = rows[sliced.codes == code]
            name = _describe(X, whole, members)
            found.append((sliced.errors[code], label(whole.name), name, members))
    searched = counted(len(columns), "column")
    if not found:
        return Table(f"No slice of the {searched} has larger errors than chance would explain.")
    found.sort(key=lambda slice_: -slice_[0])
    means = {"error": errors, **dict(_outcomes(record))}
    cells = [
        [column, name, f"{len(part):,}"]
        + [score(np.average(values[part], weights=weights[part])) for values in means.values()]
        for _, column, name, part in [*found, (overall, "All rows", "", rows)]
    ]
    measure = "mean absolute error" if record.task == "regression" else "error rate"
    caption = (
        f"Slices with a higher {measure} than chance would explain, from a search of {searched}. "
        "Each column's worst slice is shown, and slices overlap."
    )
    return Table(caption, ["column", "slice", "rows", measure, *list(means)[1:]], cells, 2)


def _cut(feature: Feature, errors: Array, weights: Array, groups: Array | None) -> _Slices:
    """Slice by value, or by fifths of many numbers. Missing values are a slice too."""
    known = feature.values == feature.values
    codes = np.zeros(len(known), np.intp)
    levels, distinct = pd.factorize(values := feature.values[known])
    if feature.kind != "text" and len(distinct) > _MOST_LEVELS:
        levels = equal_bins(values[np.isfinite(values)], _RANGES).searchsorted(values)
    codes[known] = levels + 1
    mass, squared_mass, first, second = (
        np.bincount(codes, weights * term) for term in (1, weights, errors, errors**2)
    )
    overall = second.sum() / mass.sum() - (first.sum() / mass.sum()) ** 2
    is_large = np.bincount(codes) >= _LEAST_ROWS
    mass[~is_large] = 1
    means = first / mass
    variance = np.maximum(second / mass - means**2, max(overall, 0)) * squared_mass / mass**2
    if groups is not None:  # whose rows err together, so that each is one observation
        cells, pairs = pd.factorize(groups.astype(np.int64) * len(mass) + codes)
        sums = np.bincount(cells, weights * (errors - np.average(errors, weights=weights)))
        variance = np.maximum(variance, np.bincount(pairs % len(mass), sums**2) / mass**2)
    return _Slices(feature, codes, means, np.where(is_large, np.sqrt(variance), np.inf))


def _describe(X: Any, feature: Feature, rows: Array) -> str:
    values = feature.values[rows]
    if values[0] != values[0]:
        return "(missing)"
    ends = (
        _cell(X, feature, feature.name, rows[end]) for end in (values.argmin(), values.argmax())
    )
    return " to ".join(dict.fromkeys(map(amount, ends)))


def _cell(X: Any, feature: Feature, name: Any, row: int) -> Any:
    if isinstance(X, dict):
        return _cell(X[name[0]], feature, name[1], row)
    if not containers.is_table(X):
        return feature.values[row]
    return column_at(X, containers.column_names(X).index(name)).iloc[row]


def _outcomes(record: Record) -> Iterator[tuple[str, Array]]:
    """Yield what was true and what was predicted, whose means tell bias from noise."""
    target, values = record.scored_rows.target, record.oof.arrays["values"]
    if record.task == "regression" and target.truth.ndim == 1:
        yield from (("mean true value", target.truth), ("mean prediction", values))
    elif record.task == "binary":
        yield "share positive", target.truth == target.positive
        yield "share called positive", values == target.positive
