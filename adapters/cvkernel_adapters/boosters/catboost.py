"""The adapter for CatBoost."""

import copy
import inspect
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import scipy.sparse

from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.data import containers
from cvkernel.data.rows import count_bytes
from cvkernel.data.wording import nearest
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters.boosters import tables
from cvkernel_adapters.boosters.base import BoosterAdapter
from cvkernel_adapters.boosters.catboost_stopping import Follower, patience_of
from cvkernel_adapters.boosters.class_weights import weights_of_present
from cvkernel_adapters.boosters.fitted import Boosted, Curves, Stop
from cvkernel_adapters.boosters.rows import Inputs, lacks_a_class, offset_of, query_ids, split_stops
from cvkernel_adapters.boosters.settings import Settings
from cvkernel_adapters.boosters.tables import Columns, Declared

_CLASS_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiLogloss", "MultiCross", "Focal")
_CUSTOM_LOSSES = ("Cox", "SurvivalAft", "MultiQuantile", "RMSEWithUncertainty")
_LOG_SETTINGS = {"verbose", "silent", "logging_level", "verbose_eval"}
_FEATURE_KINDS = ("cat_features", "text_features", "embedding_features")
_MOVES_WITH_ROUNDS = ("learning_rate", "max_ctr_complexity", "leaf_estimation_iterations")
_BRIEF_SECONDS = 0.5


class _Interrupt:
    """Ends a fit on a worker thread, which Ctrl-C itself doesn't reach."""

    def __init__(self, cancelled: threading.Event):
        self.cancelled = cancelled

    def after_iteration(self, info: Any) -> bool:
        return not self.cancelled.is_set()


