"""The tables of the page that only lay out what the result already gives."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.importances import feature_importances
from cvkernel.analysis.report.parts import LeftOut, Table, counted, label, score
from cvkernel.analysis.table_figures import MOST_LINES, slice_names, worst_slices
from cvkernel.data.wording import listed
from cvkernel.record.run import Record

_MOST_FEATURES = 15
_MOST_FOLDS = 50
_MOST_SHUFFLING_SECONDS = 20


def default_importances(record: Record) -> pd.DataFrame:
    """Return the importances of one shuffle, if that is quick."""
    X = record.X
    if X is not None and record.predictor is not None:
        X = record.predictor.own_columns(X)
    metric = next((scorer for scorer in record.scorers if scorer.ideal is None), "brier")
    try:
        return feature_importances(
            record, metric=metric, X=X, repeats=1, max_seconds=_MOST_SHUFFLING_SECONDS
        )
    except (ValueError, TypeError) as reason:
        raise LeftOut(f"{reason} The report takes any such table as importances=.") from None


def importances(table: pd.DataFrame) -> Table:
    """Lay out the first rows of what `feature_importances` returns."""
    shown = table.head(_MOST_FEATURES)
    means = np.nan_to_num(shown["mean"].to_numpy(float))
    if table["mean"].isna().all():
        raise LeftOut("The metric is undefined in every fold.")
    whose = f" of {label(table.attrs['model'])}" if "model" in table.attrs else ""
    some = f"The top {len(shown)} of {len(table):,}" if len(shown) < len(table) else "The"
    measure = label(table.attrs.get("measure", "importance"))
    caution = " Coefficients are comparable only if the features share a scale."
    return Table(
        f"{some} features{whose}, by {measure}: the mean and standard deviation over the folds."
        + caution * ("coefficient" in measure),
        ["feature", "mean", "std"],
        [
            [label(name), score(mean), score(spread)]
            for name, mean, spread in shown[["mean", "std"]].itertuples()
        ],
        bars=(means.clip(0) / (means.max() if means.max() > 0 else 1)).tolist(),
    )


def slices(table: pd.DataFrame) -> Table:
    """Lay out the worst rows of what `score_by` returns."""
    shown = worst_slices(table, MOST_LINES)
    columns = shown[["rows", "score", "low", "high", "constant"]].set_axis(slice_names(shown))
    some = f"The worst {len(shown)} of " * (len(shown) < len(table))
    return Table(
        f"{some}{counted(len(table), table.attrs['unit'])}, worst first.",
        [table.attrs["unit"], "rows", label(table.attrs["metric"]), "95% interval", "constant"],
        [
            [label(name), f"{rows:,}", score(middle), _between(low, high), score(constant)]
            for name, rows, middle, low, high, constant in columns.itertuples()
        ],
    )


def _between(low: float, high: float) -> str:
    return "–" if low != low else f"{score(low)} to {score(high)}"


def folds(record: Record) -> Table:
    """Tabulate the first folds' sizes and scores."""
    plan, rounds = record.plan, record.training.best_iterations
    stopped = any(count is not None for count in rounds)
    rows = [
        [str(fold), *(f"{len(side):,}" for side in plan[fold])]
        + [score(record.fold_scores[scorer.name][fold]) for scorer in record.scorers]
        + ([f"{rounds[fold] or 0:,}"] if stopped else [])
        for fold in range(min(len(plan), _MOST_FOLDS))
    ]
    metrics = [label(scorer.name) for scorer in record.scorers]
    header = ["fold", "training rows", "validation rows", *metrics, *["iterations"] * stopped]
    caption = (
        f"The first {len(rows)} of {len(plan):,} folds" if len(rows) < len(plan) else "Each fold"
    )
    return Table(caption, header, rows)


def members(info: Mapping[str, Any]) -> Table:
    """Tabulate a blend's members, heaviest first."""
    ordered = sorted(info["members"], key=lambda member: -member["weight"])
    return Table(
        f"The blend's {len(ordered):,} members, with their weights for new rows.",
        ["member", "model", "weight"],
        [[label(m["name"]), label(m["model"] or "–"), f"{m['weight']:.3f}"] for m in ordered],
        2,
        [member["weight"] for member in ordered],
    )


def facts(info: Mapping[str, Any]) -> list[tuple[str, str]]:
    """List what is known of the run, but for its parameters and its members."""
    return [
        (key.replace("_", " "), _written(value))
        for key, value in info.items()
        if key not in ("params", "members") and value is not False and value not in (None, {})
    ]


def parameters(info: Mapping[str, Any], owner: str | None = None) -> list[Table]:
    """Tabulate the parameters of the model, or of each member."""
    owner = owner or label(info["model"])
    rows = [[label(name), label(_written(value))] for name, value in (info["params"] or {}).items()]
    own = [Table(f"Parameters of {owner}", ["parameter", "value"], rows, 2)] * bool(rows)
    return own + [t for m in info["members"] or () for t in parameters(m, label(m["name"]))]


def _written(value: Any) -> str:
    if isinstance(value, dict):
        known = [(name, part) for name, part in value.items() if part not in (None, {})]
        return listed(known, 50, lambda pair: f"{pair[0]}: {_part(pair[1])}")
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)


def _part(value: Any) -> str:
    return f"({_written(value)})" if isinstance(value, dict) else _written(value)
