"""Score each target, label or class as a run of its own."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cvkernel.analysis.slices.keys import is_name
from cvkernel.analysis.slices.scores import score_slices
from cvkernel.data.predictions import Predictions
from cvkernel.data.targets import Target
from cvkernel.metrics.names import BUILT_IN
from cvkernel.metrics.scorer import Scorer
from cvkernel.metrics.scoring import read_metric
from cvkernel.record.run import Record

_AVERAGE = re.compile("(_ov[ro])?(_micro|_macro|_weighted)?$")


def score_by(record: Record, metric: Any, by: Any, level: float | None = 0.95) -> pd.DataFrame:
    """Tabulate the slices of the rows or, with `by="output"`, the outputs."""
    if not _means_outputs(record, by):
        return score_slices(record, metric, by, level)
    target, scorer = record.scored_rows.target, _of_one_output(record, metric)
    names = target.names if record.classes is None else record.classes.tolist()
    names, whole = names or range(target.truth.shape[1]), np.zeros(record.plan.n_rows, np.uint8)
    lines = []
    for column in range(len(names)):
        one = _one_output(record, column)
        lines.append(line := score_slices(one, scorer, whole, level))
        if target.has_classes:
            line["positives"] = np.count_nonzero(one.scored_rows.target.truth[one.scored_rows.mask])
    table = pd.concat(lines).set_axis(pd.Index(names, name="output", tupleize_cols=False))
    table.attrs = lines[0].attrs | {"unit": "output"}
    return table


def _means_outputs(record: Record, by: Any) -> bool:
    if not isinstance(by, str) or by != "output":
        return False
    has_columns = record.scored_rows.target.truth.ndim == 2 and record.task != "custom"
    has_several = has_columns or record.task == "multiclass"
    if has_several and is_name(record, by):
        raise ValueError(
            'by="output" could mean each output of the model, or the column of X. For the column, '
            'pass by=["output"]. For the outputs, give the column another name.'
        )
    if not has_several and not is_name(record, by):
        raise ValueError(
            'by="output" needs several targets or labels, or three or more classes. '
            f"This {record.task} task is scored as a whole."
        )
    return has_several


def _of_one_output(record: Record, metric: Any) -> Scorer:
    """Return the metric for one output. For a class, `f1_macro` is plain `f1`."""
    is_own = metric is None or any(metric == scorer.name for scorer in record.scorers)
    if is_own or record.classes is None:
        scorer = record.scorer_for(metric)
    else:
        scorer = read_metric(metric, "classification")
    if record.classes is None:
        return scorer
    if scorer.built_in:
        plain = _AVERAGE.sub("", scorer.built_in)
        scorer = scorer if plain == scorer.built_in else BUILT_IN[plain]
    if scorer.tasks in (("multiclass",), ("multilabel",)) or (is_own and not scorer.built_in):
        raise ValueError(
            f"{scorer.name!r} scores all the classes together. Name a metric for two classes, "
            "such as 'f1', or pass a Metric that takes one class's 0s and 1s."
        )
    return scorer


def _one_output(record: Record, column: int) -> Record:
    """Return one target's run, or that of one class against the rest."""
    truth, has_classes = record.scored_rows.target.truth, record.classes is not None

    def own(array: Any) -> Any:
        if array.ndim == 1:
            return (array == column).view(np.uint8)
        return np.ascontiguousarray(array[:, column])

    stored: Predictions = record.stored.map(own)
    if stored.proba is not None:
        stored = replace(stored, proba=np.column_stack([1 - stored.proba, stored.proba]))
    target = Target("regression", own(truth))
    if has_classes:
        target = replace(target, task="binary", classes=np.arange(2), pos_code=1)
    return Record(replace(record.scored_rows, target=target), stored, (), record.training)