class CatBoostAdapter(BoosterAdapter):
    """Cross-validates a CatBoost model. `evaluate` wraps one in this by itself.

    Text columns become categorical features, in which a missing value is a category. The model
    stops early if it has `early_stopping_rounds`, `od_type`, `od_wait`, `od_pval` or
    `use_best_model`.

    `offset` names a column of `X`, or gives its position. That column is no feature: it is added
    on the link scale, in the fit and in every prediction.

    Examples
    --------
    >>> from catboost import CatBoostClassifier
    >>> cvk.adapters.CatBoostAdapter(CatBoostClassifier(early_stopping_rounds=50)).stops_early
    True
    """

    exact_classes = (
        *(catboost.CatBoostClassifier, catboost.CatBoostRegressor),
        *(catboost.CatBoostRanker, catboost.CatBoost),
    )
    refusals = (ValueError, TypeError, catboost.CatBoostError)
    seed_names = ("random_seed", "random_state")
    thread_names = ("thread_count",)
    round_names = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    stop_names = ("early_stopping_rounds", "od_type", "od_wait", "od_pval", "use_best_model")
    ranker_class = catboost.CatBoostRanker
    query_names = ("group_id", "group_weight", "pairs")
    offset_name = "baseline"
    model_file = "model.cbm"
    reads_text = True
    thread_safe = True  # a subclass too, since a pickle for a worker would lose its attributes
    _is_brief = False

    @property
    def _loss(self) -> str:
        return str(self.setting(("loss_function", "objective")))

    @property
    def is_classifier(self) -> bool:
        """What the model's class says, or its loss."""
        is_classifier = isinstance(self.model, catboost.CatBoostClassifier)
        return is_classifier or self._loss.startswith(_CLASS_LOSSES)

    @property
    def custom_objective(self) -> str | None:
        """The loss, if it is for survival, several quantiles, or a mean and a variance."""
        return self._loss if self._loss.startswith(_CUSTOM_LOSSES) else None

    @property
    def exclusive(self) -> bool:
        """Whether a fit takes the whole GPU."""
        return self.params.get("task_type") == "GPU"

    @property
    def is_one_vs_all(self) -> bool:
        """Whether each class has a binary loss of its own."""
        return self._loss.startswith("MultiClassOneVsAll")

    @property
    def saves_natively(self) -> bool:
        """False also for a bare `CatBoost`, which leaves out the link that a regressor applies."""
        return super().saves_natively and type(self.model) is not catboost.CatBoost

    @property
    def _attributes(self) -> Settings:
        """What a subclass keeps beside the parameters, which is lost in CatBoost's own copies."""
        return {name: v for name, v in vars(self.model).items() if name[0] != "_" != name[-1]}

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        return super().fingerprint(), self._attributes

    def build(self, params: Settings) -> Any:
        """Return an unfitted model of the user's class."""
        params, kind = {name: v for name, v in params.items() if v is not None}, type(self.model)
        model = (
            kind(params) if kind.__init__ is catboost.CatBoost.__init__ else super().build(params)
        )
        vars(model).update(copy.deepcopy(self._attributes))
        return model

    def refuse_unknown(self, names: Collection[str]) -> None:
        """Refuse a name that the constructor lacks. A bare `CatBoost` takes a dict of any."""
        if self.is_exact and type(self.model) is not catboost.CatBoost:
            known = inspect.signature(type(self.model)).parameters
            for name in sorted(set(names) - known.keys()):
                raise ValueError(f"{self.name} has no parameter {name!r}.{nearest(name, known)}")

    def is_set_to_stop(self, params: Mapping[str, Any]) -> bool:
        """With `eval_fraction`, CatBoost takes its own stop rows from the training fold."""
        return super().is_set_to_stop(params) and not self.params.get("eval_fraction")

    def declared(self, X: Any, fit_params: Mapping[str, Any]) -> Declared:
        """Find the categorical, text and embedding features."""
        categorical, texts, embeddings = (
            tables.positions(X, named, name) for name, named in self._features(fit_params).items()
        )
        return Declared(categorical, texts + embeddings)

    def _features(self, fit_params: Mapping[str, Any]) -> Settings:
        return {name: fit_params.get(name, self.params.get(name)) for name in _FEATURE_KINDS}

    def needs_codes(self, fold: TrainingFold) -> bool:
        """CatBoost takes any labels."""
        return False

    def convert(self, X: Any, columns: Columns | None) -> Any:
        """Make missing values a category, and a sparse array a matrix: CatBoost refuses both."""
        if columns is None:
            return scipy.sparse.csr_matrix(X) if containers.is_sparse(X) else X
        frame = columns.apply(X, open_ended=True)
        raw = (
            name for name, role in zip(columns.names, columns.roles, strict=True) if role == "raw"
        )
        return frame.fillna(dict.fromkeys(raw, "")) if "raw" in columns.roles else frame

    def train(
        self, fold: TrainingFold, inputs: Inputs, params: Settings, fit_params: Settings
    ) -> Any:
        """Fit quietly, and without writing files."""
        features = self._features(fit_params)
        if inputs.columns is not None:
            features = {name: tables.positions(fold.X, v, name) for name, v in features.items()}
            features["cat_features"] = inputs.columns.categorical
            params |= {name: chosen or None for name, chosen in features.items()}
            fit_params = {name: v for name, v in fit_params.items() if name not in features}
        params = {name: value for name, value in params.items() if value is not None}
        params.setdefault("allow_writing_files", False)
        if not _LOG_SETTINGS & (params.keys() | fit_params.keys()):
            params["logging_level"] = "Silent"
        if np.ndim(fold.y) == 2 and self._loss in ("None", "RMSE") and "objective" not in params:
            params["loss_function"] = "MultiLogloss" if self.is_classifier else "MultiRMSE"
        if fold.classes is not None:
            _fit_class_settings(params, fold)
        if self.ranks(fold):
            fit_params.pop("sample_weight", None)
            fit_params |= _query_params(fold)
        if inputs.stops:
            sets = [self._stop_rows(stop, features, fold) for stop in inputs.stops]
            fit_params["eval_set"] = sets if len(sets) > 1 else sets[0]
        if self._needs_interrupt(fold, params):
            own = fit_params.get("callbacks") or ()
            fit_params["callbacks"] = [*own, _Interrupt(fold.cancelled)]
        model = self.build(params)
        self.fitter(model, inputs.X, inputs.y, fit_params)
        return model

    def _stop_rows(self, stop: StopRows, features: Settings, fold: TrainingFold) -> Any:
        """Return a pair, which a subclass can read, or the pool that anything more needs."""
        beside = _query_params(stop) if self.ranks(fold) else {"weight": stop.sample_weight}
        beside["baseline"] = offset_of(stop)
        if not self.is_exact and all(values is None for values in beside.values()):
            return stop.X, stop.y
        return catboost.Pool(stop.X, stop.y, thread_count=fold.threads, **beside, **features)

    def _needs_interrupt(self, fold: TrainingFold, params: Settings) -> bool:
        """CatBoost copies its history for each callback, which many quick rounds can't afford."""
        rounds = next((params[name] for name in self.round_names if name in params), 1000)
        is_cheap = rounds <= 300 + count_bytes(fold.X) / 1600
        return (
            is_cheap
            and not self._is_brief
            and self.interruptible
            and not self.exclusive
            and threading.current_thread() is not threading.main_thread()
        )

    def follow(self, fold: TrainingFold, stops: list[Stop | None]) -> Boosted | None:
        """Follow the usual detector, which waits some rounds for a better score."""
        assert fold.stop is not None
        patience = patience_of(self.params, fold.params)
        targets = (np.asarray(rows.y) for rows in split_stops(fold.stop))
        # Stop rows with one target value would change the learning rate that CatBoost picks.
        if patience is None or any((y == y[0]).all() for y in targets):
            return None
        rounds = self.setting(self.round_names) or 1000
        follower = Follower(stops, patience, self.params.get("eval_metric"), rounds, fold.cancelled)
        joint = replace(self.fit_without_stopping(fold, follower.fit), curves=follower.curves)
        stops[:] = [stop and stop._replace(best=stop.best + joint.start_rounds) for stop in stops]
        return joint

    def refit(self, fold: TrainingFold, stopped: Boosted) -> Boosted:
        """Spare a brief fit the callback for Ctrl-C, which would queue for the GIL each round."""
        twin = copy.copy(self)
        twin._is_brief = stopped.seconds < _BRIEF_SECONDS
        return BoosterAdapter.refit(twin, fold, stopped)

    def kept_rounds(self, fitted: Boosted) -> int:
        """Return the rounds that CatBoost keeps, which it counts from `best_model_min_trees`."""
        best = fitted.model.get_best_iteration()
        if best is None or self.params.get("best_model_min_trees"):
            return int(fitted.model.tree_count_)
        return int(best) + 1 + fitted.start_rounds

    def count_rounds(self, start: Any) -> int:
        """Count the rounds of a model to start from, or of the one in a file."""
        is_file = isinstance(start, str | Path)
        return int((catboost.CatBoost().load_model(str(start)) if is_file else start).tree_count_)

    def pinned(self, stopped: Boosted) -> Settings:
        """Keep the values that CatBoost chose for the long run."""
        chosen = stopped.model.get_all_params()
        names = [
            name
            for name in _MOVES_WITH_ROUNDS
            if name != "learning_rate" or "eta" not in self.params
        ]
        return {name: chosen[name] for name in names if name in chosen}

    def call(self, model: Any, method: str, X: Any) -> Any:
        """Call the model's own method. A bare `CatBoost` has to be told what to predict."""
        options: Settings = {"thread_count": usable_cores()} if self.is_exact else {}
        if self.is_classifier and not isinstance(model, catboost.CatBoostClassifier):
            kind = "Class" if method == "predict" else "Probability"
            return model.predict(X, prediction_type=kind, **options)
        return getattr(model, method)(X, **options)

    def call_with_offset(self, model: Any, method: str, X: Any, offset: Array) -> Any:
        """Predict a pool that has the offset as its baseline."""
        pool = catboost.Pool(
            X,
            baseline=offset,
            cat_features=model.get_cat_feature_indices(),
            text_features=model.get_text_feature_indices(),
            embedding_features=model.get_embedding_feature_indices(),
            thread_count=usable_cores(),
        )
        return self.call(model, method, pool)

    def curves(self, model: Any) -> Curves:
        """Return each metric's value per round."""
        return dict(model.get_evals_result())

    @property
    def importance_units(self) -> Mapping[str | None, str]:
        """CatBoost has one kind."""
        return {None: "% of the change in predictions"}

    def feature_importances(self, model: Any) -> Array:
        """Return each column's importance. A loaded model has to compute them again."""
        found = model.feature_importances_
        kind = "PredictionValuesChange"  # a ranker's default would need the training rows
        return np.asarray(found if np.ndim(found) else model.get_feature_importance(type=kind))

    @classmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Load CatBoost's own format."""
        kind = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
        return kind(), kind().load_model(str(file))


