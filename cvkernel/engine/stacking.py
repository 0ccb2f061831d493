"""`stack`: a second-level model on other results' predictions."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.blend.blending import require_members, shared_tests
from cvkernel.analysis.compare.leaderboard import read_records
from cvkernel.contract.adapter import FitError
from cvkernel.contract.job import ALL_ROWS
from cvkernel.contract.plugins import adapt
from cvkernel.data.options import require_choice
from cvkernel.data.predictions import Predictions
from cvkernel.data.wording import listed
from cvkernel.engine.evaluate import options_of
from cvkernel.engine.failures import failure
from cvkernel.engine.fitting import Fit
from cvkernel.engine.gathering import Gatherer
from cvkernel.engine.nesting import inner_fits, inner_splits
from cvkernel.engine.options import Options, read_run
from cvkernel.engine.prepare import Run
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import segments_of
from cvkernel.record.info import stack_origin
from cvkernel.record.mixing import as_features
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record
from cvkernel.results.result import CVResult

_KEYWORDS = (
    *("scoring", "early_stopping", "fit_params", "seed"),
    *("n_jobs", "executor", "share_work", "checkpoint", "progress"),
)
_MOST_FOLDS = 1000
_Features = tuple[Array, Array]
"""Some row numbers, and the members' predictions for them, side by side."""


def stack(
    results: Mapping[Any, CVResult] | str | os.PathLike[str],
    model: Any,
    *,
    nested: bool = True,
    trust: bool = False,
    **options: Any,
) -> CVResult:
    """Fit a model on the predictions of results that share a plan and a target.

    The result predicts raw rows through the members. Its `models` are the second-level ones.

    Parameters
    ----------
    results, trust
        As for `blend`.
    model
        Anything that `evaluate` takes. It gets a DataFrame of each member's probabilities, or else
        its decision values or values.
    nested
        Fit the members again inside each fold, to score the stack. That is 10 fits each on five
        folds. If False, or if a member can't be fitted again, the stack has no scores.
    **options
        `scoring`, which is by default the first member's, `early_stopping`, `fit_params` and `seed`
        for the second level. `n_jobs`, `executor`, `share_work`, `checkpoint` and `progress`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> table, y = pd.DataFrame(X, columns=["a", "b"]), X.sum(axis=1)
    >>> halves = {name: cvk.evaluate(LinearRegression(), table[[name]], y) for name in table}
    >>> stacked = cvk.stack(halves, LinearRegression(), scoring="r2")
    >>> bool(stacked.pooled["r2"] > 0.99), stacked.predict(table).shape
    (True, (500,))
    """
    require_choice(nested, "nested", (True, False))
    for name in options.keys() - _KEYWORDS:
        raise TypeError(f"stack has no keyword {name!r}. It takes {listed(_KEYWORDS, 10)}.")
    records = read_records(results, trust)
    lead = _require_stackable(records)
    settings = options_of(options)
    run = _prepare(records, lead, model, settings)
    tests = shared_tests(records)
    fixed = [name for name, record in records.items() if not record.can_fit_again]
    is_scored = nested and not fixed
    known = np.flatnonzero(lead.scored_rows.mask)
    every = known, run.job.X.to_numpy()[known]
    learnt = _inner_features(records, lead, settings) if is_scored else [every] * len(lead.plan)
    gatherer, (rows, bounds) = Gatherer(run, run.learners[0]), lead.scored_rows.order
    stored = np.column_stack([as_features(r.stored, r.task) for r in records.values()])
    for fold, part in enumerate(segments_of(bounds)):
        own = np.isin(learnt[fold][0], lead.plan[fold][0])
        own = own if own.any() else ~own  # an unscored stack's first time fold
        train = learnt[fold][0][own], learnt[fold][1][own]
        gatherer.add(_fit_top(run, fold, train, (rows[part], stored[part]), settings))
    gatherer.add(_fit_top(run, ALL_ROWS, every, (known[:1], every[1][:1]), settings))
    why = f"{listed(fixed, 10)} can't be fitted again" if nested else "it has nested=False"
    return CVResult(_joined(gatherer.result().record, records, tests, None if is_scored else why))


def _require_stackable(records: Mapping[Any, Record]) -> Record:
    """Refuse members that don't go together, and return the one that knows most about the folds."""
    first = require_members(records, "stack")
    if len(first.plan) > _MOST_FOLDS:
        raise ValueError(f"A stack's limit is {_MOST_FOLDS:,} folds, not {len(first.plan):,}.")
    for name, record in records.items():
        pairs = zip(record.plan, first.plan, strict=True) if record.plan != first.plan else ()
        if not all(np.array_equal(own[0], other[0]) for own, other in pairs):
            raise ValueError(f"{name!r} trained on other rows. Evaluate all with the same cv.")
        has_only_labels = record.task == "multiclass" and len(record.stored.arrays) == 1
        if has_only_labels or record.stored.arrays["values"].dtype.kind not in "biuf":
            raise ValueError(f"{name!r} predicts only labels, and a stack needs numbers.")
    plans = {r: (r.plan.times is not None, r.plan.groups is not None) for r in records.values()}
    return max(plans, key=plans.__getitem__)


