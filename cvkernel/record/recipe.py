"""What it takes to fit a run's model again."""

from typing import Any, Protocol

from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.data.predictions import Predictions
from cvkernel.record.models import FoldModel


class Recipe(Protocol):
    """The job and the learner that gave these `stored` predictions. It is never saved."""

    job: Job
    learner: Learner
    stored: Predictions

    def require_unchanged(self, whose: str) -> None:
        """Refuse a model or data that the user has changed in place since the run."""

    def fit_all_rows(self, n_jobs: Any, executor: Any) -> tuple[FoldModel, Predictions | None]:
        """Return one model, with its predictions for any test rows."""
