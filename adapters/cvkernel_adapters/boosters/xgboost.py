"""The adapter for XGBoost."""

import copy
import json
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.data import containers
from cvkernel.data.columns import beyond_float32, refuse_cells
from cvkernel.data.kinds import as_pandas
from cvkernel.data.options import takes_keyword
from cvkernel.data.targets import Task
from cvkernel.data.wording import nearest
from cvkernel.kernels.jit import Array
from cvkernel_adapters.boosters import tables
from cvkernel_adapters.boosters.base import BoosterAdapter
from cvkernel_adapters.boosters.fitted import Boosted, Curves, Stop
from cvkernel_adapters.boosters.rows import (
    Inputs,
    lacks_a_class,
    offset_of,
    query_ids,
    query_weights,
)
from cvkernel_adapters.boosters.settings import Settings
from cvkernel_adapters.boosters.tables import Columns, Declared

_FORESTS = (xgboost.XGBRFClassifier, xgboost.XGBRFRegressor)
_PROBABILISTIC = ("binary:logistic", "binary:hinge", "reg:logistic", "multi:")
_IMPORTANCES = {
    None: "mean gain per split",
    "gain": "mean gain per split",
    "weight": "splits",
    "cover": "mean cover per split",
    "total_gain": "total gain",
    "total_cover": "total cover",
}
_NATIVE_NAMES = (
    "eta alpha lambda lambda_bias min_split_loss updater refresh_leaf process_type sample_type "
    "normalize_type rate_drop one_drop skip_drop feature_selector top_k tweedie_variance_power "
    "huber_slope quantile_alpha expectile_alpha aft_loss_distribution aft_loss_distribution_scale "
    "ndcg_exp_gain num_class num_target seed seed_per_iteration nthread max_cached_hist_node "
    "sparse_threshold boost_from_average disable_default_eval_metric"
)
"""The parameters that XGBoost takes, but that its scikit-learn classes don't list."""