def _prepare(records: Mapping[Any, Record], lead: Record, model: Any, options: Options) -> Run:
    """Check the second level as a run on the out-of-fold predictions."""
    scored_rows, target, learner = lead.scored_rows, lead.settled_target, adapt(model)
    parts, names = [as_features(r.oof, r.task) for r in records.values()], list[str]()
    for name, part in zip(records, parts, strict=True):
        labels = range(part.shape[1]) if lead.classes is None else lead.classes.tolist()
        names += [f"{name}_{label}" for label in labels] if part.shape[1] > 1 else [str(name)]
    table = np.where(scored_rows.mask[:, None], np.column_stack(parts), 0)
    scorers = next(iter(records.values())).scorers
    usable = [s for s in scorers if s.is_served_by(learner.outputs, target.has_classes)]
    options = replace(
        options,
        cv=lead.plan,
        scoring=usable or None if options.scoring is None else options.scoring,
        sample_weight=scored_rows.weights,
        task=target.task,
        pos_label=target.pos_label,
        final="refit",
    )
    X = pd.DataFrame(table, scored_rows.index, names)
    run = read_run(learner, X, target.decode(target.truth), options)
    return replace(run, scored_rows=scored_rows)


def _inner_features(
    records: Mapping[Any, Record], lead: Record, options: Options
) -> list[_Features]:
    """Predict each fold's training rows with members that saw neither them nor the fold."""
    assert lead.recipe is not None
    splits = inner_splits(lead.recipe.job)
    found: list[dict[tuple[int, int], Array]] = []
    for name, record in records.items():
        assert record.recipe is not None
        record.recipe.require_unchanged(repr(name))
    for name, record in records.items():
        assert record.recipe is not None
        job, learner = record.recipe.job, record.recipe.learner
        job = replace(job, stopping="auto") if job.stopping == "scored_fold" else job
        found.append({})
        with closing(inner_fits(job, [learner], splits, options)) as fits:
            for outer, fit in fits:
                if fit.valid is None or fit.error is not None:
                    raise FitError(
                        f"{name!r} failed in an inner fit of fold {outer}: {fit.error!r}", outer
                    ) from fit.error
                found[-1][outer, fit.fold] = as_features(fit.valid, record.task)
    by_fold: list[list[_Features]] = [[] for _ in range(len(lead.plan))]
    for place, (_, rows) in splits.items():
        by_fold[place[0]].append((rows, np.column_stack([member[place] for member in found])))
    return [
        (np.concatenate([rows for rows, _ in parts]), np.concatenate([part for _, part in parts]))
        for parts in by_fold
    ]


def _fit_top(run: Run, fold: int, train: _Features, valid: _Features, options: Options) -> Fit:
    """Fit the second level on a table that holds just these predictions."""
    table = np.zeros(run.job.X.shape)
    for rows, features in (train, valid):
        table[rows] = features
    job = replace(run.job, X=pd.DataFrame(table, run.job.X.index, run.job.X.columns))
    job = replace(job, model_scorers=()) if fold == ALL_ROWS else job
    job = job.nested([np.sort(train[0])], [valid[0]], [max(fold, 0)])
    with closing(replace(options, progress=False, checkpoint=None).runner(job, 1)) as runner:
        [fit] = (replace(fit, fold=fold) for fit in runner.fits(run.learners, [0]))
    if fit.error is not None:
        raise failure(run, fit)
    return fit


def _joined(
    top: Record, records: Mapping[Any, Record], tests: list[Predictions], why_unscored: str | None
) -> Record:
    """Put the members in front of the second level."""
    members, target = list(records.values()), top.scored_rows.target
    assert top.predictor is not None
    predictors = tuple(filter(None, (member.predictor for member in members)))
    lines = [member.predictors_by_fold for member in members]
    by_fold = zip(top.predictors_by_fold, *lines, strict=True) if all(lines) else ()
    note = "Each fold's second level learnt from members that were fitted without that fold."
    if why_unscored:
        note = (
            f"This stack has no scores, since {why_unscored}. Its out-of-fold predictions are "
            "optimistic: the second level learnt from members that had seen those rows."
        )
    training = replace(
        top.training,
        model=f"Stack of {len(members):,} models under {top.training.model}",
        optimistic=top.training.optimistic or any(m.training.optimistic for m in members),
        withheld=bool(why_unscored),
        final=None,  # only the second level has been fitted on all rows
        notes=[note, *top.training.notes],
        origin=stack_origin(top.training.origin, records),
    )
    lacking = (
        f"{name!r} has none, as {r.no_models}" for name, r in records.items() if not r.predictor
    )
    return replace(
        top,
        training=training,
        test=top.predictor.on_predictions(tests, target) if tests else None,
        test_index=next(
            (m.test_index for m in members if tests and m.test_index is not None), None
        ),
        test_digests={k: v for m in members if tests for k, v in m.test_digests.items()},
        predictor=Predictor(predictors, top=top.predictor)
        if len(predictors) == len(members)
        else None,
        fold_predictors=tuple(Predictor(tuple(own), top=last) for last, *own in by_fold),
        no_models=next(lacking, top.no_models),
        X=None,
    )
