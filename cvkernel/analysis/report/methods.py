"""A paragraph that says how a run was done. It says only what the result itself shows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cvkernel.analysis.notebook_text import number
from cvkernel.analysis.report.parts import counted, label
from cvkernel.analysis.uncertainty.intervals import interval
from cvkernel.data.wording import listed
from cvkernel.folds.layouts import ById
from cvkernel.record.info import is_tuned_on_its_folds, runs_in
from cvkernel.record.run import Record, Training
from cvkernel.stats.intervals import NoIntervalError

Info = Mapping[str, Any]
_MOST_NAMED = 5
_NO_OPTIONS = {"extra_rows": 0, "weighted_fits": False, "early_stopping": None}
_CALIBRATIONS = {"sigmoid": "Platt scaling", "isotonic": "isotonic regression"}


def methods(record: Record, info: Info) -> str:
    """Describe the data, the plan, the fits, any later steps, the scores and the software."""
    return " ".join(
        [
            *_design(record, info),
            *_fits(record, info),
            *_later_steps(record, info),
            *_scores(record),
            *_software(info),
        ]
    )


def _design(record: Record, info: Info) -> Iterator[str]:
    plan, unit = record.plan, "subject" if info["aggregated"] else "row"
    subject = label(record.training.model)
    if record.weights is not None:
        heaviest = record.weights.sort_values(ascending=False, kind="stable")
        names = listed(heaviest.index.tolist(), _MOST_NAMED, label)
        subject = f"a blend of {counted(len(record.weights), 'model')} ({names})"
    elif record.training.model == Training.model:
        subject = "predictions that were made elsewhere"
    n_scored = int(np.count_nonzero(record.scored_rows.mask))
    n_splits = len(plan) // plan.n_repeats
    if isinstance(plan.layout, ById) and n_scored == plan.n_rows:
        kind = "stratified " * ("stratified" in plan.scheme.lower()) + f"{n_splits:,}-fold"
        kind = "leave-one-out" if n_splits == plan.n_rows and unit == "row" else kind
        scheme = f"{kind} cross-validation"
        scheme += f", repeated {plan.n_repeats:,} times" * (plan.n_repeats > 1)
    else:
        scheme = f"{counted(len(plan), 'split')} into training and validation rows"
    yield f"We evaluated {subject} on {counted(plan.n_rows, unit)} {_task(record)}, using {scheme}."
    if plan.timeline is not None:
        gap = ", with a gap between them" * bool(plan.gap)
        yield f"In each split, the training rows preceded the validation rows in time{gap}."
    elif plan.groups is not None and record.task != "ranking":
        groups = counted(len(plan.groups.classes), "group")
        yield f"None of the {groups} was split between training and validation rows."
    elif record.task == "ranking":
        yield "No query was split between training and validation rows."
    if n_scored < plan.n_rows:
        yield f"In all, {n_scored:,} of the {unit}s were scored."


def _task(record: Record) -> str:
    target = record.scored_rows.target
    if target.task == "binary" and target.classes is not None:
        positive, share = target.classes[target.positive], np.mean(target.truth == target.positive)
        return f"in two classes ({100 * share:.3g}% in the positive class, “{label(positive)}”)"
    if record.classes is not None:
        count = f"{len(record.classes):,}"
        return f"in {count} classes" if target.task == "multiclass" else f"with {count} labels"
    if target.queries is not None:
        return f"to be ranked within {len(np.unique(target.queries)):,} queries"
    if target.task == "custom":
        return "with a custom target"
    width = target.truth.shape[1:]
    return f"with {width[0]:,} numeric targets" if width else "with a numeric target"


def _fits(record: Record, info: Info) -> Iterator[str]:
    options = [_NO_OPTIONS | run["options"] for run in runs_in(info)]
    each = "Each fit" if record.weights is None else "In at least one member, each fit"
    if extra := max(option["extra_rows"] for option in options):
        yield f"{each} also trained on {counted(extra, 'extra row')}, which were never scored."
    if any(option["weighted_fits"] for option in options):
        yield f"{each} used row weights."
    rounds = [count for count in record.training.best_iterations if count is not None]
    span = " to ".join(dict.fromkeys(f"{end(rounds):,}" for end in (min, max) if rounds))
    kept = f", and kept {span} iterations" * bool(rounds)
    if record.training.optimistic:
        yield f"{each} stopped early on its validation rows{kept}, so the scores are optimistic."
    elif rules := [option["early_stopping"] for option in options if option["early_stopping"]]:
        yield f"{each} used early stopping on a part of its own training fold{kept}."
        if all(rule["refit"] for rule in rules):
            yield "It was then fitted again on the whole training fold."
    elif rounds:  # as an old release saved it
        yield f"{each} used early stopping{kept}."
    if is_tuned_on_its_folds(info):
        whose, count = "The hyperparameters", ""
        if info["search"]:
            count = f" from {info['search']['candidates']:,} candidates"
        else:
            whose += " of at least one member"
        yield f"{whose} were selected{count} on these same folds, so the scores are optimistic."


def _later_steps(record: Record, info: Info) -> Iterator[str]:
    fitted = []
    if info["blend"] == "fitted":
        fitted.append(f"blend weights for {label(info['blend_metric'])}")
    elif info["blend"]:
        yield f"The members' {'ranks' if info['blend'] == 'rank' else 'predictions'} were averaged."
    if method := info["calibration"]:
        fitted.append(f"a calibration of the probabilities by {_CALIBRATIONS.get(method, method)}")
    if info["threshold_metric"]:
        fitted.append(f"a decision threshold for {label(info['threshold_metric'])}")
    elif record.threshold is not None:
        yield f"The decision threshold was {number(record.threshold)}."
    if fitted:
        steps = " and ".join(filter(None, [", ".join(fitted[:-1]), fitted[-1]]))
        where = "" if isinstance(record.plan.layout, ById) else ", where there were any"
        yield (
            f"For each fold, we fitted {steps} on the out-of-fold predictions for its training "
            f"rows{where}."
        )
    if info["aggregated"]:
        yield "Each subject's prediction was the mean over its rows."


def _scores(record: Record) -> Iterator[str]:
    phrases, has_interval = [], False
    for scorer in record.scorers[:_MOST_NAMED]:
        scores, name = record.fold_scores[scorer.name], label(scorer.name)
        if len(known := scores[~np.isnan(scores)]):
            asides = [f"defined in {len(known):,} of the folds"] * (len(known) < len(scores))
            try:
                found = interval(record, scorer, 0.95, None)
                asides.append(f"95% CI {number(found.low)} to {number(found.high)}")
                has_interval = True
            except NoIntervalError:
                pass
            aside = f" ({'; '.join(asides)})" * bool(asides)
            phrases.append(f"mean {name} {number(float(known.mean()))}{aside}")
        elif not np.isnan(pooled := record.pooled_scores[scorer.name]):
            phrases.append(f"{name} {number(pooled)} on the pooled predictions")
    if phrases:
        weighted = "weighted " * (record.scored_rows.weights is not None)
        yield f"The {weighted}validation scores were: {', '.join(phrases)}."
    if has_interval:
        yield (
            "Confidence intervals are based on the t distribution of the fold scores, corrected "
            "for the overlap between training sets (Nadeau and Bengio, 2003)."
        )


def _software(info: Info) -> Iterator[str]:
    if version := (info["versions"] or {}).get("cvkernel"):
        seed = "" if info["seed"] is None else f", with seed {info['seed']}"
        yield f"The evaluation used cvkernel {version}{seed}."
