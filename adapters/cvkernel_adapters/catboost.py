"""The adapter for CatBoost."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import scipy.sparse

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.rows import count_bytes
from cvkernel.data.targets import Task, TaskHint
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters import tables
from cvkernel_adapters.booster import Boosted, BoosterAdapter
from cvkernel_adapters.class_weights import weights_of_present
from cvkernel_adapters.tables import Columns

_CLASS_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiLogloss", "MultiCross", "Focal")
_LOG_SETTINGS = {"verbose", "silent", "logging_level", "verbose_eval"}
_MOVES_WITH_ROUNDS = ("learning_rate", "max_ctr_complexity", "leaf_estimation_iterations")


class _Interrupt:
    """Ends a fit on a worker thread, which Ctrl-C itself doesn't reach."""

    def __init__(self, cancelled: threading.Event):
        self.cancelled = cancelled

    def after_iteration(self, info: Any) -> bool:
        return not self.cancelled.is_set()


class CatBoostAdapter(BoosterAdapter):
    """Cross-validates a CatBoost model. `evaluate` wraps one in this by itself.

    Text columns become categorical features, and their gaps a category. The model stops early if
    it has `early_stopping_rounds`, `od_type`, `od_wait`, `od_pval` or `use_best_model`.

    Examples
    --------
    >>> from catboost import CatBoostClassifier
    >>> cvk.adapters.CatBoostAdapter(CatBoostClassifier(early_stopping_rounds=50)).stops_early
    True
    """

    seed_names = ("random_seed", "random_state")
    thread_names = ("thread_count",)
    round_names = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    stop_names = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
    model_file = "model.cbm"

    @property
    def task(self) -> TaskHint | None:
        """What the model's class says, or its loss."""
        loss = str(self.setting(("loss_function", "objective")))
        is_classifier = isinstance(self.model, catboost.CatBoostClassifier)
        return "classification" if is_classifier or loss.startswith(_CLASS_LOSSES) else "regression"

    @property
    def exclusive(self) -> bool:
        """Whether a fit takes the whole GPU."""
        return self.params.get("task_type") == "GPU"

    def check(self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]) -> None:
        """Also refuse categorical features that `X` lacks."""
        super().check(X, task, weighted, params)
        if X is not None and self.params.get("cat_features") is not None:
            tables.positions(X, self.params["cat_features"], "cat_features")

    def learn_columns(
        self, X: Any, params: dict[str, Any], fit_params: dict[str, Any]
    ) -> Columns | None:
        """Add the text columns to the declared categorical features."""
        given = {
            name: fit_params.pop(name, params.pop(name, None))
            for name in ("cat_features", "text_features", "embedding_features")
        }
        if tables.is_plain(X) and (given["cat_features"] is None or not isinstance(X, np.ndarray)):
            params["cat_features"] = given["cat_features"]
            return None
        declared, texts, embeddings = (tables.positions(X, v, name) for name, v in given.items())
        columns = tables.learn_columns(
            X, categorical=declared, raw=texts + embeddings, reads_text=True
        )
        found = columns.categorical, texts, embeddings
        params |= {name: chosen for name, chosen in zip(given, found, strict=True) if chosen}
        return columns

    def convert(self, X: Any, columns: Columns | None) -> Any:
        """Make gaps a category, and a sparse array a matrix: CatBoost refuses both."""
        if columns is None:
            return scipy.sparse.csr_matrix(X) if containers.is_sparse(X) else X
        frame = columns.apply(X, open_ended=True)
        raw = (
            name for name, role in zip(columns.names, columns.roles, strict=True) if role == "raw"
        )
        return frame.fillna(dict.fromkeys(raw, "")) if "raw" in columns.roles else frame

    def train(
        self,
        fold: TrainingFold,
        params: dict[str, Any],
        fit_params: dict[str, Any],
        columns: Columns | None,
    ) -> Any:
        """Fit quietly, and without writing files."""
        params = {name: value for name, value in params.items() if value is not None}
        params.setdefault("allow_writing_files", False)
        if not _LOG_SETTINGS & (params.keys() | fit_params.keys()):
            params["logging_level"] = "Silent"
        if (
            np.ndim(fold.y) == 2
            and params.get("loss_function", "RMSE") == "RMSE"
            and "objective" not in params
        ):
            params["loss_function"] = "MultiRMSE" if self.task == "regression" else "MultiLogloss"
        if fold.classes is not None:
            _fit_class_settings(params, fold)
        if fold.stop is not None:
            features = {
                name: value
                for name, value in params.items()
                if name.endswith("_features") and name != "ignored_features"
            }
            stop_X = self.convert(fold.stop.X, columns)
            fit_params["eval_set"] = catboost.Pool(
                stop_X,
                fold.stop.y,
                weight=fold.stop.sample_weight,
                thread_count=fold.threads,
                **features,
            )
        if self._needs_interrupt(fold, params):
            fit_params["callbacks"] = [*fit_params.get("callbacks", ()), _Interrupt(fold.cancelled)]
        if fold.sample_weight is not None:
            fit_params["sample_weight"] = fold.sample_weight
        kind = type(self.model)
        model = kind(params) if kind is catboost.CatBoost else kind(**params)
        return model.fit(self.convert(fold.X, columns), fold.y, **fit_params)

    def _needs_interrupt(self, fold: TrainingFold, params: dict[str, Any]) -> bool:
        """CatBoost copies its history for each callback, which many quick rounds can't afford."""
        rounds = next((params[name] for name in self.round_names if name in params), 1000)
        is_cheap = rounds <= 300 + count_bytes(fold.X) / 1600
        return (
            is_cheap
            and not self.exclusive
            and threading.current_thread() is not threading.main_thread()
        )

    def best_iteration(self, fitted: Boosted) -> int:
        """Return the number of rounds with the best score on the stop rows."""
        best = fitted.model.get_best_iteration()
        return int(fitted.model.tree_count_ if best is None else best + 1)

    def pinned(self, stopped: Boosted) -> dict[str, Any]:
        """Keep the values that CatBoost chose for the long run."""
        chosen = stopped.model.get_all_params()
        names = [
            name
            for name in _MOVES_WITH_ROUNDS
            if name != "learning_rate" or "eta" not in self.params
        ]
        return {name: chosen[name] for name in names if name in chosen}

    def scores(self, fitted: Boosted, X: Any) -> Array:
        """Predict, with the classes in sorted order."""
        model, threads = fitted.model, usable_cores()
        if not fitted.is_classifier:
            return np.asarray(model.predict(X, thread_count=threads))
        proba = np.asarray(model.predict(X, prediction_type="Probability", thread_count=threads))
        if fitted.classes is None:
            return proba
        if not np.allclose(proba.sum(axis=1), 1):  # one-vs-all scores
            proba /= proba.sum(axis=1, keepdims=True)
        return (
            proba[:, np.argsort(model.classes_)] if len(model.classes_) == proba.shape[1] else proba
        )

    def curves(self, model: Any) -> Mapping[str, Mapping[str, Sequence[float]]]:
        """Return each metric's value per round."""
        return dict(model.get_evals_result())

    def importances(self, fitted: Boosted) -> tuple[None, Array]:
        """Return each column's importance. A loaded model has to compute them again."""
        found = fitted.model.feature_importances_
        return None, np.asarray(found if np.ndim(found) else fitted.model.get_feature_importance())

    @classmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Load CatBoost's own format."""
        kind = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
        return kind(), kind().load_model(str(file))


def _fit_class_settings(params: dict[str, Any], fold: TrainingFold) -> None:
    """Cut the settings that have an entry per class down to the classes of this fold."""
    assert fold.classes is not None and fold.all_classes is not None
    present, known = fold.classes.tolist(), fold.all_classes.tolist()
    weights = params.get("class_weights")
    if weights is not None and not isinstance(weights, Mapping):
        named = params.get("class_names", known)
        if len(weights) != len(named):
            raise ValueError(f"class_weights has {len(weights)} weights for {len(named)} classes.")
        weights = dict(zip(named, weights, strict=True))
    if "class_names" in params:
        params["class_names"] = [label for label in params["class_names"] if label in present]
    if weights is not None:
        by_label = dict(zip(present, weights_of_present(fold, weights), strict=True))
        params["class_weights"] = [by_label[label] for label in params.get("class_names", present)]
    params.pop("classes_count", None)