class _Interrupt(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    def __init__(self, cancelled: threading.Event):
        self.cancelled = cancelled

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return self.cancelled.is_set()


class _CompareNamesOnce(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    """Keeps XGBoost from comparing the same column names again in each round, which can cost more.

    A release that renames its private method goes on comparing them.
    """

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        vars(model).setdefault("_assign_dmatrix_features", lambda *_, **__: None)
        return False

    def after_training(self, model: Any) -> Any:
        vars(model).pop("_assign_dmatrix_features", None)
        return model


class _Follower(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    """Shows each set's curves to its own copy of a stopper, until all have asked to stop."""

    def __init__(self, stopper: Any, stops: list[Stop | None]):
        self.stoppers, self.stops = [copy.deepcopy(stopper) for _ in stops], stops
        self.latest = [Stop(0, 0)] * len(stops)

    def before_training(self, model: Any) -> Any:
        for stopper in self.stoppers:
            stopper.before_training(model)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        for i in (i for i, stop in enumerate(self.stops) if stop is None):
            # A stopper keeps its best round on the model.
            model.set_attr(best_iteration=str(self.latest[i].best - 1))
            log = {"validation_0": evals_log[f"validation_{i}"]}
            is_done = self.stoppers[i].after_iteration(model, epoch, log)
            self.latest[i] = Stop(model.best_iteration + 1, epoch + 1)
            self.stops[i] = self.latest[i] if is_done else None
        return None not in self.stops

    def after_training(self, model: Any) -> Any:
        self.stops[:] = self.latest
        return model


class XGBoostAdapter(BoosterAdapter):
    """Cross-validates an XGBoost model. `evaluate` wraps one in this by itself.

    It takes text columns, any column names and any labels. The model stops early if it has
    `early_stopping_rounds`, or an `EarlyStopping` among its `callbacks`.

    `offset` names a column of `X`, or gives its position. That column is no feature: it is added
    on the link scale, in the fit and in every prediction.

    Examples
    --------
    >>> from xgboost import XGBClassifier
    >>> cvk.adapters.XGBoostAdapter(XGBClassifier(early_stopping_rounds=20)).stops_early
    True
    """

    exact_classes = (
        *(xgboost.XGBClassifier, xgboost.XGBRegressor, xgboost.XGBRanker, xgboost.XGBModel),
        *_FORESTS,
    )
    refusals = (ValueError, TypeError, KeyError, NotImplementedError)  # the last two for Arrow
    seed_names = ("random_state", "seed")
    thread_names = ("n_jobs", "nthread")
    round_names = ("n_estimators",)
    stop_names = ("early_stopping_rounds",)
    ranker_class = xgboost.XGBRanker
    query_names = ("qid", "group")
    offset_name = "base_margin"
    start_name = "xgb_model"
    model_file = "model.ubj"
    forbidden_in_names = "[]<"

    @property
    def is_classifier(self) -> bool:
        """What the model's class says."""
        return isinstance(self.model, xgboost.XGBClassifier)

    @property
    def custom_objective(self) -> str | None:
        """The objective, if it is for survival or for several quantiles."""
        objective, levels = str(self.params.get("objective")), self.params.get("quantile_alpha", ())
        has_several = objective == "reg:quantileerror" and np.size(levels) > 1
        return objective if has_several or objective.startswith("survival:") else None

    @property
    def exclusive(self) -> bool:
        """Whether a fit takes the whole GPU."""
        is_gpu = str(self.params.get("device")).startswith(("cuda", "gpu"))
        return is_gpu or self.params.get("tree_method") == "gpu_hist"

    @property
    def has_raw_objective(self) -> bool:
        """Whether the objective has no link to probabilities, as with "binary:logitraw"."""
        objective = self.params.get("objective")
        return isinstance(objective, str) and not objective.startswith(_PROBABILISTIC)

    def read_params(self, model: Any) -> Settings:
        """Leave the user's generator alone: XGBoost draws a seed from it in `get_params`."""
        twin = copy.copy(model)
        twin.random_state = copy.deepcopy(model.random_state)
        return super().read_params(twin)

    def refuse_unknown(self, names: Collection[str]) -> None:
        """Refuse a misspelt name, of which XGBoost would only warn."""
        known = {*self.params, *_NATIVE_NAMES.split()}
        for name in sorted(set(names) - known) if self.conventions.guard else ():
            if not name.startswith("lambdarank_"):
                raise ValueError(f"XGBoost has no parameter {name!r}.{nearest(name, known)}")

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        """Also refuse an infinity in a table, of which XGBoost would not name the column."""
        is_checked = self.conventions.guard and self.is_exact and containers.is_table(X)
        for name, column in as_pandas(X).items() if is_checked else ():
            if column.dtype.kind != "f":
                continue
            values = column.to_numpy(float, na_value=np.nan)
            if (bad := beyond_float32(values) & (values != self.model.missing)).any():
                advice = "XGBoost can't take it. Make it a missing value, or clip it."
                refuse_cells(column, bad, f"X[{name!r}]", "infinite or huge", advice)
        return super().check(X, task, weighted, params)

    def is_stop_callback(self, callback: Any) -> bool:
        """Recognise the framework's early stopping callback."""
        return isinstance(callback, xgboost.callback.EarlyStopping)

    def declared(self, X: Any, fit_params: Mapping[str, Any]) -> Declared:
        """Find the columns that `feature_types` calls categories."""
        kinds = self.params.get("feature_types")
        return Declared([i for i, kind in enumerate(() if kinds is None else kinds) if kind == "c"])

    def train(
        self, fold: TrainingFold, inputs: Inputs, params: Settings, fit_params: Settings
    ) -> Any:
        """Fit quietly."""
        if inputs.columns is not None:
            _fit_column_settings(params, fold.X, inputs.columns)
        if fold.classes is not None:
            self._fit_class_settings(params, fold)
        if stops := inputs.stops:
            fit_params["eval_set"] = [(stop.X, stop.y) for stop in stops]
            if stops[0].sample_weight is not None:
                fit_params["sample_weight_eval_set"] = [stop.sample_weight for stop in stops]
            if self.offset is not None:
                fit_params["base_margin_eval_set"] = list(map(offset_of, stops))
        if self.ranks(fold):
            inputs = inputs._replace(X=_without_qid(inputs.X))
            fit_params |= _query_params(fold, stops)
        if "eval_set" in fit_params and takes_keyword(self.model.fit, "verbose"):
            fit_params.setdefault("verbose", False)
        own = params.get("callbacks")
        if self.interruptible and not isinstance(self.model, _FORESTS):  # which take no callbacks
            params["callbacks"] = [*(own or ()), _Interrupt(fold.cancelled)]
            # Any other callback might copy the unfinished model, or show it other rows.
            if all(type(each) is xgboost.callback.EarlyStopping for each in own or ()):
                params["callbacks"].append(_CompareNamesOnce())
        model = self.build(params)
        self.fitter(model, inputs.X, inputs.y, fit_params)
        model.callbacks = own
        return model

    def _fit_class_settings(self, params: Settings, fold: TrainingFold) -> None:
        """Keep a multiclass job multiclass in a fold with two classes, if a setting needs that."""
        assert fold.classes is not None
        metrics, objective = str(params.get("eval_metric")), params.get("objective")
        needs_classes = self.stops_early and ("mlogloss" in metrics or "merror" in metrics)
        if str(objective).startswith("multi:") or (
            needs_classes and lacks_a_class(fold) and not callable(objective)
        ):
            params["num_class"] = max(len(fold.classes), 2)
            if lacks_a_class(fold):  # the same model as softprob, whose predict gives a matrix here
                params["objective"] = "multi:softmax"

    def follow(self, fold: TrainingFold, stops: list[Stop | None]) -> Boosted | None:
        """Give each set its own copy of XGBoost's early stopping callback."""
        own, usual = list(self.params.get("callbacks") or ()), xgboost.callback.EarlyStopping
        if patience := self.params.get("early_stopping_rounds"):
            own.append(usual(rounds=patience))
        if len(own) != 1 or type(own[0]) is not usual or isinstance(self.model, _FORESTS):
            return None

        def fitter(model: Any, X: Any, y: Any, fit_params: Settings) -> None:
            model.callbacks = [_Follower(own[0], stops), *model.callbacks]
            model.fit(X, y, **fit_params)

        return self.fit_without_stopping(fold, fitter)

    def kept_rounds(self, fitted: Boosted) -> int:
        """Return the rounds with the best score on the stop rows, with a starting model's."""
        best = getattr(fitted.model, "best_iteration", None)  # which a refit lacks
        return self.count_rounds(fitted.model) if best is None else int(best) + 1

    def count_rounds(self, start: Any) -> int:
        """Count the rounds of a model to start from, or of the one in a file."""
        own = start.get_booster() if isinstance(start, xgboost.XGBModel) else start
        return int(xgboost.Booster(model_file=own).num_boosted_rounds())

    def call_with_offset(self, model: Any, method: str, X: Any, offset: Array) -> Any:
        """Pass the offset as the base margin."""
        return getattr(model, method)(X, base_margin=offset)

    def curves(self, model: Any) -> Curves:
        """Return each metric's value per round."""
        return dict(getattr(model, "evals_result_", {}))

    @property
    def importance_units(self) -> Mapping[str | None, str]:
        """XGBoost scales each kind to add up to one."""
        if self.params.get("booster") == "gblinear":
            return dict.fromkeys((None, "weight"), "coefficient, scaled to add up to 1")
        return {kind: f"share of the {text}" for kind, text in _IMPORTANCES.items()}

    def write(self, model: Any, file: Path) -> None:
        """Also save the number that stands for a missing value, which XGBoost's format lacks."""
        super().write(model, file)
        file.with_name("missing.txt").write_text(repr(float(model.missing)), "ascii")

    @classmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Load XGBoost's own format, into the kind of model that wrote it."""
        saved = bytearray(file.read_bytes())  # XGBoost can't open a long path on Windows
        written = json.loads(xgboost.Booster(model_file=saved).attr("scikit_learn") or "{}")
        is_ranker = written.get("_estimator_type") == "ranker"
        kind = xgboost.XGBClassifier if is_classifier else xgboost.XGBRegressor
        kind = xgboost.XGBRanker if is_ranker else kind
        model = kind(
            enable_categorical=True, missing=float(file.with_name("missing.txt").read_text("ascii"))
        )
        model.load_model(saved)
        return kind(), model


def _without_qid(X: Any) -> Any:
    """XGBoost never reads a column of this name as a feature, and refuses it beside `qid=`."""
    return X.drop(columns="qid", errors="ignore") if containers.is_pandas(X) else X


def _query_params(fold: TrainingFold, stops: list[StopRows]) -> Settings:
    """XGBoost's ranker takes a weight per query."""
    found: Settings = {"qid": query_ids(fold)}
    if stops:
        found["eval_set"] = [(_without_qid(stop.X), stop.y) for stop in stops]
        found["eval_qid"] = list(map(query_ids, stops))
    if fold.sample_weight is not None:
        found["sample_weight"] = query_weights(fold)
        if stops:
            found["sample_weight_eval_set"] = list(map(query_weights, stops))
    return found


def _fit_column_settings(params: Settings, X: Any, columns: Columns) -> None:
    """Allow categories, and give the constraints the names that the columns now have."""

    def renamed(setting: str, names: Any) -> list[str]:
        return [columns.names[position] for position in tables.positions(X, names, setting)]

    if columns.categorical:
        params["enable_categorical"] = True
    if not containers.is_table(X):
        return
    signs, groups = params.get("monotone_constraints"), params.get("interaction_constraints")
    if isinstance(signs, Mapping):
        names = renamed("monotone_constraints", signs)
        params["monotone_constraints"] = dict(zip(names, signs.values(), strict=True))
    if groups is not None and not isinstance(groups, str):
        params["interaction_constraints"] = [
            renamed("interaction_constraints", group) for group in groups
        ]
