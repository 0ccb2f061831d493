"""The adapter for LightGBM."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.targets import TaskHint
from cvkernel.data.wording import nearest
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters import tables
from cvkernel_adapters.booster import Boosted, BoosterAdapter
from cvkernel_adapters.class_weights import weights_of_present
from cvkernel_adapters.tables import Columns

_HAS_EVAL_X = "eval_X" in inspect.signature(lightgbm.LGBMModel.fit).parameters


class LightGBMAdapter(BoosterAdapter):
    """Cross-validates a LightGBM model. `evaluate` wraps one in this by itself.

    It takes text columns, any column names and any labels. The model stops early if it has
    `early_stopping_round` or an alias of it, or a `lightgbm.early_stopping` callback.

    Examples
    --------
    >>> from lightgbm import LGBMRegressor
    >>> cvk.adapters.LightGBMAdapter(LGBMRegressor(early_stopping_round=20)).stops_early
    True
    """

    seed_names = ("random_state", "seed", "random_seed")
    thread_names = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads")
    round_names = (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "num_tree", "num_trees"),
        *("num_round", "num_rounds", "nrounds", "num_boost_round", "max_iter"),
    )
    stop_names = (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    )
    model_file = "model.txt"
    forbidden_in_names = '",:[]{} '

    @property
    def task(self) -> TaskHint | None:
        """What the model's class says."""
        return "classification" if isinstance(self.model, lightgbm.LGBMClassifier) else "regression"

    def is_stop_callback(self, callback: Any) -> bool:
        """Recognise the framework's early stopping callback."""
        return hasattr(callback, "stopping_rounds")

    def with_params(self, params: Mapping[str, Any]) -> Any:
        """Refuse a misspelt name, which LightGBM would ignore."""
        aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
        known = {*self.params, *(alias for names in aliases.values() for alias in names)}
        for name in params.keys() - known:
            raise ValueError(f"LightGBM has no parameter {name!r}.{nearest(name, known)}")
        return super().with_params(params)

    def learn_columns(
        self, X: Any, params: dict[str, Any], fit_params: dict[str, Any]
    ) -> Columns | None:
        """Add the text columns to any declared categorical features."""
        declared = fit_params.get("categorical_feature", "auto")
        if tables.is_plain(X) or isinstance(declared, str):
            return super().learn_columns(X, params, fit_params)
        chosen = tables.positions(X, declared, "categorical_feature")
        columns = tables.learn_columns(X, self.forbidden_in_names, categorical=chosen)
        fit_params["categorical_feature"] = columns.categorical
        return columns

    def convert(self, X: Any, columns: Columns | None) -> Any:
        """Also make sparse counts floats, the only sparse values that LightGBM takes."""
        if containers.is_sparse(X) and X.dtype.kind != "f":
            return X.astype(np.float64)
        return super().convert(X, columns)

    def train(
        self,
        fold: TrainingFold,
        params: dict[str, Any],
        fit_params: dict[str, Any],
        columns: Columns | None,
    ) -> Any:
        """Fit on each label's position, which is faster, and which the stop rows need.

        scikit-learn's names keep the labels where they can, to return the model that it would.
        """
        y = fold.y if self.sklearn_compat and fold.stop is None else fold.encode(fold.y)
        if not {"verbose", "verbosity"} & params.keys():
            params["verbose"] = -1
        if not {"force_row_wise", "force_col_wise"} & params.keys() and not self.sklearn_compat:
            params["force_col_wise"] = True  # otherwise a race between the two picks one
        if fold.classes is not None:
            if isinstance(params.get("class_weight"), Mapping):
                weights = weights_of_present(fold, params["class_weight"])
                labels = fold.classes.tolist() if y is fold.y else range(len(weights))
                params["class_weight"] = dict(zip(labels, weights, strict=True))
            if (params.get("num_class") or 1) > 1:
                params["num_class"] = max(len(fold.classes), 2)
        if fold.stop is not None:
            stop = {
                "eval_X": self.convert(fold.stop.X, columns),
                "eval_y": fold.encode(fold.stop.y),
            }
            fit_params |= stop if _HAS_EVAL_X else {"eval_set": [tuple(stop.values())]}
            if fold.stop.sample_weight is not None:
                fit_params["eval_sample_weight"] = [fold.stop.sample_weight]

        def interrupt(state: Any) -> None:
            if fold.cancelled.is_set():
                raise lightgbm.callback.EarlyStopException(state.iteration, [])

        fit_params["callbacks"] = [*copy.deepcopy(fit_params.get("callbacks") or ()), interrupt]
        fit_params.setdefault("sample_weight", fold.sample_weight)
        model = type(self.model)(**params)
        return model.fit(self.convert(fold.X, columns), y, **fit_params)

    def best_iteration(self, fitted: Boosted) -> int:
        """Return the number of rounds with the best score on the stop rows."""
        return int(fitted.model.best_iteration_ or fitted.model.n_estimators_)

    def scores(self, fitted: Boosted, X: Any) -> Array:
        """Predict through the booster, which is all that a loaded model has."""
        scores = np.asarray(_booster(fitted.model).predict(X, num_threads=usable_cores()))
        if fitted.is_classifier and scores.ndim == 2:  # one-vs-all scores don't sum to 1
            scores /= scores.sum(axis=1, keepdims=True)
        return scores

    def curves(self, model: Any) -> Mapping[str, Mapping[str, Sequence[float]]]:
        """Return each metric's value per round."""
        return dict(model.evals_result_)

    def importances(self, fitted: Boosted) -> tuple[None, Array]:
        """Return each column's importance, of the model's `importance_type`."""
        kind = getattr(fitted.model, "importance_type", "split")
        return None, _booster(fitted.model).feature_importance(kind).astype(np.float64)

    def write(self, model: Any, file: Path) -> None:
        """Save LightGBM's text format."""
        file.write_text(_booster(model).model_to_string(), "utf-8")

    @classmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Load LightGBM's text format, which gives a `Booster`."""
        kind = lightgbm.LGBMClassifier if is_classifier else lightgbm.LGBMRegressor
        return kind(), lightgbm.Booster(model_str=file.read_text("utf-8"))


def _booster(model: Any) -> Any:
    return getattr(model, "booster_", model)
