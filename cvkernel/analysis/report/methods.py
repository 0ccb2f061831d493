"""A paragraph that says how a run was done. It says only what the result itself shows."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cvkernel.analysis.notebook_text import number
from cvkernel.analysis.report.parts import amount, counted, label
from cvkernel.analysis.uncertainty.intervals import interval
from cvkernel.data.wording import listed
from cvkernel.folds.layouts import ById
from cvkernel.record.info import is_tuned_on_its_folds, runs_in
from cvkernel.record.run import Record, Training
from cvkernel.stats.intervals import NoIntervalError

Info = Mapping[str, Any]
_MOST_NAMED = 5
_NO_OPTIONS = {"extra_rows": 0, "weighted_fits": False, "early_stopping": None, "n_seeds": 1}
_CALIBRATIONS = {"sigmoid": "Platt scaling", "isotonic": "isotonic regression"}
_PHRASES = {
    "mean": "mean {}",
    "pooled": "{} on the pooled predictions",
    "pairs": "{} over the pairs of rows within a fold",
    "rows": "mean {} with folds weighted by their rows",
}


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
    if record.scored_rows.is_assessment:
        rows = counted(plan.n_rows, f"new {unit}")
        yield f"We assessed {subject}, with no further fit, on {rows} {_task(record)}."
        return
    n_scored = int(np.count_nonzero(record.scored_rows.mask))
    n_splits = len(plan) // plan.n_repeats
    if plan.spacing is not None:
        scheme = f"{n_splits:,}-fold cross-validation on {label(plan.scheme)}"
    elif isinstance(plan.layout, ById) and n_scored == plan.n_rows:
        kind = "stratified " * ("stratified" in plan.scheme.lower()) + f"{n_splits:,}-fold"
        kind = "leave-one-out" if n_splits == plan.n_rows and unit == "row" else kind
        if plan.groups is not None and len(plan.groups.classes) == n_splits < plan.n_rows:
            kind = "leave-one-group-out"
        scheme = f"{kind} cross-validation"
        scheme += f", repeated {plan.n_repeats:,} times" * (plan.n_repeats > 1)
    else:
        scheme = f"{counted(len(plan), 'split')} into training and validation rows"
    yield f"We evaluated {subject} on {counted(plan.n_rows, unit)} {_task(record)}, using {scheme}."
    if plan.spacing is not None:
        yield plan.spacing.RULE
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
    if (n_seeds := max(option["n_seeds"] for option in options)) > 1:
        yield f"{each} was made with {n_seeds:,} seeds, whose predictions were averaged."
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
    for run in runs_in(info):
        if run.get("tuning"):
            yield from _tuning(run["tuning"], "" if run is info else f" of {label(run['name'])}")
    if is_tuned_on_its_folds(info):
        whose, count = "The hyperparameters", ""
        if search := info["search"]:
            count = f" by {label(record.scorers[0].name)} from {search['candidates']:,} candidates"
            whose += f" ({_values({name: [v] for name, v in search['best_params'].items()})})"
        else:
            whose += " of at least one member"
        yield f"{whose} were selected{count} on these same folds, so the scores are optimistic."
        yield from _rule(search or {})


def _rule(search: Info) -> Iterator[str]:
    if search.get("select") == "one_se":
        yield "The simplest candidate within one standard error of the best score was selected."


def _tuning(tuning: Info, whose: str) -> Iterator[str]:
    how = f", from {counted(tuning['candidates'], 'candidate')}" if tuning.get("candidates") else ""
    how += f", by {label(tuning['metric'])}" if tuning.get("metric") else ""
    how += f" on {counted(tuning['folds'], 'inner fold')}" if tuning.get("folds") else ""
    where = "within each training fold (nested cross-validation)"
    yield f"The hyperparameters{whose} were tuned {where}{how}."
    yield from _rule(tuning)
    if tuning.get("chosen"):
        yield f"The folds chose {_values(tuning['chosen'])}."


def _values(by_name: Mapping[str, list[Any]]) -> str:
    return "; ".join(
        f"{label(name)} = {listed([*dict.fromkeys(map(amount, values))], _MOST_NAMED, str)}"
        for name, values in by_name.items()
    )


def _later_steps(record: Record, info: Info) -> Iterator[str]:
    fitted = []
    if info["blend"] == "fitted":
        fitted.append(f"blend weights for {label(info['blend_metric'])}")
    elif info["blend"] == "stack":
        names = listed([member["name"] for member in info["members"]], _MOST_NAMED, label)
        yield f"The predictions of {names} were the inputs of a second-level model."
        if not record.training.withheld:
            yield "In each fold, it learnt from an inner cross-validation of the training rows."
    elif info["blend"]:
        yield f"The members' {'ranks' if info['blend'] == 'rank' else 'predictions'} were averaged."
    if method := info["calibration"]:
        fitted.append(f"a calibration of the probabilities by {_CALIBRATIONS.get(method, method)}")
    if info["threshold_metric"]:
        fitted.append(f"a decision threshold for {label(info['threshold_metric'])}")
    elif record.threshold is not None:
        yield f"The decision threshold was {number(record.threshold)}."
    if fitted and not record.scored_rows.is_assessment:
        steps = " and ".join(filter(None, [", ".join(fitted[:-1]), fitted[-1]]))
        where = "" if isinstance(record.plan.layout, ById) else ", where there were any"
        yield (
            f"For each fold, we fitted {steps} on the out-of-fold predictions for its training "
            f"rows{where}."
        )
    if info["aggregated"]:
        yield "Each subject's prediction was the mean over its rows."


def _scores(record: Record) -> Iterator[str]:
    phrases, bases = [], set()
    for scorer in record.scorers[:_MOST_NAMED]:
        scores, (basis, score) = record.fold_scores[scorer.name], record.estimate(scorer)
        if np.isnan(score) or record.scored_rows.inflates(scorer):
            continue
        n_known = int(np.count_nonzero(~np.isnan(scores)))
        asides = [f"defined in {n_known:,} of the folds"] * (n_known < len(scores))
        asides = [] if basis == "pooled" else asides
        with suppress(NoIntervalError):
            found = interval(record, scorer, 0.95, None)
            asides.append(f"95% CI {number(found.low)} to {number(found.high)}")
            bases.add(basis)
        aside = f" ({'; '.join(asides)})" * bool(asides)
        phrase = "{}" if record.scored_rows.is_assessment else _PHRASES[basis]
        phrases.append(phrase.format(f"{label(scorer.name)} {number(score)}") + aside)
    if phrases:
        weighted = "weighted " * (record.scored_rows.weights is not None)
        yield f"The {weighted}validation scores were: {', '.join(phrases)}."
    if bases and record.scored_rows.is_assessment:
        units = "rows" if record.plan.groups is None else "groups"
        yield f"Confidence intervals are percentiles of a bootstrap of the {units}."
    elif bases:
        spread = {"the fold scores" if b == "mean" else "jackknife pseudovalues" for b in bases}
        yield (
            f"Confidence intervals are based on the t distribution of {' or '.join(sorted(spread))}"
            ", corrected for the overlap between training sets (Nadeau and Bengio, 2003)."
        )


def _software(info: Info) -> Iterator[str]:
    if version := (info["versions"] or {}).get("cvkernel"):
        seed = "" if info["seed"] is None else f", with seed {info['seed']}"
        yield f"The evaluation used cvkernel {version}{seed}."
