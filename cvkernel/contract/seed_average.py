"""`n_seeds`: a learner whose every fit is several, each with another seed."""

import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.contract.learner import Fitted, Learner, OuterLearner, find_shortcuts
from cvkernel.contract.seeds import nth_seed
from cvkernel.contract.shortcut import Answer, FoldSet, Shortcut
from cvkernel.data.copies import copy_value
from cvkernel.data.rows import copy_rows, count_rows
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.jit import Array

_SEED = re.compile(r"(^|_)(random_state|seed)$")


def seed_average(learner: Learner, n_seeds: int) -> Learner:
    """Return a learner that averages this many seeds. A search averages each of its candidates."""
    if n_seeds == 1:
        return learner
    if hasattr(learner.adapter, "__with_seeds__"):
        return learner_of(learner.adapter.__with_seeds__(n_seeds))
    return SeedAverage([reseeded(learner, step) for step in range(n_seeds)])


def reseeded(learner: Learner, step: int) -> Learner:
    """Add `step` to each seed that the user set. A generator gives way to the fold's seed."""
    if step and hasattr(learner.adapter, "__reseeded__"):
        return learner_of(learner.adapter.__reseeded__(step))
    params = learner.adapter.get_params() if step and hasattr(learner.adapter, "get_params") else {}
    changes = {
        name: part.__reseeded__(step)
        for name, part in params.items()
        if hasattr(type(part), "__reseeded__")
    }
    for name in filter(_SEED.search, params):
        if isinstance(seed := params[name], np.random.RandomState | np.random.Generator):
            changes[name] = None
        elif isinstance(seed, numbers.Integral) and not isinstance(seed, bool):
            changes[name] = (int(seed) + step) % 2**32
    return learner.with_params(changes) if changes else learner


class SeedAverage(OuterLearner):
    """Its fit is a tuple of its `members`' fits, whose predictions a `FoldModel` averages."""

    def __init__(self, members: Sequence[Learner]):
        super().__init__(members[0], model=None, first=None, can_save=False)
        self.members = members

    def inner_fit(self, fitted: Fitted) -> tuple[Learner, Fitted]:
        return self.inner, fitted[0]

    def with_params(self, params: Mapping[str, Any]) -> Learner:
        return seed_average(self.inner.with_params(params), len(self.members))

    def given(self, params: Mapping[str, Any] | None) -> Learner:
        return SeedAverage([member.given(params) for member in self.members])

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        return self.inner.read_text(X, params)

    def check_new_rows(self, X: Any) -> None:
        self.inner.check_new_rows(X)

    def fingerprint(self) -> Any:
        return SeedAverage, [member.fingerprint() for member in self.members]

    @staticmethod
    def shortcuts(learners: Sequence[Any], folds: FoldSet) -> list[Shortcut]:
        """Join the shortcuts that take the same candidates for every seed."""
        found: dict[tuple[int, ...], list[Shortcut]] = defaultdict(list)
        for draw, members in enumerate(zip(*(each.members for each in learners), strict=True)):
            for shortcut in find_shortcuts(members, _for_draw(folds, draw)):
                found[shortcut.members].append(shortcut)
        whole = (each for each in found.values() if len(each) == len(learners[0].members))
        return [replace(each[0], run=partial(_run_each, [s.run for s in each])) for each in whole]

    def quicker_settings(self, folds: FoldSet) -> str | None:
        return self.inner.quicker_settings(folds)

    def _folds(self, fold: TrainingFold) -> Iterator[tuple[Learner, TrainingFold]]:
        """Give each member its seed, and rows of its own, since a fit may change them."""
        for draw, member in enumerate(self.members):
            own = fold.take(np.arange(count_rows(fold.X)))
            if (stop := fold.stop) is not None:
                parts = map(copy_value, (stop.y, stop.sample_weight, stop.sizes, stop.groups))
                stop = StopRows(copy_rows(stop.X), *parts)
            seed = nth_seed(fold.seed, draw)
            yield member, replace(own, seed=seed, stop=stop, params=copy_value(fold.params))

    def fit(self, fold: TrainingFold) -> Fitted:
        return tuple(member.fit(own) for member, own in self._folds(fold))

    def refit(self, fold: TrainingFold, stopped: Fitted) -> Fitted:
        pairs = zip(self._folds(fold), stopped, strict=True)
        return tuple(member.refit(own, earlier) for (member, own), earlier in pairs)

    def fit_each_stop(self, fold: TrainingFold) -> list[Fitted]:
        fits = [member.fit_each_stop(own) for member, own in self._folds(fold)]
        return list(zip(*fits, strict=True))

    def answer(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("Predict with a FoldModel, which averages the seeds.")

    predict = respond = answer

    def fitted_classes(self, fitted: Fitted) -> Array | None:
        return self.inner.fitted_classes(fitted[0])

    def best_iteration(self, fitted: Fitted) -> int | None:
        found = (m.best_iteration(own) for m, own in zip(self.members, fitted, strict=True))
        rounds = [count for count in found if count is not None]
        return round(fmean(rounds)) if rounds else None

    def native(self, fitted: Fitted) -> list[Any]:
        return [member.native(own) for member, own in zip(self.members, fitted, strict=True)]

    def estimator(self, fitted: Fitted) -> None:
        return None


def _for_draw(folds: FoldSet, draw: int) -> FoldSet:
    """The models are needed whole, since they predict the average."""
    return replace(folds, job=replace(folds.job, draw=draw, keep_models=True))


def _run_each(
    runs: Sequence[Callable[..., Any]], learners: Sequence[SeedAverage], folds: FoldSet
) -> Iterator[Answer]:
    found: dict[tuple[int, int], list[Fitted]] = defaultdict(list)
    for draw, run in enumerate(runs):
        for answer in run([each.members[draw] for each in learners], _for_draw(folds, draw)):
            found[place := (answer.member, answer.fold)].append(answer.fitted)
            if len(found[place]) == len(runs):
                yield Answer(*place, tuple(found.pop(place)), also=answer.also)