def _query_params(rows: TrainingFold | StopRows) -> Settings:
    """CatBoost's ranker takes each query's weight once for each of its rows."""
    weights = {} if rows.sample_weight is None else {"group_weight": rows.sample_weight}
    return {"group_id": query_ids(rows), **weights}


def _in_catboost_order(labels: list[Any]) -> list[Any]:
    """CatBoost sorts text as numbers if all of it reads as numbers."""
    with suppress(ValueError):
        return sorted(labels, key=float)
    return labels


def _fit_class_settings(params: Settings, fold: TrainingFold) -> None:
    """Cut the settings that have an entry per class down to the classes of this fold."""
    assert fold.classes is not None and fold.all_classes is not None
    present, known = fold.classes.tolist(), fold.all_classes.tolist()
    usual, weights = _in_catboost_order(present), params.get("class_weights")
    is_complete = isinstance(weights, Mapping) and weights.keys() == set(known)
    # The keys of a dict of weights order the classes, as `class_names` does.
    named: Any = params.get("class_names", weights if is_complete else _in_catboost_order(known))
    order = [label for label in named if label in present]
    if "class_names" in params or (is_complete and order != usual):
        params["class_names"] = order
    if weights is not None and not isinstance(weights, Mapping):
        if len(weights) != len(named):
            raise ValueError(f"class_weights has {len(weights)} weights for {len(named)} classes.")
        weights = dict(zip(named, weights, strict=True))
    if weights is not None:
        by_label = dict(zip(present, weights_of_present(fold, weights), strict=True))
        params["class_weights"] = [by_label[label] for label in params.get("class_names", usual)]
    metrics = str([params.get("eval_metric"), params.get("custom_metric")])
    if lacks_a_class(fold) and "MultiClass" in metrics and "objective" not in params:
        params.setdefault("loss_function", "MultiClass")
    params.pop("classes_count", None)
