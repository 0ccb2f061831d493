"""The adapter for LightGBM."""

import copy
import inspect
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import narwhals as nw
import numpy as np
from scipy.special import expit

from cvkernel.contract.fold import StopRows, TrainingFold
from cvkernel.data import containers
from cvkernel.data.targets import Task
from cvkernel.data.wording import nearest
from cvkernel.kernels.jit import Array
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters.boosters import tables
from cvkernel_adapters.boosters.base import BoosterAdapter
from cvkernel_adapters.boosters.class_weights import weights_of_present
from cvkernel_adapters.boosters.fitted import Boosted, Curves, Stop, overrides
from cvkernel_adapters.boosters.rows import Inputs, lacks_a_class, offset_of, query_ids
from cvkernel_adapters.boosters.settings import Settings
from cvkernel_adapters.boosters.tables import Columns, Declared

_HAS_EVAL_X = "eval_X" in inspect.signature(lightgbm.LGBMModel.fit).parameters
_WIDE, _MANY_THREADS = 50, 16
_OBJECTIVE_NAMES = ("objective_type", "app", "application", "loss", "objective")
_ONE_VS_ALL = ("multiclassova", "multiclass_ova", "ova", "ovr")
_MULTICLASS = ("multiclass", "softmax", *_ONE_VS_ALL)
_PROBABILISTIC = (None, "binary", "cross_entropy", "xentropy", *_MULTICLASS)


