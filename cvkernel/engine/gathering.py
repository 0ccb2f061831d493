"""Gather one model's fits into a result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cvkernel.contract.learner import Learner
from cvkernel.contract.seed_average import SeedAverage
from cvkernel.data import containers
from cvkernel.data.custom import are_same
from cvkernel.data.rows import count_rows, take_rows
from cvkernel.engine.fitting import Fit
from cvkernel.engine.partners import uses_partners
from cvkernel.engine.prepare import Run
from cvkernel.engine.refitting import FinishedRun
from cvkernel.engine.scores import ScoreTable
from cvkernel.record.averaging import Average
from cvkernel.record.digests import digests_of
from cvkernel.record.origin import origin_of
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record, Training
from cvkernel.results.result import CVResult

_ROWS_COMPARED = 1000


class Gatherer:
    """Takes fits in any order. Test predictions join one running mean, in fold order."""

    def __init__(self, run: Run, learner: Learner):
        assert run.scored_rows is not None
        self._run, self._learner, self._scored_rows = run, learner, run.scored_rows
        self.fits: dict[int, Fit] = {}
        self._average: Average | None = None
        self._averaged = 0

    def add(self, fit: Fit) -> None:
        """Take a fit that succeeded."""
        job = self._run.job
        self.fits[fit.fold] = fit
        if job.X_test is None or job.final != "average":
            return
        self._average = self._average or Average(self._scored_rows.target, count_rows(job.X_test))
        while (ready := self.fits.get(self._averaged)) and ready.test is not None:
            self._average.add(ready.test)
            ready.test = None
            self._averaged += 1

    def result(self, advice: Sequence[str] = ()) -> CVResult:
        """Return the result, once every fit is in."""
        run, job = self._run, self._run.job
        fits = [self.fits[fold] for fold in range(len(job.plan))]
        scorers = tuple(map(self._scored_rows.for_folds, run.scorers))
        table = ScoreTable(replace(run, learners={0: self._learner}, scorers=scorers))
        [stage] = filter(
            None, (table.add(replace(fit, candidate=0), range(len(fits))) for fit in fits)
        )
        if table.has_dicts:
            raise ValueError(
                "A scorer must return one number. For several, pass a dict of scorers."
            )
        final = [
            fit for fit in map(self.fits.__getitem__, job.folds) if job.predicts_new_rows(fit.fold)
        ]
        members = tuple(fit.model for fit in final if fit.model is not None)
        learner, plan = self._learner, self._scored_rows.plan
        X = take_rows(job.X, slice(0, plan.n_rows)) if job.n_extra else job.X
        X = X.copy(deep=False) if containers.is_pandas(X) else X
        training = Training(
            model=learner.name,
            fit_times=[fit.fit_time for fit in fits],
            predict_times=[fit.predict_time for fit in fits],
            best_iterations=[fit.best_iteration for fit in fits],
            histories=[fit.history for fit in fits],
            shortcuts=[fit.shortcut for fit in fits],
            final=job.final,
            notes=[
                *self._training_notes(),
                *self._seed_notes(),
                *run.notes[learner],
                *learner.notes(plan.groups is not None, plan.times is not None),
                *advice,
            ],
            resumed=sum(fit.resumed for fit in fits),
            optimistic=job.stopping == "scored_fold" and learner.stops_early,
            origin=origin_of(
                learner,
                job,
                (f.model.native for f in fits if f.model),
                by_partners=uses_partners(job, learner),
            ),
        )
        predictor = Predictor(members, job.outputs(learner.outputs), run.schema)
        if job.keep_models:
            again = replace(
                run, job=job if job.n_extra else replace(job, X=X), learners={0: learner}
            )
            recipe = FinishedRun(again, stage.predictions, self.fits, training.origin)
            predictor = replace(predictor, recipe=recipe)
        record = Record(
            self._scored_rows,
            stage.predictions,
            run.scorers,
            training,
            fold_scores={s.name: table.valid[s.name][0] for s in run.scorers},
            train_scores={name: scores[0] for name, scores in table.train.items()},
            test=final[0].test if self._average is None else self._average.mean(),
            test_index=containers.copy_of_index(job.X_test),
            test_digests={} if job.X_test is None else digests_of(X, job.X_test),
            fold_models=tuple(fit.model for fit in fits if fit.model and job.keep_models),
            predictor=predictor if members else None,
            no_models="it was made with keep_models=False",
            X=X if job.keep_models else None,
        )
        return CVResult(record)

    def _seed_notes(self) -> Iterator[str]:
        if not isinstance(self._learner, SeedAverage):
            return
        yield f"Each fold averages {len(self._learner.members):,} seeds."
        job, model = self._run.job, self.fits[0].model
        if model is not None:
            rows, outputs = job.plan[0][1][:_ROWS_COMPARED], job.outputs(self._learner.outputs)
            a, b = (
                m.predict(job.X, rows, self._scored_rows.target, outputs) for m in model.seeds[:2]
            )
            if all(map(are_same, a.arrays.values(), b.arrays.values())):
                yield "Two of them predicted the same, so n_seeds may only cost time here."

    def _training_notes(self) -> Iterator[str]:
        job, own = self._run.job, self._scored_rows.weights
        own = np.ones(self._scored_rows.plan.n_rows) if own is None else own
        if job.n_extra:
            yield f"Each fit also trained on {job.n_extra:,} extra rows."
        if job.weights is not None and (job.weights[: len(own)] != own).any():
            yield "The fits have weights of their own, which the scores don't."
