"""Score each slice of the rows, with an interval and the constant baseline."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.baseline import Baseline
from cvkernel.analysis.prediction_table import folds_and_repeats
from cvkernel.analysis.slices.keys import Keys, read_keys
from cvkernel.analysis.uncertainty.design import require_no_zeros
from cvkernel.analysis.uncertainty.intervals import OF_ONE_ROW, require_pairs
from cvkernel.analysis.uncertainty.pseudovalues import BLOCKS, BLOCKS_IN_TIME
from cvkernel.data.labels import Labels, encode_labels
from cvkernel.data.options import require_share
from cvkernel.data.predictions import Predictions
from cvkernel.kernels.folds.split import rows_by_id
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import first_rows
from cvkernel.kernels.metrics.resampling import sorted_aucs
from cvkernel.kernels.threads import map_threads, segments_of
from cvkernel.metrics.names import built_in_name, is_thread_safe
from cvkernel.metrics.scorer import Scored, Scorer, tolerant
from cvkernel.record.run import Record
from cvkernel.record.scored_rows import ScoredRows
from cvkernel.stats.intervals import NoIntervalError
from cvkernel.stats.jackknife import Blocks, deal, jackknife_ends, share_ends

_BATCH_ROWS = 1 << 16
_OF_ORDER = ("pearson", "spearman", "gini")
_Score = Callable[[Scored], Array]


def score_slices(record: Record, metric: Any, by: Any, level: float | None = 0.95) -> pd.DataFrame:
    """Tabulate the slices that have scored rows. With no `level`, `low` and `high` are NaN."""
    level = None if level is None else require_share(level, "level")
    scorer, keys = record.scorer_for(metric), read_keys(record, by)
    if scorer.by_segment is None:
        raise ValueError(
            f"Only the fold scores of {scorer.name!r} are known, so it can't score a slice. "
            "Pass the Metric itself, or the name of a built-in one."
        )
    _require_whole_queries(record.scored_rows, keys)
    record = record.without(record.skipped(scorer))
    level = level if level and _has_intervals(record, scorer) else None
    is_alone = _within_one_group(record.scored_rows, keys)
    trials = None if level is None else _trials(record, scorer)
    dealt = None if level is None else _deal(record.scored_rows, keys, trials, is_alone)
    scores, constants, *left_out = _score(record, scorer, keys, dealt)
    low = high = np.full(len(scores), np.nan)
    if dealt is not None and level is not None and left_out:
        low, high = jackknife_ends(scores, np.array(left_out), dealt.blocks, scorer.limits, level)
    if dealt is not None and level is not None and trials is not None:
        # A share that has no spread, such as all right, still has its number of trials.
        twice = built_in_name(scorer) == "f1"  # F1 counts a hit twice, and Jaccard's share once
        exact = np.array(share_ends(scores / (2 - scores) if twice else scores, dealt.units, level))
        exact = 2 * exact / (1 + exact) if twice else exact
        low, high = np.where(np.isnan(low), exact, (low, high))
    sizes = np.bincount(keys.codes[record.scored_rows.mask], minlength=len(keys.labels))
    columns = {"rows": sizes, "score": scores, "low": low, "high": high, "constant": constants}
    if is_alone.any() and level is not None:
        columns["interval_over"] = np.where(is_alone, "rows", "groups")
    table = pd.DataFrame(columns, keys.labels).loc[sizes > 0]
    table.attrs.update(scorer.sense._asdict(), metric=scorer.name, unit="slice")
    return table


def _has_intervals(record: Record, scorer: Scorer) -> bool:
    try:
        require_no_zeros(record, scorer)
        require_pairs(record, scorer)
    except NoIntervalError:
        return False
    is_fair = not (record.training.optimistic or record.training.withheld)
    return is_fair and built_in_name(scorer) not in OF_ONE_ROW


def _within_one_group(scored_rows: ScoredRows, keys: Keys) -> Array:
    """Mark the slices that have only one group, whose rows may then be taken one by one."""
    plan, n_slices, rows = scored_rows.plan, len(keys.labels), scored_rows.mask
    if plan.groups is None or plan.has_dependent_rows or scored_rows.target.queries is not None:
        return np.zeros(n_slices, bool)
    slices, groups, any_group = keys.codes[rows], plan.groups.codes[rows], np.full(n_slices, -1)
    any_group[slices] = groups
    strays = np.bincount(slices, groups != any_group[slices], n_slices)
    return np.asarray((any_group >= 0) & (strays == 0))


def _require_whole_queries(scored_rows: ScoredRows, keys: Keys) -> None:
    if (queries := scored_rows.target.queries) is None:
        return
    leaders = first_rows(queries, int(queries.max()) + 1)[queries]
    if len(rows := np.flatnonzero((keys.codes != keys.codes[leaders]) & scored_rows.mask)):
        row, leader = int(rows[0]), int(leaders[rows[0]])
        raise ValueError(
            f"by splits a query: rows {leader} and {row} are ranked together, but have the labels "
            f"{keys.name(leader)} and {keys.name(row)}. Give all rows of a query the same label."
        )


def _trials(record: Record, scorer: Scorer) -> Array | None:
    """Mark the rows that a share counts, as recall does the positives. Other metrics give None."""
    name, scored_rows = built_in_name(scorer), record.scored_rows
    if name == "accuracy":
        return scored_rows.mask
    if record.task != "binary" or scorer.needs != ("values",):
        return None
    positive, called = scored_rows.target.positive, np.zeros_like(scored_rows.mask)
    called[scored_rows.order[0][record.stored.arrays["values"] == positive]] = True
    true = scored_rows.target.truth == positive
    counted = {"recall": true, "sensitivity": true, "specificity": ~true}
    counted |= {"precision": called, "npv": ~called}
    return (counted | dict.fromkeys(("f1", "jaccard"), true | called)).get(str(name))


def _deal(scored_rows: ScoredRows, keys: Keys, trials: Array | None, is_alone: Array) -> Blocks:
    """Deal rows or groups at random, and periods in their order. A row's repeats stay together."""
    plan, weights = scored_rows.plan, scored_rows.weights
    if plan.is_forward:
        units, most = _periods(scored_rows), BLOCKS_IN_TIME
    elif plan.spacing is not None:
        units, most = plan.spacing.fold_ids(BLOCKS_IN_TIME), BLOCKS_IN_TIME
    else:
        count = plan.n_rows if plan.groups is None else len(plan.groups.classes)
        places, most = (rng := np.random.default_rng(0)).permutation(count), BLOCKS
        units = places if plan.groups is None else places[plan.groups.codes]
        if is_alone.any():
            units = np.where(is_alone[keys.codes], rng.permutation(plan.n_rows), units)
    counts = scored_rows.mask if weights is None else scored_rows.mask & (weights > 0)
    counts = counts if trials is None else counts & trials
    return deal(keys.codes, len(keys.labels), np.where(counts, units, -1), weights, most)


