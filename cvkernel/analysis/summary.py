"""The summary of a result: scores, intervals, a constant baseline, and what to be wary of."""

import math
from collections.abc import Iterator

import numpy as np

from cvkernel.analysis.baseline import Baseline
from cvkernel.analysis.notebook_text import Report, name_folds, number, report
from cvkernel.analysis.uncertainty.intervals import interval
from cvkernel.data.targets import lookalike_classes
from cvkernel.folds.time.captions import time_notes
from cvkernel.metrics.scorer import mean_known
from cvkernel.record.info import is_tuned_on_its_folds
from cvkernel.record.run import Record
from cvkernel.stats.intervals import NoIntervalError

_FINALS = {
    "last": "the last fold's model",
    "refit": "a refit on all rows",
}


def summarise(record: Record) -> Report:
    """Build the summary."""
    constants = Baseline(record.scored_rows)
    table = [["metric", "mean ± std", "pooled", "95% interval", "constant"]]
    notes = list(_run_notes(record))
    without: dict[str, list[str]] = {}
    for scorer in record.scorers:
        name, scores = scorer.name, record.fold_scores[scorer.name]
        known = scores[~np.isnan(scores)]
        mean, baseline = mean_known(scores), constants.score(scorer)
        spread = f" ± {number(float(known.std(ddof=1)))}" if len(known) > 1 else ""
        try:
            found = interval(record, name, 0.95, None)
            ends = f"{number(found.low)} to {number(found.high)}"
        except NoIntervalError as reason:
            ends = "none"
            without.setdefault(reason.why, []).append(str(name))
        if record.training.optimistic:
            name = f"{name} (optimistic)"
        table.append(
            [
                str(name),
                number(mean) + spread,
                number(record.pooled_scores[scorer.name]),
                ends,
                "none" if math.isnan(baseline) else number(baseline),
            ]
        )
        if len(known) < len(scores) and not record.training.withheld:
            where = name_folds(np.flatnonzero(np.isnan(scores)).tolist())
            rest = " The mean is over the other folds." if len(known) else ""
            notes.append(f"{scorer.name} is undefined (NaN) in {where}: {scorer.undefined}.{rest}")
        level = math.isclose(mean, baseline)
        if level or (mean < baseline if scorer.greater_is_better else mean > baseline):
            verdict = "no better than" if level else "worse than"
            notes.append(f"By {scorer.name}, the model is {verdict} a constant baseline.")
    notes += [f"No interval for {', '.join(names)}: {why}." for why, names in without.items()]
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
    if training.withheld:
        yield (
            "This blend has no scores, since all rows took part in sampling or racing its members. "
            "To score it, evaluate a TunedModel with blend=True."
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
    if training.resumed:
        yield f"{training.resumed:,} of {len(record.plan):,} folds were resumed from a checkpoint."
    if record.shortcut:
        yield f"Shared work: {record.shortcut}."
    if training.final in _FINALS:
        yield f"New rows are predicted by {_FINALS[training.final]}."
