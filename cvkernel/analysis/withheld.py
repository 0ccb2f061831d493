"""A blend whose members were chosen on all rows has predictions, but withholds its scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvkernel.record.run import Record


def withholds_scores(record: Record) -> bool:
    """Tell a run whose scores were set to NaN from one whose predictions leave them undefined."""
    if not np.isnan(np.concatenate([*record.fold_scores.values()])).all():
        return False
    pooled = record.scored_rows.pooled(record.stored)
    return np.isnan([*record.pooled_scores.values()]).all().item() and any(
        scorer.by_segment is not None and not np.isnan(scorer(pooled)).all()
        for scorer in record.scorers
    )


def require_scores(name: Any, record: Record) -> None:
    """Refuse to test against a run that withholds its scores."""
    if withholds_scores(record):
        raise ValueError(
            f"{name!r} has no scores to compare, since all rows took part in choosing its members. "
            "Evaluate a TunedModel with blend=True."
        )


def without_scores(record: Record) -> Record:
    """Set every score to NaN."""
    names = [scorer.name for scorer in record.scorers]
    return replace(
        record,
        scorers=tuple(replace(s, undefined="it would be optimistic") for s in record.scorers),
        fold_scores={name: np.full(len(record.plan), np.nan) for name in names},
        pooled_scores=dict.fromkeys(names, np.nan),
    )