def _periods(scored_rows: ScoredRows) -> Array:
    """Number the periods of time folds: one for each fold that overlaps no earlier period's."""
    rows, bounds = scored_rows.order
    periods, is_taken = np.full(scored_rows.plan.n_rows, -1), np.zeros_like(scored_rows.mask)
    period = -1
    for fold in segments_of(bounds):
        if not is_taken[valid := rows[fold]].any():
            is_taken[valid] = True
            period += 1
        periods[valid] = period
    return periods


def _score(record: Record, scorer: Scorer, keys: Keys, dealt: Blocks | None) -> Array:
    """Return lines of the slices' scores: the model's, the constant's, then one per block left out.

    A cell is one slice in one repeat. Batches of cells are small enough to stay in the cache.
    """
    rows, n_slices = record.scored_rows.order[0], len(keys.labels)
    folds, repeats = folds_and_repeats(record)
    cells = encode_labels(repeats * n_slices + keys.codes[rows], "by")
    order, bounds = rows_by_id(cells.codes, len(cells.classes))
    slices, lean = cells.classes % n_slices, record.scored.only(*scorer.needs)
    constants = _constants(record, scorer)
    is_auc = built_in_name(scorer) == "roc_auc" and record.task == "binary"
    score = _sorted_auc if is_auc else tolerant(scorer)
    n_blocks = 0 if dealt is None else int(dealt.blocks.max())

    def of_batch(batch: slice) -> Array:
        edges = bounds[batch.start : batch.stop + 1]
        positions, edges = order[edges[0] : edges[-1]], edges - edges[0]
        if is_auc:
            positions = _by_score(lean, cells, positions)
        part, lines = lean.take(positions, edges), np.full((2 + n_blocks, len(edges) - 1), np.nan)
        lines[0] = score(part)
        if constants is not None:
            lines[1] = score(replace(part, predictions=constants.rows(folds[positions])))
        if dealt is not None:
            own = dealt.of_rows[rows[positions]]
            _leave_out(score, part, own, dealt.blocks[slices[batch]], lines[2:])
        return lines

    cuts = np.unique([*bounds.searchsorted(np.arange(0, len(order), _BATCH_ROWS)), len(slices)])
    run = map_threads if is_thread_safe(scorer) else map
    with warnings.catch_warnings(action="ignore"):  # about undefined scores, in every small slice
        lines = np.hstack([*run(of_batch, segments_of(cuts))])
    if np.isnan(lines[0]).all():
        scorer(lean.take(order[: bounds[1]]))  # a metric that fails on every slice says why
    # Overlapping backtests may leave a slice many rows in one repeat and few in another.
    masses = np.bincount(cells.codes, lean.weights)
    masses = masses / np.bincount(slices, masses)[slices].clip(np.finfo(float).tiny)
    known = ~np.isnan(lines) & (masses > 0)
    with np.errstate(invalid="ignore"):
        return np.array(
            [
                np.bincount(slices[use], line[use] * masses[use], n_slices)
                / np.bincount(slices, use * masses, n_slices)
                for line, use in zip(lines, known, strict=True)
            ]
        )


