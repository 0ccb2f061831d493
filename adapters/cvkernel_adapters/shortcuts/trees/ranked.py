"""Fit scikit-learn's trees, forests and boosted trees on columns that are ranked once for a job."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array

from cvkernel.contract.shortcut import Answer, FoldSet
from cvkernel.data import containers
from cvkernel.data.predictions import Output
from cvkernel.data.rows import count_rows, take_rows
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.shortcuts.matching.declaration import (
    QUIET,
    Declaration,
    Member,
    Takes,
    any_value,
    count,
    key_of,
    one_of,
    only,
    parameters,
    seed,
)
from cvkernel_adapters.shortcuts.matching.dense import precision
from cvkernel_adapters.shortcuts.matching.rest import Once, Prepared
from cvkernel_adapters.shortcuts.matching.shared_rows import shared_rows
from cvkernel_adapters.shortcuts.trees.boosting import TREE_LIMITS, Cancelled, finished, fit_boosted
from cvkernel_adapters.shortcuts.trees.forests import Candidate, fit_forests
from cvkernel_adapters.shortcuts.trees.growing import CRITERIA, is_faithful, sums_are_exact
from cvkernel_adapters.shortcuts.trees.prefixes import truncated
from cvkernel_adapters.shortcuts.trees.samples import Sample, Table, as_floats, read_table

NAME = "ranked columns"
_tables: WeakKeyDictionary[Any, Once[Table | None]] = WeakKeyDictionary()
"""Each job's ranks, or a prepared fold's, which all its candidates share while it lives."""


def _sample(folds: FoldSet, fold: int) -> Sample | None:
    job = folds.job
    if isinstance(folds, Prepared):
        owner: Any = folds
        X, y, weights = folds.fold.X, folds.fold.y_as_given, folds.fold.sample_weight
        rows = np.arange(count_rows(X))
    else:
        owner, X, rows = job, job.X, job.split(fold)[0]
        y, weights = job.targets_as_given(rows), take_rows(job.weights, rows)
    table = _tables.setdefault(owner, Once()).get(lambda: read_table(X))
    return _usable(table, rows, y, weights, folds.cancelled)


def _usable(
    table: Table | None, rows: Any, y: Any, weights: Any, cancelled: threading.Event
) -> Sample | None:
    if table is None or not is_faithful(table):
        return None
    weights = None if weights is None else np.asarray(weights, float)
    try:  # which reads a nullable column as floats
        y = y if type(y) is np.ndarray else check_array(y, ensure_2d=False, dtype=None)
    except (TypeError, ValueError):
        return None
    sample = Sample(table, rows, y, weights, cancelled)
    return sample if sample.is_usable else None


def _can_fit(model: Any, sample: Sample) -> bool:
    """Tell whether the model's own `fit` would take its settings and targets."""
    try:
        model._validate_params()
        if (tree := getattr(model, "estimator", None)) is not None:
            tree._validate_params()
            if isinstance(tree, ClassifierMixin) != isinstance(model, ClassifierMixin):
                return False
        if not isinstance(model, ClassifierMixin):
            return sample.y.dtype.kind in "fiub"
        # It warns of classes so many that they may be amounts.
        return 1 < len(sample.labels[0]) <= len(sample.y) / 2 and sample.has_labels
    except (TypeError, ValueError):
        return False


def _candidates(
    members: Sequence[Member], folds: FoldSet, fold: int, sample: Sample
) -> dict[int, Candidate]:
    found, own = {}, folds.job.seed_of(fold)
    for place, member in enumerate(members):
        if _can_fit(member.models[0], sample):
            model = settings.fresh(member.learner, own)
            if member.learner.is_seeded and hasattr(model, "n_jobs"):
                model.n_jobs = None  # as after a plain fit, so that its trees add up in order
            found[place] = Candidate(model, _may_differ(member, folds))
    return found


def _may_differ(member: Member, folds: FoldSet) -> bool:
    """Tell whether neither the model's own seed nor `np.random.seed` decides its fit."""
    is_numpys = folds.job.one_at_a_time and not member.learner.is_seeded
    return member.models[0].random_state is None and not is_numpys


