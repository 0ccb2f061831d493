"""The other libraries' forms of a metric. Inputs are converted to each one's type beforehand."""

import numpy as np
import polars as pl
import polars_ds
import rapidstats.metrics as rapid
import scors
import torch
import torchmetrics.functional as tm


def _torch(function, *fixed, **options):
    def prepare(truth, guess):
        tensors = torch.from_numpy(guess), torch.from_numpy(truth)
        return lambda: function(*tensors, *fixed, **options).numpy()

    return prepare


def _polars(query, pick=lambda value: value):
    def prepare(truth, guess):
        frame = pl.DataFrame({"truth": truth, "guess": guess})
        return lambda: pick(frame.select(query("truth", "guess")).item())

    return prepare


def _plain(function, convert=lambda truth: truth):
    def prepare(truth, guess):
        ready = convert(truth)
        return lambda: function(ready, guess)

    return prepare


def _bytes(truth):
    return truth.astype(np.uint8)


def _table(counts):
    return np.array([[counts["tn"], counts["fp"]], [counts["fn"], counts["tp"]]])


def _numpy_f1(truth, guess):
    return 2 * (truth & guess).sum() / (truth.sum() + guess.sum())


_binary = tm.classification
PEERS = {
    "roc_auc_score": {
        "scors": _plain(scors.roc_auc, _bytes),
        "rapidstats": _plain(rapid.roc_auc),
        "polars-ds": _polars(polars_ds.query_roc_auc),
        "torchmetrics": _torch(_binary.binary_auroc),
    },
    "average_precision_score": {
        "scors": _plain(scors.average_precision, _bytes),
        "rapidstats": _plain(rapid.average_precision),
        "torchmetrics": _torch(_binary.binary_average_precision),
    },
    "f1_score": {
        "NumPy": _plain(_numpy_f1),
        "rapidstats": _plain(lambda *pair: rapid.confusion_matrix(*pair).fbeta),
        "polars-ds": _polars(
            polars_ds.query_confusion_matrix,
            lambda c: 2 * c["tp"] / (2 * c["tp"] + c["fp"] + c["fn"]),
        ),
        "torchmetrics": _torch(_binary.binary_f1_score),
    },
    "accuracy_score": {
        "NumPy": _plain(lambda truth, guess: (truth == guess).mean()),
        "rapidstats": _plain(lambda *pair: rapid.confusion_matrix(*pair).acc),
        "torchmetrics": _torch(_binary.binary_accuracy),
    },
    "confusion_matrix": {
        "NumPy": _plain(lambda truth, guess: np.bincount(2 * truth + guess).reshape(2, 2)),
        "rapidstats": _plain(lambda *pair: _table(vars(rapid.confusion_matrix(*pair)))),
        "polars-ds": _polars(polars_ds.query_confusion_matrix, _table),
        "torchmetrics": _torch(_binary.binary_confusion_matrix),
    },
    "matthews_corrcoef": {
        "rapidstats": _plain(lambda *pair: rapid.confusion_matrix(*pair).mcc),
        "torchmetrics": _torch(_binary.binary_matthews_corrcoef),
    },
    "log_loss": {"polars-ds": _polars(polars_ds.query_log_loss)},
    "brier_score_loss": {"rapidstats": _plain(rapid.brier_loss)},
    "mean_absolute_error": {
        "NumPy": _plain(lambda truth, guess: np.abs(truth - guess).mean()),
        "polars-ds": _polars(polars_ds.query_l1),
        "torchmetrics": _torch(tm.mean_absolute_error),
    },
    "mean_squared_error": {
        "rapidstats": _plain(rapid.mean_squared_error),
        "polars-ds": _polars(polars_ds.query_l2),
        "torchmetrics": _torch(tm.mean_squared_error),
    },
    "root_mean_squared_error": {"rapidstats": _plain(rapid.root_mean_squared_error)},
    "mean_squared_log_error": {
        "polars-ds": _polars(polars_ds.query_msle),
        "torchmetrics": _torch(tm.mean_squared_log_error),
    },
    "mean_absolute_percentage_error": {"polars-ds": _polars(polars_ds.query_mape)},
    "r2_score": {
        "rapidstats": _plain(rapid.r2),
        "polars-ds": _polars(polars_ds.query_r2),
        "torchmetrics": _torch(tm.r2_score),
    },
    "explained_variance_score": {"torchmetrics": _torch(tm.explained_variance)},
}
