"""Put one model on all rows in place of each set of fold models that predicts new rows."""

from dataclasses import replace
from typing import Any

from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import Target
from cvkernel.record.origin import Origin
from cvkernel.record.predictor import Predictor
from cvkernel.record.run import Record


def refit(record: Record, n_jobs: Any, executor: Any) -> Record:
    """Return the record with other models for new rows. Its folds and scores stay."""
    predictor, training = record.predictor, record.training
    if predictor is None:
        raise ValueError(f"This result can't be refitted: {record.no_models}.")
    if record.scored_rows.is_assessment:
        raise ValueError("This result scores a finished model. Refit the one that was assessed.")
    if (origin := _as_refitted(training.origin)) == training.origin:
        return record
    for recipe in predictor.recipes():
        if recipe is None:
            raise ValueError(
                "This result can't be refitted, since it or a member was loaded, unpickled or made "
                "with keep_models=False, and so lacks the data. Refit before saving, or evaluate "
                'with final="refit".'
            )
        recipe.require_unchanged("this result" if recipe is record.recipe else "a member")
    target = record.scored_rows.target
    predictor, test = _refitted(predictor, target, record.test is not None, n_jobs, executor)
    training = replace(training, final="refit", origin=origin)
    return replace(record, predictor=predictor, test=test, training=training)


def _refitted(
    predictor: Predictor, target: Target, has_test: bool, n_jobs: Any, executor: Any
) -> tuple[Predictor, Predictions | None]:
    """Return the new predictor, and what it says of the test rows."""
    members: tuple[Any, ...] = predictor.members
    if predictor.recipe is not None:
        found: list[Any] = [predictor.recipe.fit_all_rows(n_jobs, executor)]
    else:
        found = [_refitted(member, target, has_test, n_jobs, executor) for member in members]
    members, tests = zip(*found, strict=True)
    predictor = replace(predictor, members=members)
    return predictor, predictor.combine(iter(tests), target) if has_test else None


def _as_refitted(origin: Origin) -> Origin:
    if origin.get("members"):
        members = [m if m["weight"] == 0 else _as_refitted(m) for m in origin["members"]]
        return origin | {"members": members}
    return origin | {"options": origin.get("options", {}) | {"final": "refit"}}
