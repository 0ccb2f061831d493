"""Run a model on an idea's columns with seed after seed, so that any two runs pair up by row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.analysis.shuffling import shufflers
from cvkernel.analysis.uncertainty.design import rarer_class
from cvkernel.analysis.uncertainty.pseudovalues import BLOCKS_IN_TIME
from cvkernel.contract.learner import Learner
from cvkernel.contract.seed_average import reseeded
from cvkernel.data import containers
from cvkernel.engine.backends.memory import require_room
from cvkernel.engine.evaluate import evaluate_learner
from cvkernel.engine.many import checking
from cvkernel.engine.options import Options, read_run
from cvkernel.engine.progress import Progress
from cvkernel.folds.resolve import is_fold_count
from cvkernel.kernels.jit import Array
from cvkernel.metrics.scorer import count_pairs, joint_score
from cvkernel.record.scored_rows import NO_PAIRS, ScoredRows
from cvkernel.stats.bootstrap import resampled_scores
from cvkernel.tuning.ablation.ideas import Columns, with_columns
from cvkernel.tuning.racing import independent_units

_DRAWS = 200


class PairedRuns:
    """Checks the `baseline` and the `ideas` before any fit. `made` has each run's `scores`."""

    def __init__(
        self,
        learner: Learner,
        X: Any,
        y: Any,
        options: Options,
        baseline: Columns,
        ideas: Mapping[Any, Columns],
    ):
        self._learner, self._X, self._y = learner, X, y
        self._options = replace(options, keep_models=False, final="average", progress=False)
        with checking("the baseline"):
            run = read_run(learner, *self._inputs(baseline))
        require_room(run.job, 2 * len(ideas) * options.n_seeds)
        assert run.scored_rows is not None
        rows, self.scorer = run.scored_rows, run.scorers[0]
        self.n_fits = len(rows.plan) * options.n_seeds
        self.n_rows = int(rows.mask.sum())
        self.n_units = int(min(_units(rows)[1], rarer_class(rows)))
        self.made: dict[Columns, list[Array]] = {}
        self.scorer.require_direction("Ideas")
        if self.scorer.by_segment is None:
            raise ValueError("A scorer that takes the model can't be paired by row. Pass a Metric.")
        if self.scorer.compares_rows(rows.target) and not count_pairs(rows.blank).any():
            raise ValueError(f"Ideas can't be judged by {self.scorer.name}: {NO_PAIRS}.")
        if self.n_units < 2:
            raise ValueError("An interval needs two scored groups, and two rows of each class.")
        if options.early_stopping == "scored_fold" and run.learners[0].stops_early:
            raise ValueError('early_stopping="scored_fold" would favour noise. Leave it out.')
        cv = options.cv if is_fold_count(options.cv) else rows.plan
        self._options = replace(self._options, cv=cv, seed=run.job.seed, scoring=[self.scorer])
        for name, columns in ideas.items():
            with checking(f"the idea {name!r}"):
                read_run(learner, *self._inputs(columns))

    def _inputs(self, columns: Columns, step: int = 0) -> tuple[Any, Any, Options]:
        options, extra = self._options, self._options.extra_rows
        if isinstance(extra, tuple | list) and extra and not containers.is_table(extra[0]):
            options = replace(
                options, extra_rows=(with_columns(extra[0], columns.kept), *extra[1:])
            )
        X = with_columns(self._X, columns.kept)
        for position in columns.shuffled:
            order = np.random.default_rng([options.seed, step]).permutation(X.shape[0])
            X = [*shufflers(X)][columns.kept.index(position)][1](order)
        return X, self._y, options

    def scores(self, columns: Columns, n_seeds: int, progress: Progress) -> Array:
        """Return a row per seed: its score, and then that of each resample that all runs share."""
        made = self.made.setdefault(columns, [])
        for step in range(len(made), n_seeds):
            X, y, options = self._inputs(columns, step)
            learner = reseeded(self._learner, step * options.n_seeds)
            options = replace(options, seed=(options.seed + step) % 2**32)
            record = evaluate_learner(learner, X, y, options).record
            scored = record.scored_rows.jointly(self.scorer, record.stored)
            draws = resampled_scores(self.scorer, scored, *_units(record.scored_rows), _DRAWS, 0)
            made.append(np.append(joint_score(self.scorer, scored), draws))
            progress.advance(self.n_fits)
        return np.array(made[:n_seeds])


def _units(scored_rows: ScoredRows) -> tuple[Array, int]:
    """Number what is resampled whole. Index pairs that drop rows say that neighbours are alike."""
    plan = scored_rows.plan
    if plan.spacing is None and len(plan.partitions) == 1 and plan.partitions[0].drops_rows:
        return np.arange(len(plan)).repeat(np.diff(scored_rows.order[1])), len(plan)
    units = independent_units(scored_rows, max(BLOCKS_IN_TIME, len(plan)))
    present, numbers = np.unique(units, return_inverse=True)
    return numbers, len(present)
