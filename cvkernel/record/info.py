"""`info`: what made a result, for a log, a report or a tracking server."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cvkernel.record.origin import Origin, plain_values, stamp
from cvkernel.record.parameters import plain
from cvkernel.record.run import Record

_UNKNOWN: Origin = {
    "params": {},
    "seed": None,
    "options": {},
    "search": None,
    "tuning": None,
    "blend": None,
    "blend_metric": None,
    "members": None,
    "calibration": None,
    "threshold": None,
    "threshold_metric": None,
    "aggregated": False,
    "date": None,
    "versions": {},
}


def info_of(record: Record) -> dict[str, Any]:
    """Return a new dict of JSON values. What a saved result never knew is None or empty."""
    plan = record.plan
    folds = {
        "scheme": plan.scheme,
        "folds": len(plan),
        "repeats": plan.n_repeats,
        "rows": int(plan.n_rows),
        "groups": None if plan.groups is None else len(plan.groups.classes),
        "fingerprint": plan.fingerprint,
    }
    return {"model": record.training.model, "task": record.task, "plan": folds} | _making(record)


def runs_in(info: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield a result's `info` or origin, and then that of each member of a blend."""
    yield info
    for member in info.get("members") or ():
        yield from runs_in(member)


def is_tuned_on_its_folds(info: Mapping[str, Any]) -> bool:
    """Tell whether this model, or a member of it, won a search on the folds that score it."""
    return any(run.get("search") and run["search"]["candidates"] > 1 for run in runs_in(info))


def _making(record: Record) -> dict[str, Any]:
    training = record.training
    found = _UNKNOWN | training.origin | {"threshold": plain(record.threshold)}
    if training.final is not None:
        found["options"] = {"final": training.final} | found["options"]
    if record.weights is not None and found["members"] is None:  # as an old release saved it
        found["members"] = [_member(name, weight, {}) for name, weight in record.weights.items()]
    return {"model": training.model} | copy.deepcopy(found)


def _member(name: Any, weight: float | None, known: Origin) -> Origin:
    share = None if weight is None else float(weight)
    return {"name": str(name), "weight": share, "model": None} | _UNKNOWN | known


def blend_origin(records: Mapping[Any, Record], weights: Any, method: str, metric: str) -> Origin:
    """Describe a blend, with the versions that any of its members used."""
    members = [
        _member(name, weight, _making(record))
        for (name, record), weight in zip(records.items(), weights, strict=True)
    ]
    now, seeds = stamp(), {member["seed"] for member in members}
    used = {name: version for member in members for name, version in member["versions"].items()}
    return now | {
        "versions": used | now["versions"],
        "seed": seeds.pop() if len(seeds) == 1 else None,
        "blend": method,
        "blend_metric": str(metric) if method == "fitted" else None,
        "members": members,
    }


def stack_origin(top: Origin, records: Mapping[Any, Record]) -> Origin:
    """Describe a stack as its second level, with members that have no weights."""
    blend = blend_origin(records, [None] * len(records), "stack", "")
    return blend | top | {"versions": blend["versions"] | top["versions"]}


def as_winner(
    record: Record,
    n_candidates: int,
    best_params: Mapping[str, Any],
    *,
    sampled: bool,
    one_se: bool = False,
) -> Record:
    """Note that a search chose this model."""
    search = {
        "candidates": n_candidates,
        "sampled": sampled,
        "best_params": plain_values(best_params, record.plan.n_rows),
    } | ({"select": "one_se"} if one_se else {})
    origin = record.training.origin | {"search": search}
    return replace(record, training=replace(record.training, origin=origin))