def _constants(record: Record, scorer: Scorer) -> Predictions | None:
    """Return each fold's constant. Those that differ would give pooled rows an order by chance."""
    constants = Baseline(record.scored_rows).best(scorer)
    if constants is not None and ("decision" in scorer.needs or built_in_name(scorer) in _OF_ORDER):
        return constants.rows(np.zeros(len(record.plan), np.intp))
    return constants


def _leave_out(score: _Score, part: Scored, own: Array, blocks: Array, lines: Array) -> None:
    """Fill a line with the cells' scores without each block. Cells have `blocks`, rows `own`."""
    limits = np.where(blocks > 1, blocks, 0).astype(np.int8).repeat(np.diff(part.bounds))
    for block, line in enumerate(lines):
        if len(kept := np.flatnonzero((own != block) & (limits > block))):
            bounds = kept.searchsorted(part.bounds)
            line[np.diff(bounds) > 0] = score(part.take(kept, np.unique(bounds)))


def _greater_scores(scored: Scored) -> Array:
    scores = scored.first_of("decision", "proba")
    return scores if scores.ndim == 1 else scores[:, 1]


def _by_score(scored: Scored, cells: Labels, positions: Array) -> Array:
    """Sort the positions of each cell by score, once for all the AUCs that follow."""
    positions = positions[np.argsort(_greater_scores(scored)[positions])]
    return positions[rows_by_id(cells.codes[positions], len(cells.classes))[0]]


def _sorted_auc(scored: Scored) -> Array:
    return sorted_aucs(scored.truth, _greater_scores(scored), scored.weights, scored.bounds)