class LightGBMAdapter(BoosterAdapter):
    """Cross-validates a LightGBM model. `evaluate` wraps one in this by itself.

    It takes text columns, any column names and any labels. The model stops early if it has
    `early_stopping_round` or an alias of it, or a `lightgbm.early_stopping` callback.

    `offset` names a column of `X`, or gives its position. That column is no feature: it is added
    on the link scale, in the fit and in every prediction.

    Examples
    --------
    >>> from lightgbm import LGBMRegressor
    >>> cvk.adapters.LightGBMAdapter(LGBMRegressor(early_stopping_round=20)).stops_early
    True
    """

    exact_classes = (
        *(lightgbm.LGBMClassifier, lightgbm.LGBMRegressor),
        *(lightgbm.LGBMRanker, lightgbm.LGBMModel),
    )
    refusals = (ValueError, TypeError, lightgbm.basic.LightGBMError)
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
    ranker_class = lightgbm.LGBMRanker
    query_names = ("group",)
    offset_name = "init_score"
    model_file = "model.txt"
    forbidden_in_names = '",:[]{} '
    reads_float32 = False

    @property
    def is_classifier(self) -> bool:
        """What the model's class says."""
        return isinstance(self.model, lightgbm.LGBMClassifier)

    @property
    def exclusive(self) -> bool:
        """Whether a fit takes the whole GPU."""
        return str(self.setting(("device_type", "device"))).lower() in ("gpu", "cuda")

    @property
    def _objective(self) -> Any:
        objective = self.setting(_OBJECTIVE_NAMES)
        return objective.lower() if isinstance(objective, str) else objective

    @property
    def has_raw_objective(self) -> bool:
        """Whether the objective is the user's own, or one for regression."""
        return self._objective not in _PROBABILISTIC

    @property
    def is_one_vs_all(self) -> bool:
        """Whether each class has a binary model of its own."""
        return self._objective in _ONE_VS_ALL

    @property
    def saves_natively(self) -> bool:
        """False also with `pred_early_stop`, which a loaded booster would not apply."""
        return super().saves_natively and not self.params.get("pred_early_stop")

    def is_stop_callback(self, callback: Any) -> bool:
        """Recognise the framework's early stopping callback."""
        return hasattr(callback, "stopping_rounds")

    def refuse_unknown(self, names: Collection[str]) -> None:
        """Refuse a misspelt name, which LightGBM would ignore."""
        if new := set(names) - self.params.keys():
            aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
            known = {*self.params, *(alias for group in aliases.values() for alias in group)}
            for name in sorted(new - known):
                raise ValueError(f"LightGBM has no parameter {name!r}.{nearest(name, known)}")

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        """Also refuse an offset for a forest, whose raw scores are sums where it needs means."""
        kinds = map(self.params.get, ("boosting_type", "boosting", "boost"))
        if self.offset is not None and {"rf", "random_forest"} & set(kinds):
            raise ValueError("LightGBM's random forest takes no offset. Use another boosting_type.")
        return super().check(X, task, weighted, params)

    def declared(self, X: Any, fit_params: Mapping[str, Any]) -> Declared:
        """Find the columns of `categorical_feature`."""
        named = fit_params.get("categorical_feature", "auto")
        if tables.is_plain(X) or isinstance(named, str):
            return Declared()
        return Declared(tables.positions(X, named, "categorical_feature"))

    def can_try(self, X: Any) -> bool:
        """LightGBM aborts the process on a Polars or Arrow column that holds no plain numbers."""
        if containers.is_pandas(X) or not containers.is_table(X):
            return True
        kinds = nw.from_native(X, eager_only=True).schema.values()
        return all(kind.is_numeric() and kind != nw.Decimal for kind in kinds)

    def needs_codes(self, fold: TrainingFold) -> bool:
        """Codes are faster, and stop rows need them. scikit-learn's names keep the labels."""
        return self.conventions.adapt or fold.stop is not None

    def convert(self, X: Any, columns: Columns | None) -> Any:
        """Also make sparse counts floats, the only sparse values that LightGBM takes."""
        if containers.is_sparse(X) and X.dtype.kind != "f":
            return X.astype(np.float64)
        return super().convert(X, columns)

    def train(
        self, fold: TrainingFold, inputs: Inputs, params: Settings, fit_params: Settings
    ) -> Any:
        """Fit quietly, and the same way each time."""
        if not {"verbose", "verbosity"} & params.keys():
            params["verbose"] = -1
        if not {"force_row_wise", "force_col_wise"} & params.keys() and self.conventions.seed:
            params[_layout(inputs.X, fold.threads)] = True  # or a timing race would pick one
        if inputs.columns and not isinstance(fit_params.get("categorical_feature", "auto"), str):
            fit_params["categorical_feature"] = inputs.columns.categorical
        if fold.classes is not None:
            self._fit_class_settings(params, fold, inputs.has_own_labels)
        if inputs.stops:
            fit_params |= self._stop_params(inputs.stops)
            _for_each_stop_set(fit_params, fold, inputs)
        if self.ranks(fold):
            fit_params["group"] = np.bincount(query_ids(fold))
            if inputs.stops:
                fit_params["eval_group"] = [np.bincount(query_ids(stop)) for stop in inputs.stops]

        def interrupt(state: Any) -> None:
            if fold.cancelled.is_set():
                raise lightgbm.callback.EarlyStopException(state.iteration, [])

        if self.interruptible:
            fit_params["callbacks"] = [*(fit_params.get("callbacks") or ()), interrupt]
        model = self.build(params)
        self.fitter(model, inputs.X, inputs.y, fit_params)
        return model

    def _fit_class_settings(self, params: Settings, fold: TrainingFold, by_label: bool) -> None:
        """Cut the settings that count or name the classes down to those of this fold."""
        assert fold.classes is not None
        if isinstance(params.get("class_weight"), Mapping):
            weights = weights_of_present(fold, params["class_weight"])
            labels = fold.classes.tolist() if by_label else range(len(weights))
            params["class_weight"] = dict(zip(labels, weights, strict=True))
        metrics = str(self.setting(("metric", "metrics", "metric_types")))
        has_multiclass_metric = "multi" in metrics or "auc_mu" in metrics
        if lacks_a_class(fold) and has_multiclass_metric and self._objective is None:
            params["objective"] = "multiclass"
        is_multiclass = self._objective in _MULTICLASS or params.get("objective") in _MULTICLASS
        counts = [name for name in ("num_class", "num_classes") if (params.get(name) or 1) > 1]
        if counts or (is_multiclass and len(fold.classes) <= 2):
            params |= dict.fromkeys(counts or ["num_class"], max(len(fold.classes), 2))

    def _stop_params(self, stops: list[StopRows]) -> Settings:
        """Only `eval_set` encodes labels, and a subclass's `fit` may know no other name."""
        found: Settings = {"eval_set": [(stop.X, stop.y) for stop in stops]}
        if _HAS_EVAL_X and self.is_exact:
            found = dict(
                zip(("eval_X", "eval_y"), zip(*found["eval_set"], strict=True), strict=True)
            )
        if stops[0].sample_weight is not None:
            found["eval_sample_weight"] = [stop.sample_weight for stop in stops]
        if self.offset is not None:
            found["eval_init_score"] = list(map(offset_of, stops))
        return found

    def follow(self, fold: TrainingFold, stops: list[Stop | None]) -> Boosted | None:
        """Give each set its own copy of LightGBM's early stopping callback."""
        own = list(fold.params.get("callbacks") or ())
        patiences = [self.params[name] for name in self.stop_names if self.params.get(name)]
        is_dart = "dart" in map(self.params.get, ("boosting_type", "boosting", "boost"))
        usual = type(lightgbm.early_stopping(1))
        if fold.params.get("eval_names"):  # by which the sets could not be told apart
            return None
        if is_dart or len(patiences) + len(own) != 1 or any(type(c) is not usual for c in own):
            return None
        stopper = (
            own[0]
            if own
            else lightgbm.early_stopping(
                patiences[0],
                first_metric_only=self.params.get("first_metric_only", False),
                verbose=False,
                min_delta=self.params.get("early_stopping_min_delta", 0.0),
            )
        )

        def fitter(model: Any, X: Any, y: Any, fit_params: Settings) -> None:
            watch = partial(_watch, [copy.deepcopy(stopper) for _ in stops], stops)
            watch.order = stopper.order  # type: ignore[attr-defined]  # after the scores are recorded
            model.fit(X, y, **fit_params | {"callbacks": [*fit_params["callbacks"], watch]})

        return self.fit_without_stopping(fold, fitter)

    def refit(self, fold: TrainingFold, stopped: Boosted) -> Boosted:
        """Also shorten each schedule that lists a value per round."""
        rounds = self.best_iteration(stopped) - stopped.start_rounds
        callbacks = [_shortened(own, rounds) for own in fold.params.get("callbacks") or ()]
        params = fold.params | {"callbacks": callbacks} if callbacks else fold.params
        return super().refit(replace(fold, params=params), stopped)

    def kept_rounds(self, fitted: Boosted) -> int:
        """Return the rounds with the best score on the stop rows, with a starting model's."""
        return int(fitted.model.best_iteration_ or fitted.model.n_estimators_)

    def count_rounds(self, start: Any) -> int:
        """Count the rounds of a model to start from, or of the one in a file."""
        is_file = isinstance(start, str | Path)
        booster = lightgbm.Booster(model_file=start) if is_file else _booster(start)
        return int(booster.current_iteration())

    def predicts_likeliest(self, fitted: Boosted) -> bool:
        """True also with the user's own objective, for which LightGBM predicts no labels."""
        has_no_labels = callable(self._objective) and not overrides(self.model, "predict")
        return has_no_labels or super().predicts_likeliest(fitted)

    def call(self, model: Any, method: str, X: Any) -> Any:
        """Call the model's own method. A loaded one is a bare booster, with only `predict`."""
        if not self.is_exact:
            return super().call(model, method, X)
        own = model.predict if isinstance(model, lightgbm.Booster) else getattr(model, method)
        return own(X, num_threads=usable_cores())

    def call_with_offset(self, model: Any, method: str, X: Any, offset: Array) -> Any:
        """Apply the objective's link here, since LightGBM predicts without an `init_score`."""
        raw = model.predict(X, raw_score=True, num_threads=usable_cores()) + offset
        if method == "decision_function":
            return raw
        values = _inverse_link(
            _booster(model).dump_model(num_iteration=1).get("objective", ""), raw
        )
        if method == "predict" and self.is_classifier:
            return model.classes_[(values > 0.5).astype(np.intp)]
        return values

    def curves(self, model: Any) -> Curves:
        """Return each metric's value per round."""
        return dict(model.evals_result_)

    @property
    def importance_units(self) -> Mapping[str | None, str]:
        """LightGBM's are totals."""
        return {None: "number of splits", "split": "number of splits", "gain": "total gain"}

    def feature_importances(self, model: Any) -> Array:
        """Return each column's importance, of the model's `importance_type`."""
        if not isinstance(model, lightgbm.Booster):
            return super().feature_importances(model)
        kind = getattr(model, "importance_type", "split")
        return np.asarray(model.feature_importance(kind), np.float64)

    def write(self, model: Any, file: Path) -> None:
        """Save LightGBM's text format."""
        file.write_text(_booster(model).model_to_string(), "utf-8")

    @classmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Load LightGBM's text format, which gives a `Booster`."""
        kind = lightgbm.LGBMClassifier if is_classifier else lightgbm.LGBMRegressor
        return kind(), lightgbm.Booster(model_str=file.read_text("utf-8"))


