"""Compare a shortcut with a small real fit, on a release that it was not tested with.

The trial uses the run's own models, so it covers the settings that are in use. It is made once in
a process for each form of model, in which only numbers differ, and each kind of data.
"""

import numbers
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

import cvkernel
from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapt
from cvkernel.contract.shortcut import FoldSet
from cvkernel.data import containers
from cvkernel.data.rows import count_rows, take_rows
from cvkernel_adapters.scikit.cloning import unfitted
from cvkernel_adapters.shortcuts.matching.declaration import (
    Declaration,
    Member,
    flag,
    key_of,
    parameters,
)
from cvkernel_adapters.shortcuts.matching.dense import precision
from cvkernel_adapters.shortcuts.matching.ignored import answer_once
from cvkernel_adapters.shortcuts.matching.shared_rows import SharedRows, shared_rows

TESTED = {"sklearn": "1.9.1", "lightgbm": "4.7.0", "xgboost": "3.2.0", "catboost": "1.2.10"}
"""The newest release of each package on which `make test-wide` has had a clean run."""
_ROWS, _ROWS_PER_CLASS, _WIDTH = 150, 8, 8
_TOLERANCE = 1e-7

_verdicts: dict[Any, bool] = {}


def is_proved(declaration: Declaration, members: Sequence[Member], folds: FoldSet) -> bool:
    """Tell whether a shortcut can be trusted with these members, on the installed releases."""
    packages = {
        type(model).__module__.partition(".")[0]
        for takes, model in zip(declaration.steps, members[0].models, strict=True)
        if takes.classes is not None and model is not None
    }
    if not declaration.always_compared and all(map(_is_tested, packages)):
        return True
    if (rows := shared_rows(folds)) is None:
        return False
    kind = rows.target.task, rows.target.truth.ndim, type(rows.X), rows.weights is None
    for member in members:
        key = declaration, kind, *map(_form, member.models)
        if key not in _verdicts:
            try:
                _verdicts[key] = _equals_real_fits(declaration, member, rows)
            except Exception:  # such as a private attribute that is gone
                _verdicts[key] = False
        if not _verdicts[key]:
            return False
    return True


def _is_tested(package: str) -> bool:
    installed, tested = (
        [int(part) for part in re.findall(r"\d+", version)]
        for version in (sys.modules[package].__version__, TESTED[package])
    )
    return installed <= tested


def _form(model: Any) -> Any:
    values = () if model is None else parameters(model).items()
    return type(model), *((name, _is_number(value) or key_of(value)) for name, value in values)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not flag(value)


class _KeepsRows(BaseEstimator):  # type: ignore[misc]
    """Stands for the rest of a pipeline, and keeps the rows that it is fitted on."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "_KeepsRows":
        self.rows_ = X.toarray() if containers.is_sparse(X) else np.asarray(X)
        return self

    def predict(self, X: Any) -> Any:
        return np.zeros(count_rows(X))


def _equals_real_fits(declaration: Declaration, member: Member, rows: SharedRows) -> bool:
    learners = _trial_learners(declaration, member)
    members = [taken for taken in map(declaration.take, learners) if taken is not None]
    folds, new_rows = _trial_data(rows, has_own_rows=declaration.leaves_rest)
    answers = list(answer_once(declaration, declaration.runner(members, folds), members, folds))
    for answer in answers:
        learner = members[answer.member].learner
        (names, outputs), (real_names, real_outputs) = (
            _traits(learner, fitted, new_rows, folds.job)
            for fitted in (answer.fitted, learner.fit(folds.training(0)))
        )
        if not (names >= real_names and all(map(_is_close, outputs, real_outputs))):
            return False
    return len(answers) == len(learners)


def _trial_learners(declaration: Declaration, member: Member) -> list[Learner]:
    choices = [
        [_changed(model, trial) for trial in takes.trials]
        for takes, model in zip(declaration.steps, member.models, strict=True)
        if model is not None
    ]
    choices += [[_KeepsRows()]] * declaration.leaves_rest
    return [adapt(make_pipeline(*steps) if steps[1:] else steps[0]) for steps in product(*choices)]


def _changed(model: Any, trial: Any) -> Any:
    twin = unfitted(model)
    twin.set_params(**{name: trial[name] for name in trial.keys() & parameters(model).keys()})
    return twin


def _trial_data(rows: SharedRows, *, has_own_rows: bool) -> tuple[FoldSet, Any]:
    """Return one fold, and rows to predict. Numbers are made up, so that no sum of them rounds.

    Text and tables come from the run, since a model may name their columns.
    """
    rng, target = np.random.default_rng(0), rows.target
    n_classes = 0 if target.classes is None else len(target.classes)
    n_rows = max(_ROWS, _ROWS_PER_CLASS * n_classes)
    X, new_rows = rng.integers(0, 8, (2, n_rows, _WIDTH)) / 4
    signal = X[:, :3] @ [2, -1, 1] + rng.normal(size=(*target.truth.shape[1:], n_rows))
    ranks = signal.argsort().argsort().T
    if target.task == "regression":
        truth = 1.0 + ranks // 10
    else:
        truth = (ranks * (n_classes or 2) // n_rows).astype(target.truth.dtype)
    if has_own_rows or precision(rows.X) is None:
        chosen = rng.integers(0, count_rows(rows.X), n_rows)
        chosen[0] = chosen[1]  # so that the scored row has no unknown category
        X = new_rows = take_rows(rows.X, chosen)
    elif containers.is_sparse(rows.X):
        X, new_rows = (scipy.sparse.csr_matrix(part * (part > 0.5)) for part in (X, new_rows))
    job = Job(
        X,
        replace(target, truth=truth),
        cvkernel.FoldPlan.from_ids(np.arange(n_rows)),  # which every shortcut can work with
        y=target.decode(truth),
        weights=None if rows.weights is None else rng.integers(1, 4, n_rows) * 1.0,
    )
    return FoldSet(job, [0]), new_rows


def _traits(learner: Learner, fitted: Any, X: Any, job: Job) -> tuple[set[Any], list[Any]]:
    """Return the names of each step's attributes, and what the model makes of some rows."""
    model = learner.native(fitted)
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    names = {(place, name) for place, step in enumerate(steps) for name in vars(step)}
    if isinstance(steps[-1], _KeepsRows):
        return names, [steps[-1].rows_]
    assert job.target is not None
    return names, list(learner.answer(fitted, X, job.target.task, learner.outputs).values())


def _is_close(ours: Any, real: Any) -> bool:
    ours, real = np.asarray(ours), np.asarray(real)
    if real.dtype.kind != "f" or ours.shape != real.shape:
        return np.array_equal(ours, real)
    slack = max(_TOLERANCE, 10 * np.finfo(real.dtype).eps) * np.nanmax(np.abs(real))
    return bool(np.allclose(ours, real, rtol=0, atol=slack, equal_nan=True))
