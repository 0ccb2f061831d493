"""The summary of a result: scores, intervals, a constant baseline, and what to be wary of."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from cvkernel.analysis.baseline import Baseline
from cvkernel.analysis.notebook_text import Report, name_folds, number, report
from cvkernel.analysis.uncertainty.intervals import interval
from cvkernel.data.targets import lookalike_classes
from cvkernel.folds.time.captions import time_notes
from cvkernel.record.info import is_tuned_on_its_folds, runs_in
from cvkernel.record.run import Record, Training
from cvkernel.stats.intervals import NoIntervalError

_FINALS = {
    "last": "the last fold's model",
    "refit": "a refit on all rows",
}
BASES = {"pooled": "pooled", "pairs": "within folds", "rows": "weighted by rows"}
_WHY = {
    "pooled": "all rows are scored at once",
    "pairs": "each counts by its pairs of rows. Pooling would compare rows that different "
    "models scored, which is biased",
    "rows": "each counts by its rows",
}


def summarise(record: Record) -> Report:
    """Build the summary."""
    baseline_of, sizes = cache(Baseline), np.diff(record.scored.bounds)
    heading = "score" if record.scored_rows.is_assessment else "mean ± std"
    table = [["metric", heading, "pooled", "95% interval", "constant"]]
    notes = list(_run_notes(record))
    remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for scorer in record.scorers:
        name, scores, skipped = scorer.name, record.fold_scores[scorer.name], record.skipped(scorer)
        known, (basis, score), baseline = scores[~np.isnan(scores)], record.estimate(scorer), np.nan
        if record.scored_rows.inflates(scorer):
            score = np.nan
        elif len(skipped) < len(scores):
            baseline = baseline_of(record.without(skipped).scored_rows).score(scorer)
        lead = number(score) + (f" ± {number(float(known.std(ddof=1)))}" if len(known) > 1 else "")
        if basis != "mean":
            table[0][1], lead = (
                "score",
                "none" if math.isnan(score) else f"{number(score)} {BASES[basis]}",
            )
            span = " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes.min(), sizes.max())))
            folds = f"Folds of {span} row{'s' * (span != '1')}"
            rows = record.without(skipped).scored_rows
            fault = "are too uneven" if rows.has_uneven_folds else rows.fold_lack
            start = (
                f"{folds} {fault} for a mean of"
                if fault
                else "Each fold alone gives a rough fit of"
            )
            if not math.isnan(score):
                remarks[start, _WHY[basis]].append(str(name))
            elif basis == "pooled":
                notes.append(f"{name} is undefined (NaN): {scorer.undefined}.")
        if (
            (basis == "mean" or (basis != "pooled" and len(known)))
            and len(undefined := np.setdiff1d(np.flatnonzero(np.isnan(scores)), skipped))
            and not record.training.withheld
        ):
            rest = " The mean is over the other folds." if len(known) else ""
            where = name_folds(undefined.tolist())
            notes.append(f"{name} is undefined (NaN) in {where}: {scorer.undefined}.{rest}")
        try:
            found = interval(record, name, 0.95, None)
            ends = f"{number(found.low)} to {number(found.high)}"
        except NoIntervalError as reason:
            ends = "none"
            remarks["No interval for", reason.why].append(str(name))
        table.append(
            [
                f"{name}{' (optimistic)' * record.training.optimistic}",
                lead,
                number(record.pooled_scores[name]) + " (biased)" * (basis == "pairs"),
                ends,
                "none" if math.isnan(baseline) else number(baseline),
            ]
        )
        level = math.isclose(score, baseline)
        if level or (score < baseline if scorer.greater_is_better else score > baseline):
            verdict = "no better than" if level else "worse than"
            notes.append(f"By {name}, the model is {verdict} a constant baseline.")
    notes += [f"{start} {', '.join(names)}: {why}." for (start, why), names in remarks.items()]
    if record.task == "custom":
        table = [row[:-1] for row in table]  # which has no constant baseline
    title = f"{record.training.model}: {task_name(record)}"
    return report(title, [str(record.plan)], table, notes)


def task_name(record: Record) -> str:
    """Describe the task, with its classes, outputs or queries."""
    target = record.scored_rows.target
    if target.queries is not None:
        return f"ranking, {len(np.unique(target.queries)):,} queries"
    if target.task == "custom":
        return "custom task"
    if target.classes is None:
        width = target.truth.shape[1:]
        return target.task + "".join(f", {count} outputs" for count in width)
    if target.task == "binary":
        return f"binary, positive class {target.classes.tolist()[target.positive]!r}"
    return f"multiclass, {len(target.classes):,} classes"


def _run_notes(record: Record) -> Iterator[str]:
    scored_rows, training = record.scored_rows, record.training
    if training.withheld and training.origin.get("blend") != "stack":  # whose own note says why
        yield (
            "This blend has no scores, since all rows took part in making its members. "
            "To score a search's blend, evaluate a TunedModel with blend=True."
        )
    if training.optimistic:
        yield "These scores are optimistic: each fit stopped early on the fold that scores it."
    if is_tuned_on_its_folds(training.origin):
        yield "These scores are optimistic: a search on the same folds chose the hyperparameters."
    if scored_rows.weights is not None:
        yield "The scores are weighted by sample_weight."
    yield from time_notes(record.plan)
    yield from training.notes
    if scored_rows.target.classes is not None:
        for labels in lookalike_classes(scored_rows.target.classes)[:10]:
            listed = ", ".join(map(repr, labels))
            yield f"The labels {listed} look like one class, but count as {len(labels)}."
    if unscored := np.count_nonzero(~scored_rows.mask):
        yield f"{unscored:,} rows are never scored, and are missing in oof."
    if rounds := [count for count in training.best_iterations if count is not None]:
        yield f"Early stopping kept {min(rounds):,} to {max(rounds):,} iterations."
    if exhausted := _out_of_rounds(training):
        yield (
            f"Early stopping ran out of rounds in {name_folds(exhausted)}, before it ran out of "
            "patience. Allow more rounds or epochs, and the scores may improve."
        )
    if training.resumed:
        yield f"{training.resumed:,} of {len(record.plan):,} folds were resumed from a checkpoint."
    if record.shortcut:
        yield f"Shared work: {record.shortcut}."
    if training.final in _FINALS:
        stopping = training.origin.get("options", {}).get("early_stopping")
        but = " but those that it stopped on" * bool(
            stopping
            and not stopping["refit"]
            and stopping["rule"] == "holdout"
            and training.final == "refit"
        )
        final, runs = _FINALS[training.final], runs_in(training.origin)
        if window := max(run.get("options", {}).get("window_rows", 0) for run in runs):
            final = final.replace("all rows", f"the latest window's {window:,} rows")
        yield f"New rows are predicted by {final}{but}."


def _out_of_rounds(training: Training) -> list[int]:
    """Find the fits that reached their limit, from the curves, which any adapter can record.

    Patience ends a fit a fixed number of rounds after its best one. So the longest fits met a limit
    if they differ in their best round, or if that was their last.
    """
    pairs = enumerate(zip(training.histories, training.best_iterations, strict=False))
    runs = {fold: (max(map(len, h.values())), best) for fold, (h, best) in pairs if h and best}
    limit = max((length for length, _ in runs.values()), default=0)
    longest = {fold: best for fold, (length, best) in runs.items() if length == limit}
    bests = set(longest.values())
    return [*longest] if len(bests) > 1 or limit in bests else []
