"""Rank many runs, and test each against one of them."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.compare.comparison import (
    Result,
    records_of,
    require_comparable,
    require_scores,
)
from cvkernel.analysis.compare.differences import Difference, Method, pair_up
from cvkernel.data.options import require_choice, require_share
from cvkernel.record.run import Record
from cvkernel.stats.intervals import NoIntervalError, holm
from cvkernel.stats.selection import against_the_best
from cvkernel.storage.files import usable_path
from cvkernel.storage.folder import load, load_without_models
from cvkernel.storage.manifest import MANIFEST


def leaderboard(
    results: Mapping[Any, Result] | str | os.PathLike[str],
    metric: Any = None,
    *,
    baseline: Any = None,
    level: float = 0.95,
    method: Method = None,
) -> pd.DataFrame:
    """Rank runs on the same folds, and test each against the best or against a baseline.

    Parameters
    ----------
    results
        A name for each `CVResult`, or a folder with a saved result in each subfolder. The models
        in a folder are not loaded.
    metric
        By default, the first result's first metric. In a folder, all must have the same one.
    baseline
        The name of the run to test the others against, in place of the best.
    level, method
        As for `compare`.

    Returns
    -------
    DataFrame
        A row per run, best first. `difference` is its `score` less the reference's. `low`, `high`
        and `p_value` are for that pair alone. `p_adjusted` allows for the number of runs and,
        without a `baseline`, for the best having been selected. If the metric is best at a value,
        as `calibration_slope` is, the nearest comes first, and the tests are of whether two differ.

    Examples
    --------
    >>> y, plan = np.arange(6) / 2, cvk.make_folds(6, 3)
    >>> runs = {f"off by {e}": cvk.from_predictions(y, y + e, plan) for e in (3, 1, 2)}
    >>> cvk.leaderboard(runs, "mae")["difference"].to_dict()
    {'off by 1': 0.0, 'off by 2': 1.0, 'off by 3': 2.0}
    """
    is_path = isinstance(results, str | os.PathLike)
    records = read_records(results, None)
    firsts = sorted({str(record.scorers[0].name) for record in records.values()})
    if is_path and metric is None and len(firsts) > 1:
        raise ValueError(f"The saved runs lead with different metrics, {firsts}. Pass metric=.")
    return rank_records(records, metric, baseline, level, method)


def read_records(
    results: Mapping[Any, Result] | str | os.PathLike[str], trust: bool | None
) -> dict[Any, Record]:
    """Read named results, or a folder of saved ones. If `trust` is None, no model is loaded."""
    require_choice(trust, "trust", (True, False, None))
    if not isinstance(results, str | os.PathLike):
        return records_of(results)
    root = usable_path(results)
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder.")
    if (root / MANIFEST).exists():
        raise ValueError(f"{root} is one saved result. Pass the folder that holds all the runs.")
    runs = sorted(entry for entry in root.iterdir() if (entry / MANIFEST).exists())
    if not runs:
        raise FileNotFoundError(f"No subfolder of {root} holds a saved result.")
    return {
        run.name: load_without_models(run) if trust is None else load(run, trust) for run in runs
    }


def rank_records(
    records: Mapping[Any, Record],
    metric: Any,
    baseline: Any = None,
    level: float = 0.95,
    method: Method = None,
) -> pd.DataFrame:
    """Make the table of `leaderboard`. A run that can't be tested has NaN for its test."""
    if not records:
        raise ValueError("A leaderboard needs at least one result.")
    if len(records) > 1:
        require_comparable(records)
    if baseline is not None and baseline not in list(records):
        raise ValueError(
            f"baseline must be the name of a run, but {baseline!r:.40} is not one of "
            f"{list(records)!r:.200}."
        )
    level = require_share(level, "level")
    paired = pair_up(records, metric, method)
    scorer, scores = paired.scorer, paired.scores
    shortfall = scorer.sense.shortfall
    names = sorted(scores, key=lambda name: np.nan_to_num(shortfall(scores[name]), nan=math.inf))
    reference = names[0] if baseline is None else baseline
    if math.isnan(scores[reference]):
        require_scores(reference, records[reference])
        raise ValueError(f"{reference!r} has no {scorer.name} in any fold: {scorer.undefined}.")
    rows = np.full((len(names), len(Difference._fields)), np.nan)
    for row, name in zip(rows, names, strict=True):
        row[0] = scores[name] - scores[reference]
        if name != reference:
            with suppress(NoIntervalError):
                row[:] = paired.test(name, reference, level)
    table = pd.DataFrame(rows, pd.Index(names, name="run", tupleize_cols=False), Difference._fields)
    table.insert(0, "score", [scores[name] for name in names])
    tested, adjusted = table["p_value"].notna().to_numpy(), np.full(len(table), np.nan)
    t, p_values, freedom = table.loc[tested, ["t", "p_value", "freedom"]].to_numpy().T
    adjusted[tested] = against_the_best(t, freedom) if baseline is None else holm(p_values)
    table = table.drop(columns=["t", "freedom"]).assign(p_adjusted=adjusted)
    table.attrs.update(
        metric=scorer.name,
        greater_is_better=scorer.greater_is_better,
        ideal=scorer.ideal,
        reference=reference,
        level=level,
    )
    return table
