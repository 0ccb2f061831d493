"""An estimator that stands in for a wrapper's member until it is fitted, and then is the member."""

import warnings
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from cvkernel import FoldPlan
from cvkernel.contract.job import ALL_ROWS, Job
from cvkernel.contract.learner import Learner, find_shortcuts
from cvkernel.contract.shortcut import FoldSet, ShortcutWarning
from cvkernel.data.columns import as_weights
from cvkernel.data.rows import count_rows, sliceable
from cvkernel.data.targets import encode_target
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters.scikit.base import adapt_as
from cvkernel_adapters.scikit.cloning import unfitted
from cvkernel_adapters.scikit.conventions import SCIKIT_LEARN
from cvkernel_adapters.scikit.wrappers.members import replace_throughout
from cvkernel_adapters.scikit.wrappers.proxy import MemberProxy
from cvkernel_adapters.scikit.wrappers.weights import weight_name
from cvkernel_adapters.shortcuts.wrappers import svm_members


@dataclass(eq=False)
class MemberFits:
    """The fits that one wrapper makes of one `model`, which name their `shortcuts` here.

    After a fit that no shortcut helped, the others don't ask, since asking costs as much as a small
    fit.
    """

    model: Any
    shortcuts: set[str]
    is_declined: bool = False

    @cached_property
    def _learner(self) -> Learner:
        # The model has its seeds by now, or else draws them in the wrapper's order.
        return adapt_as(self.model, SCIKIT_LEARN)

    def fit(self, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Return what the `fit` of a copy of the model would."""
        job = self._job(X, y, params)
        self.is_declined = True
        if job is None:
            return self._plain_fit(X, y, params)
        folds = FoldSet(job, [ALL_ROWS], usable_cores())
        try:
            found = self._answer(folds)
        except Exception as error:  # which a wrapper might take for a failed fit, and score
            fitted = self._plain_fit(X, y, params)
            warnings.warn(
                f"A shortcut failed for {self._learner.name} inside a wrapper, so it was fitted "
                f"in the ordinary way. {type(error).__name__}: {error}",
                ShortcutWarning,
                stacklevel=2,
            )
            return fitted
        if found is None:  # the member may be a wrapper itself, or hold one
            fold = folds.training(ALL_ROWS)
            found = self._learner.fit(fold), fold.shortcuts or set()
        fitted, names = found
        self.shortcuts.update(names)
        self.is_declined = not names
        model = self._learner.estimator(fitted)
        if svm_members.NAME in names:
            replace_throughout(model, svm_members.with_blas)
        return model

    def _plain_fit(self, X: Any, y: Any, params: dict[str, Any]) -> Any:
        renamed = {"sample_weight": weight_name(self.model)} if "sample_weight" in params else {}
        return unfitted(self.model).fit(X, y, **{renamed.get(k, k): v for k, v in params.items()})

    def _job(self, X: Any, y: Any, params: dict[str, Any]) -> Job | None:
        """Make a job of one fit on all rows, or leave unusual input to the model's own `fit`."""
        task, weights = self._learner.task, params.get("sample_weight")
        if self.is_declined or task is None or params.keys() - {"sample_weight"}:
            return None
        try:
            target, n_rows = encode_target(y, task), count_rows(X)
            weights = None if weights is None else as_weights(weights, n_rows, "X")
            plan = _any_plan(n_rows)
        except (TypeError, ValueError):
            return None
        if len(target.truth) != n_rows or sliceable(X, ["csr", "csc"]) is not X:
            return None
        return Job(X, target, plan, y=y, weights=weights, one_at_a_time=True, share_work=True)

    def _answer(self, folds: FoldSet) -> tuple[Any, set[str]] | None:
        for shortcut in find_shortcuts([self._learner], folds):
            for answer in shortcut.run([self._learner], folds):
                return answer.fitted, {shortcut.name, *answer.also} - {""}
        return None


@lru_cache(maxsize=4)
def _any_plan(n_rows: int) -> FoldPlan:
    """A job needs folds, though only its fit on all rows is asked for."""
    return FoldPlan.from_ids(np.arange(n_rows) * 2 // n_rows)


class SharedMember(MemberProxy):
    """Turns into the plain model as soon as anything is done to it but to copy it."""

    def __init__(self, fits: MemberFits):
        self.model, self._fits = fits.model, fits

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Become the fitted model, so that the wrapper and its scorers only ever use that."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._become(self._fits.fit(X, y, params | weights))

    def set_params(self, **params: Any) -> Self:
        """Become the model with other settings."""
        return self._become(unfitted(self.model).set_params(**params))

    def _become(self, model: Any) -> Self:
        self.__dict__, self.__class__ = dict(vars(model)), type(model)
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(self._fits)
