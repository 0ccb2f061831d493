"""The adapter for XGBoost."""

import copy
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.containers import column_names
from cvkernel.data.targets import TaskHint
from cvkernel.kernels.jit import Array
from cvkernel_adapters import tables
from cvkernel_adapters.booster import Boosted, BoosterAdapter
from cvkernel_adapters.tables import Columns

_FORESTS = (xgboost.XGBRFClassifier, xgboost.XGBRFRegressor)


class _Interrupt(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    def __init__(self, cancelled: threading.Event):
        self.cancelled = cancelled

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return self.cancelled.is_set()


class XGBoostAdapter(BoosterAdapter):
    """Cross-validates an XGBoost model. `evaluate` wraps one in this by itself.

    It takes text columns, any column names and any labels. The model stops early if it has
    `early_stopping_rounds`, or an `EarlyStopping` among its `callbacks`.

    Examples
    --------
    >>> from xgboost import XGBClassifier
    >>> cvk.adapters.XGBoostAdapter(XGBClassifier(early_stopping_rounds=20)).stops_early
    True
    """

    seed_names = ("random_state", "seed")
    thread_names = ("n_jobs", "nthread")
    round_names = ("n_estimators",)
    stop_names = ("early_stopping_rounds",)
    model_file = "model.ubj"
    forbidden_in_names = "[]<"

    @property
    def task(self) -> TaskHint | None:
        """What the model's class says."""
        return "classification" if isinstance(self.model, xgboost.XGBClassifier) else "regression"

    def is_stop_callback(self, callback: Any) -> bool:
        """Recognise the framework's early stopping callback."""
        return isinstance(callback, xgboost.callback.EarlyStopping)

    def learn_columns(
        self, X: Any, params: dict[str, Any], fit_params: dict[str, Any]
    ) -> Columns | None:
        """Give the constraints by position, since a column's name may change."""
        constraints = params.get("monotone_constraints")
        if isinstance(constraints, Mapping) and containers.is_table(X):
            tables.positions(X, constraints, "monotone_constraints")
            params["monotone_constraints"] = tuple(
                constraints.get(name, 0) for name in column_names(X)
            )
        return super().learn_columns(X, params, fit_params)

    def train(
        self,
        fold: TrainingFold,
        params: dict[str, Any],
        fit_params: dict[str, Any],
        columns: Columns | None,
    ) -> Any:
        """Fit on each label's position, since XGBoost needs labels from 0 with no gap."""
        if columns is not None and columns.categorical:
            params["enable_categorical"] = True
        if fold.classes is not None and str(params.get("objective")).startswith("multi:"):
            params |= {"objective": "multi:softprob", "num_class": max(len(fold.classes), 2)}
        if fold.stop is not None:
            fit_params["eval_set"] = [
                (self.convert(fold.stop.X, columns), fold.encode(fold.stop.y))
            ]
            if fold.stop.sample_weight is not None:
                fit_params["sample_weight_eval_set"] = [fold.stop.sample_weight]
        own = params.get("callbacks")
        if not isinstance(self.model, _FORESTS):  # which take no callbacks
            params["callbacks"] = [*copy.deepcopy(own or ()), _Interrupt(fold.cancelled)]
        model = type(self.model)(**params)
        fit_params = {"verbose": False, "sample_weight": fold.sample_weight} | fit_params
        model.fit(self.convert(fold.X, columns), fold.encode(fold.y), **fit_params)
        model.callbacks = own
        return model

    def best_iteration(self, fitted: Boosted) -> int:
        """Return the number of rounds with the best score on the stop rows."""
        return int(fitted.model.best_iteration) + 1

    def scores(self, fitted: Boosted, X: Any) -> Array:
        """Predict values or probabilities."""
        return np.asarray(
            (fitted.model.predict_proba if fitted.is_classifier else fitted.model.predict)(X)
        )

    def curves(self, model: Any) -> Mapping[str, Mapping[str, Sequence[float]]]:
        """Return each metric's value per round."""
        return dict(getattr(model, "evals_result_", {}))

    def write(self, model: Any, file: Path) -> None:
        """Also save the value that stands for a gap, which XGBoost's format leaves out."""
        super().write(model, file)
        file.with_name("missing.txt").write_text(repr(float(model.missing)), "ascii")

    @classmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Load XGBoost's own format."""
        kind = xgboost.XGBClassifier if is_classifier else xgboost.XGBRegressor
        model = kind(
            enable_categorical=True, missing=float(file.with_name("missing.txt").read_text("ascii"))
        )
        model.load_model(file)
        return kind(), model
