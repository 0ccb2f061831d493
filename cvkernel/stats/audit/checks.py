"""`audit`: look for the reasons why a plan's scores would be too good, or undefined."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvkernel.data import containers
from cvkernel.data.columns import as_numbers, require_length
from cvkernel.data.labels import Labels, encode_labels, has_fractions, read_labels
from cvkernel.data.rows import count_rows, require_same_order, take_rows
from cvkernel.data.targets import Target, TaskHint, encode_target
from cvkernel.data.wording import listed
from cvkernel.folds.make import read_groups
from cvkernel.folds.plan import FoldPlan
from cvkernel.folds.resolve import plan_for
from cvkernel.folds.time.spans import Spans
from cvkernel.kernels.jit import Array
from cvkernel.kernels.labels import number_rows
from cvkernel.stats.audit.crossings import crossing_rows, scarce_classes
from cvkernel.stats.audit.drift import drift
from cvkernel.stats.audit.features import (
    Feature,
    count_features,
    features,
    identical_rows,
    readable,
)
from cvkernel.stats.audit.findings import Finding as Finding
from cvkernel.stats.audit.findings import name_rows
from cvkernel.stats.audit.future import trains_on_future
from cvkernel.stats.audit.neighbours import near_neighbours
from cvkernel.stats.audit.similarity import Outcome
from cvkernel.stats.audit.suspects import Suspect, is_determined_by, judge

_SAMPLE_CELLS = 1 << 22
_SAMPLE_ROWS = (1 << 12, 1 << 17)
_TIME_FIX = "If the model will predict later rows, use cvk.make_time_folds"


def audit(
    X: Any,
    y: Any,
    plan: Any = 5,
    *,
    groups: Any = None,
    task: TaskHint | None = None,
    X_test: Any = None,
) -> list[Finding]:
    """Look for leaks, drift, and classes too rare for the folds, without fitting anything.

    Parameters
    ----------
    X, y
        The data. Include the id, date and coordinate columns, even if the model won't get them.
    plan
        Whatever `evaluate` takes as `cv`.
    groups
        A label per row, for rows that belong together.
    task
        Needed only if whole numbers in `y` are taken the wrong way. They count as amounts if there
        are over 20 distinct ones, unless they are consecutive and none is rare.
    X_test
        The rows that the model will predict, to compare with `X` column by column.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.normal(size=(200, 3)), rng.integers(0, 2, 200)
    >>> cvk.audit(X, y, cvk.make_folds(200))
    []
    >>> X[:, 2] += 10 * y
    >>> [(finding.kind, finding.column) for finding in cvk.audit(X, y, cvk.make_folds(200))]
    [('giveaway', 2)]
    """
    n_rows = count_rows(X)
    for name, other in (("y", y), ("groups", groups)):
        require_same_order(containers.row_index(X), other, name)
    if task == "custom":
        raise ValueError(
            "audit needs labels or numbers in y. Pass one part of a custom target, such as the "
            "survival time."
        )
    target = encode_target(y, task or _guess_task(y))
    require_length(len(target.truth), "y", n_rows, "X")
    members = None if groups is None else read_groups(groups, n_rows)
    folds = plan_for(plan, X, y, groups, target, members, seed=0)
    case = _Case(readable(X), target, folds)
    codes, originals = identical_rows(case.X)
    duplicates = list(_duplicates(case, codes, len(originals)))
    # Copies would make any column with many values look like an id.
    sample = case.sample(originals if duplicates else n_rows)
    columns, outcome = list(features(take_rows(case.X, sample))), Outcome(case.targets(sample))
    split = list(_split_groups(members, folds))
    whole = folds.groups if members is None or split else members
    known = [] if whole is None else [Feature("groups", "text", whole.codes[sample])]
    suspects = list(_suspects(case, columns, outcome, known))

    def similarity(rows: Array, others: Array) -> float:
        return outcome.similarity(case.targets(rows), case.targets(others))

    near = list(near_neighbours(case.X, columns, folds, similarity))
    # Copies, or one entity's or area's rows, are often adjacent, and that says nothing about time.
    explained = any(len(finding.rows) > 0.1 * n_rows for finding in (*duplicates, *suspects))
    explained = explained or bool(near) or folds.spacing is not None
    return [
        *duplicates,
        *split,
        *suspects,
        *near,
        *(
            list(_time_order(case, columns, sample, outcome, explained))
            or trains_on_future(case.X, columns, folds)
        ),
        *_rare_classes(target, folds),
        *(() if X_test is None else drift(X, X_test, case.sample, folds.is_forward)),
    ]


@dataclass(frozen=True, eq=False)
class _Case:
    X: Any
    target: Target
    plan: FoldPlan

    def sample(self, rows: Array | int) -> Array:
        """Draw some of `rows` in random order, enough to judge a column by."""
        most = np.clip(_SAMPLE_CELLS // max(count_features(self.X), 1), *_SAMPLE_ROWS)
        size = min(most, rows if isinstance(rows, int) else len(rows))
        return np.asarray(np.random.default_rng(0).choice(rows, size, replace=False))

    def targets(self, rows: Array) -> Array:
        truth = self.target.truth[rows]
        return truth if self.target.classes is not None else truth.reshape(len(rows), -1) * 1.0


def _guess_task(y: Any) -> TaskHint | None:
    values = None if y is None else read_labels(y, "y")
    if values is None or isinstance(values, Labels):
        return None
    numbers = as_numbers(y, "y")
    if numbers.ndim == 2 or has_fractions(numbers):
        return None if np.isin(numbers[:1000], (0, 1)).all() else "regression"
    labels = encode_labels(y, "y")
    count = len(labels.classes)
    if count <= 20:
        return "classification"
    consecutive = int(labels.classes[-1]) - int(labels.classes[0]) == count - 1
    even = labels.counts.min() >= max(5, labels.counts.max() / 20)
    return "classification" if consecutive and even else "regression"


def _duplicates(case: _Case, codes: Array, n_distinct: int) -> Iterator[Finding]:
    n_rows = len(codes)
    rows = crossing_rows(codes, n_distinct, case.plan) if n_distinct < n_rows else codes[:0]
    if not len(rows) or len(rows) <= 2 * _chance_twins(case):
        return
    pair = np.flatnonzero(codes == codes[rows[0]])
    yield Finding(
        "duplicates",
        f"{len(rows):,} of {n_rows:,} rows are scored by a model that was trained on a duplicate "
        f"of them: {name_rows(rows)}. For example, {name_rows(pair)} have the same features.",
        "Drop the copies, or give them the same label in groups=.",
        rows=rows,
    )


def _chance_twins(case: _Case) -> float:
    """Count the rows that would have a twin just because the columns have few values."""
    n_rows = case.plan.n_rows
    twins, columns = float(n_rows), 0
    for feature in features(take_rows(case.X, case.sample(n_rows))):
        counts = np.unique(feature.values, return_counts=True)[1]
        twins *= int(counts @ (counts - 1)) / max(int(counts.sum() * (counts.sum() - 1)), 1)
        columns += 1
        if twins * n_rows < 0.1:
            return 0.0
    # One column, such as a text, has nothing to be compared with, and nor has a sparse matrix.
    if columns < 2 or containers.is_sparse(case.X):
        return 0.0
    return float(-n_rows * np.expm1(-twins))


def _split_groups(groups: Labels | None, plan: FoldPlan) -> Iterator[Finding]:
    if groups is not None and len(rows := crossing_rows(groups.codes, len(groups.classes), plan)):
        first = groups.classes[groups.codes[rows[:1]]].tolist()[0]
        yield Finding(
            "groups",
            f"The plan splits groups, such as {first!r}: {len(rows):,} rows are scored by a model "
            f"that was trained on their own group ({name_rows(rows)}).",
            "Make the folds with groups=.",
            rows=rows,
        )


def _suspects(
    case: _Case, columns: list[Feature], outcome: Outcome, known: list[Feature]
) -> Iterator[Finding]:
    """Judge each column. The `known` entities are the groups that the plan keeps whole."""
    n_classes = 0 if case.target.classes is None else len(case.target.classes)
    found = [s for column in columns if (s := judge(column, outcome, n_classes)) is not None]
    entities = list(known)
    for suspect in sorted(found, key=lambda s: (s.role == "giveaway", -s.levels, -s.strength)):
        name = suspect.feature.name
        if suspect.role == "giveaway":
            yield Finding(
                "giveaway",
                f"Column {name!r} alone nearly gives the target: it explains "
                f"{suspect.strength:.0%} of its variance.",
                "Drop it, unless it is known at the time of prediction.",
                name,
            )
        # An entity's own attributes, such as a patient's age, need no finding of their own.
        elif not any(is_determined_by(suspect.feature, other) for other in entities):
            entities.append(suspect.feature)
            yield from _spread_entity(case, suspect)


def _spread_entity(case: _Case, suspect: Suspect) -> Iterator[Finding]:
    name = suspect.feature.name
    values = next(features(case.X, name)).values
    codes, first = number_rows(values)
    rows = crossing_rows(codes, len(first), case.plan)
    rows = rows[values[rows] == values[rows]]
    if len(rows) >= 0.05 * len(codes):
        yield Finding(
            "entity",
            f"Column {name!r} looks like an entity's id: its {len(first):,} values explain "
            f"{suspect.strength:.0%} of the target's variance, and {len(rows) / len(codes):.0%} of "
            "the rows are scored by a model that was trained on the same value.",
            "If the model will meet new entities, pass this column as groups=.",
            name,
            rows,
        )


def _time_order(
    case: _Case, columns: list[Feature], sample: Array, outcome: Outcome, explained: bool
) -> Iterator[Finding]:
    """Report folds that cut through time: by a date column, or else by the order of the rows."""
    if case.plan.is_forward or isinstance(case.plan.spacing, Spans):
        return
    ids = np.atleast_2d(case.plan.fold_ids)[0]
    by_row = np.argsort(sample)
    for name, kind, values in columns:
        words = str(name).lower()
        if kind != "dates" and not (kind == "numbers" and ("time" in words or "date" in words)):
            continue
        order = np.argsort(values)[: np.count_nonzero(values == values)]
        apart = np.diff(ids[sample[order]]) != 0
        if len(np.unique(values[order])) < 10 or apart.mean() < 0.1:
            continue
        rises = np.sign(np.diff(values[by_row].astype(float)))
        if min(np.mean(rises < 0), np.mean(rises > 0)) < 0.01 * np.mean(np.abs(rises) > 0):
            evidence = f"The rows are in time order by column {name!r}"
        elif kind == "dates" and outcome.along(order, apart) >= 0.1:
            evidence = f"Rows that are close in time by column {name!r} have similar targets"
        else:
            continue
        yield Finding(
            "time",
            f"{evidence}, but the folds are shuffled: models are trained on the future.",
            f"{_TIME_FIX} on this column.",
            name,
        )
        return
    rows = sample[sample < len(ids) - 1]
    rows = rows[ids[rows] != ids[rows + 1]]
    if explained or len(rows) < 0.1 * len(sample) or _is_sorted_by_target(case.target):
        return
    if (similarity := outcome.similarity(case.targets(rows), case.targets(rows + 1))) >= 0.3:
        yield Finding(
            "time",
            f"The rows look ordered, as in time: the targets of neighbouring rows correlate by "
            f"{similarity:.2f}, and the shuffled folds train on the neighbours of scored rows.",
            f"{_TIME_FIX}. If runs of rows belong together, pass groups=.",
        )


def _is_sorted_by_target(target: Target) -> bool:
    before, after = target.truth[:-1], target.truth[1:]
    if target.classes is not None:
        return bool(np.count_nonzero(before != after) < 2 * len(target.classes))
    return bool((before <= after).all() or (before >= after).all())


def _rare_classes(target: Target, plan: FoldPlan) -> Iterator[Finding]:
    if not target.has_classes:
        return
    labels = target.labels
    untrained, unscored = scarce_classes(target.truth if labels is None else labels, plan)
    scarce = np.flatnonzero(untrained | unscored)
    if not len(scarce):
        return
    if labels is None:
        names, counts = list(target.names or range(len(untrained))), target.truth.sum(axis=0)
        rows = np.flatnonzero(target.truth[:, scarce].any(axis=1))
    else:
        names, counts = labels.classes.tolist(), labels.counts
        rows = np.flatnonzero((untrained | unscored)[labels.codes])
    rare = listed(
        scarce, 10, lambda c: f"{names[c]!r} ({counts[c]:,} row{'s' * int(counts[c] != 1)})"
    )
    side = "training rows" if untrained[scarce].all() else "scored rows"
    side = "training or scored rows" if untrained.any() and side == "scored rows" else side
    too_few = counts[scarce].min() < plan.repeat_bounds[1]
    yield Finding(
        "rare_class",
        f"Some classes are too rare or too bunched for the plan, and missing from a fold's {side}: "
        f"{rare}.",
        "Use fewer folds, merge those classes, or read the pooled scores."
        if too_few
        else "Make the folds with stratify=y.",
        rows=rows,
    )