def _for_each_stop_set(fit_params: Settings, fold: TrainingFold, inputs: Inputs) -> None:
    """Give every set the class weights that the user wrote for one, and for the labels of `y`."""
    if not (given := fit_params.get("eval_class_weight")):
        return
    weights = given[0]
    if isinstance(weights, Mapping) and not inputs.has_own_labels:
        weights = dict(enumerate(weights_of_present(fold, weights)))
    fit_params["eval_class_weight"] = [weights] * len(inputs.stops)


def _layout(X: Any, threads: int) -> str:
    """Name the faster way to build histograms. By rows, each thread needs a copy of them all."""
    is_wide = not containers.is_sparse(X) and math.prod(getattr(X, "shape", ())[1:]) >= _WIDE
    return "force_col_wise" if is_wide or threads > _MANY_THREADS else "force_row_wise"


def _inverse_link(objective: str, raw: Array) -> Array:
    """`objective` is as a model file spells it, such as "binary sigmoid:1"."""
    name, *options = objective.split(" ")
    if name in ("poisson", "gamma", "tweedie"):
        return np.asarray(np.exp(raw))
    if name in ("binary", "cross_entropy"):
        slope = float(options[0].removeprefix("sigmoid:")) if name == "binary" else 1.0
        return np.asarray(expit(slope * raw))
    if name == "cross_entropy_lambda":
        return np.asarray(np.logaddexp(0, raw))
    return np.asarray(raw * np.abs(raw)) if "sqrt" in options else raw


def _watch(stoppers: list[Any], stops: list[Stop | None], state: Any) -> None:
    """Show each set's scores to its own callback, and end the fit once all have asked for that."""
    for i in (i for i, stop in enumerate(stops) if stop is None):
        scores = [score for score in state.evaluation_result_list if score[0] == f"valid_{i}"]
        try:
            stoppers[i](replace(state, evaluation_result_list=scores))
        except lightgbm.callback.EarlyStopException as stopped:
            stops[i] = Stop(stopped.best_iteration + 1, state.iteration - state.begin_iteration + 1)
    if None not in stops:
        raise lightgbm.callback.EarlyStopException(state.iteration, [])


def _booster(model: Any) -> Any:
    return getattr(model, "booster_", model)


def _shortened(callback: Any, rounds: int) -> Any:
    if type(callback) is not type(lightgbm.reset_parameter()):
        return callback
    cut = {name: v[:rounds] if isinstance(v, list) else v for name, v in callback.kwargs.items()}
    return lightgbm.reset_parameter(**cut)
