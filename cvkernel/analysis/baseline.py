"""What a constant would score: the mark that any model has to beat."""

import numpy as np

from cvkernel.data.predictions import Predictions, likeliest
from cvkernel.kernels.jit import Array
from cvkernel.metrics.deviations import weighted_median
from cvkernel.metrics.scorer import Scored
from cvkernel.record.scored_rows import ScoredRows

_MOST_FOLDS = 200


def constant_predictions(scored_rows: ScoredRows) -> list[Scored]:
    """Predict each fold by its training rows' class shares, or by their mean and their median.

    Two classes also get the rarer one as their label, which is what F1 and most costs prefer.
    With very many folds the training rows are nearly all rows, which then serve every fold.
    """
    plan, target = scored_rows.plan, scored_rows.target
    if len(plan) > _MOST_FOLDS:
        constants = np.array([_constants(scored_rows, slice(None))] * len(plan))
    else:
        constants = np.array([_constants(scored_rows, train) for train, _ in plan])
    sizes = np.diff(scored_rows.order[1])
    found = []
    for constant in np.moveaxis(constants, 1, 0):
        rows = constant.repeat(sizes, axis=0)
        if target.task == "regression":
            found.append(Predictions(rows))
        else:
            labels = likeliest(constant, target.classes is None, cut=0.5)
            found.append(Predictions(labels.repeat(sizes, axis=0), rows))
            if target.task == "binary":
                found.append(Predictions((1 - labels).repeat(sizes)))
    return [scored_rows.scored(predictions) for predictions in found]


def _constants(scored_rows: ScoredRows, rows: Array | slice) -> list[Array]:
    truth = scored_rows.target.truth[rows]
    weights = (
        None
        if scored_rows.weights is None or not scored_rows.weights[rows].any()
        else scored_rows.weights[rows]
    )
    if scored_rows.target.classes is not None:
        counts = np.bincount(truth, weights, len(scored_rows.target.classes))
        return [counts / counts.sum()]
    mean = np.average(truth, axis=0, weights=weights)
    if scored_rows.target.task == "multilabel":
        return [mean]
    if weights is None:
        return [mean, np.median(truth.astype(np.float64), axis=0)]
    return [mean, np.apply_along_axis(weighted_median, 0, truth.astype(np.float64), weights)]