def _probe(rows: Any, folds: FoldSet, sample: Sample) -> Any:
    """Return rows to predict as floats, or None to leave them to the model."""
    rows = as_floats(rows) if rows is not None and folds.job.needs else None
    return rows if rows is not None and rows.shape[1] == len(sample.table.ranks.kinds) else None


def _run_forests(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    job, is_prepared = folds.job, isinstance(folds, Prepared)
    for fold in folds.numbers:
        if (sample := _sample(folds, fold)) is None:
            continue
        valid = _probe(folds.scored_inputs(fold), folds, sample)
        train = None if valid is None else _probe(folds.scored_training_inputs(fold), folds, sample)
        probes = [rows for rows in (valid, train) if rows is not None]
        # After other steps a model is checked, for their sake. Alone, it needs trees only if read.
        is_read = job.model_scorers or job.train_scorers or job.X_test is not None
        keep = bool(is_read or job.keeps(fold) or is_prepared or not probes)
        candidates = _candidates(members, folds, fold, sample)
        places = list(candidates)
        for place, model, means in fit_forests([*candidates.values()], sample, probes, keep):
            said: list[dict[Output, Any] | None] = [
                {"proba": mean} if isinstance(model, ClassifierMixin) else {"values": mean[:, 0]}
                for mean in means
            ]
            on_valid, on_train = (*said, None, None)[:2]
            yield Answer(
                places[place], fold, model, on_valid, train=on_train, is_checked=is_prepared
            )


def _run_boosting(members: Sequence[Member], folds: FoldSet) -> Iterator[Answer]:
    for fold in folds.numbers:
        if (sample := _sample(folds, fold)) is None or sample.table.has_missing:
            continue
        job, valid = folds.job, _probe(folds.scored_inputs(fold), folds, sample)
        groups: dict[Any, dict[int, Candidate]] = {}
        for place, candidate in _candidates(members, folds, fold, sample).items():
            own = parameters(candidate.model) | {"n_estimators": candidate.may_differ}
            key = place if candidate.model.random_state is None else key_of(own)
            groups.setdefault(key, {})[place] = candidate
        for group in groups.values():
            largest = max(group.values(), key=lambda candidate: candidate.size)
            try:
                fitted = fit_boosted(largest, sample)
            except (ValueError, ZeroDivisionError, Cancelled):
                continue  # the plain path meets a fault again, and reports it
            for place, candidate in group.items():
                model, said = truncated(fitted, candidate.size), None
                if valid is not None and job.target is not None:
                    learner = members[place].learner
                    said = learner.answer(
                        model, valid, job.target.task, job.outputs(learner.outputs)
                    )
                model = finished(model, sample)
                yield Answer(place, fold, model, said, is_checked=isinstance(folds, Prepared))


def _suits(members: Sequence[Member], folds: FoldSet) -> bool:
    rows = shared_rows(folds)
    if rows is None or rows.target.truth.ndim != 1 or precision(rows.X) is None:
        return False
    if rows.target.task == "regression" and containers.is_sparse(rows.X):
        # Only scikit-learn can sum a sparse matrix's rows in its order, or take rows twice.
        name = type(members[0].models[0]).__name__
        is_exact = "Boost" not in name and (rows.target.truth % 1 == 0).all()
        return "AdaBoost" not in name and bool(is_exact or _may_differ(members[0], folds))
    return rows.target.task in ("binary", "multiclass", "regression")


def _kernels(member: Member, folds: FoldSet) -> tuple[str, float]:
    model, rows = member.models[0], shared_rows(folds)
    assert rows is not None
    # Only a classifier's trees count whole rows, unless they are weighed or boosted.
    is_boosted, by_class = hasattr(model, "learning_rate"), getattr(model, "class_weight", None)
    is_weighed = is_boosted or by_class is not None or rows.weights is not None
    may_round = is_weighed or not isinstance(model, ClassifierMixin)
    if may_round and member.learner.is_seeded and model.random_state is None:
        return "trees", np.inf  # an ordinary fit would be another draw
    n_rows, width = rows.X.shape
    n_values = rows.X.nnz if containers.is_sparse(rows.X) else n_rows * width
    share = width**-0.5 if getattr(model, "max_features", None) in ("sqrt", "log2") else 1
    depth = getattr(model, "max_depth", 1)
    depth = min(depth, np.log2(n_rows)) if count(depth) else np.log2(n_rows)
    return "trees", getattr(model, "n_estimators", 1) * (5e-4 + 1.5e-8 * n_values * share * depth)


def _without_seed(member: Member, folds: FoldSet) -> dict[str, Any]:
    """With a seed, sums that round must be added in scikit-learn's order, which takes longer."""
    model, job = member.models[0], folds.job
    if model.random_state is None or job.target is None or job.target.task != "regression":
        return {}
    weights = np.ones(job.plan.n_rows) if job.weights is None else job.weights
    fits_residuals = hasattr(model, "subsample")
    if job.target.truth.ndim > 1 or (
        not fits_residuals and sums_are_exact(weights[None], job.target.truth * 1.0)
    ):
        return {}
    return {"random_state": None}


def _classes(families: str) -> list[str]:
    return [f"sklearn.{f}{kind}" for f in families.split() for kind in ("Classifier", "Regressor")]


def _share(value: Any) -> bool:
    return isinstance(value, float) and 0 < value <= 1


# Grids often hold values that scikit-learn refuses. They must not fail the others' trial.
_ANY_TREE = any_value(TREE_LIMITS) | {
    "random_state": seed,
    "max_depth": lambda value: value is None or count(value),
    "max_features": lambda value: (
        one_of(None, "sqrt", "log2")(value) or count(value) or _share(value)
    ),
    "max_leaf_nodes": lambda value: value is None or (count(value) and value > 1),
    "min_samples_leaf": lambda value: count(value) or (_share(value) and value < 1),
    "min_samples_split": lambda value: _share(value) or (count(value) and value > 1),
}
_TREE = _ANY_TREE | only(monotonic_cst=None) | {"criterion": one_of(*CRITERIA)}
_ENSEMBLE = {"n_estimators": count} | QUIET | only(warm_start=False)
_TRIALS = [{"n_estimators": 2, "random_state": 0, "oob_score": False}]
_TREES = Takes(
    _classes("DecisionTree ExtraTree"), _TREE | any_value("splitter class_weight"), trials=_TRIALS
)
_WEAK = replace(_TREES, vary={**_TREES.vary, **only(class_weight=None)})
_FORESTS = Takes(
    _classes("RandomForest ExtraTrees"),
    _TREE
    | _ENSEMBLE
    | any_value("class_weight max_samples oob_score")
    | {"n_jobs": lambda value: value != 0},
    any_value("bootstrap"),
    trials=_TRIALS,
)
_GRADIENT_BOOSTING = Takes(
    _classes("GradientBoosting"),
    _ANY_TREE
    | _ENSEMBLE
    | any_value("loss learning_rate subsample alpha validation_fraction tol")
    | only(criterion="deprecated", init=None, n_iter_no_change=None),
    trials=_TRIALS,
)
_ADABOOST = Takes(
    _classes("AdaBoost"),
    {
        "n_estimators": count,
        "random_state": seed,
        "estimator": lambda tree: tree is None or _WEAK.accepts(tree),
    }
    | any_value("learning_rate loss"),
    trials=_TRIALS,
)

DECLARATIONS = tuple(
    Declaration(
        NAME,
        (takes,),
        run,
        suits=_suits,
        always_compared=True,
        kernels=_kernels,
        is_quicker_with=_without_seed,
    )
    for takes, run in (
        (_FORESTS, _run_forests),
        (_TREES, _run_forests),
        (_GRADIENT_BOOSTING, _run_boosting),
        (_ADABOOST, _run_boosting),
    )
)
