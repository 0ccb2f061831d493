"""What the CatBoost, LightGBM and XGBoost adapters share: fitting, predicting and saving."""

import copy
import json
import time
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from cvkernel.contract.fold import TrainingFold
from cvkernel.contract.learner import Learner
from cvkernel.data.predictions import Output
from cvkernel.data.targets import Task, predicts_classes
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.jit import Array
from cvkernel_adapters.boosters.checks import check_job, settle_text
from cvkernel_adapters.boosters.fitted import AdaptedBooster, Boosted, Curves, Stop, overrides
from cvkernel_adapters.boosters.forms import Fitter, Form, forms_to_try, in_form, own_fit
from cvkernel_adapters.boosters.offsets import Shifted, locate, split_offset
from cvkernel_adapters.boosters.rows import Inputs, by_query, copy_rows, split_stops, without_offset
from cvkernel_adapters.boosters.settings import BoosterSettings, Settings
from cvkernel_adapters.scikit.callbacks import reset
from cvkernel_adapters.scikit.estimator_api import BuiltInLearner


class _OffsetLearner(BuiltInLearner):
    def check_new_rows(self, X: Any) -> None:
        split_offset(X, self.adapter.offset, name="X_test")


class BoosterAdapter(BoosterSettings):
    """Fits a booster and predicts by its own methods, and saves it in its framework's format."""

    model_file: ClassVar[str]
    fitter: Fitter = staticmethod(own_fit)

    def learner(self) -> Learner:
        """Hide a model with an offset from the shortcuts, which would learn from its column."""
        return super().learner() if self.offset is None else _OffsetLearner(self)

    def check(
        self, X: Any, task: Task | None, weighted: bool, params: Mapping[str, Any]
    ) -> list[str]:
        """Refuse what would leak, be lost or be a guess, and say which text is read as numbers."""
        return check_job(self, X, task, weighted, params)

    def read_text(self, X: Any, params: Mapping[str, Any]) -> Readings | None:
        """Tell how the text in `X` is read, unless a subclass gets it as it is."""
        return settle_text(self, X, params) if self.is_exact else None

    def fit_fold(self, fold: TrainingFold) -> Boosted:
        """Fit a fresh model, stopping on `fold.stop` if there is one."""
        fold, position = by_query(fold) if self.ranks(fold) else fold, None
        if self.offset is not None:
            position = locate(fold.X, self.offset)
            fold = without_offset(fold, self.offset, self.offset_name)
        fitted = self._try(fold, *forms_to_try(self, fold))
        return replace(fitted, offset=self.offset, offset_position=position)

    def _try(self, fold: TrainingFold, form: Form, *others: Form) -> Boosted:
        """If no form fits, the error's traceback shows why each was turned down."""
        rows = copy_rows(fold) if others and not self.is_exact else fold
        try:
            return self._fit_inputs(rows, in_form(self, rows, *form))
        except self.refusals:
            if not others:
                raise
            return self._try(fold, *others)

    def _fit_inputs(self, fold: TrainingFold, inputs: Inputs) -> Boosted:
        """Fit a fresh model on converted rows, with its own copy of whatever a fit may change."""
        params, fit_params = copy.deepcopy(self.params), dict(fold.params)
        for name in fit_params.keys() & {"callbacks", "eval_metric"}:
            fit_params[name] = copy.deepcopy(fit_params[name])
        for callback in fit_params.get("callbacks") or ():
            reset(callback)
        if self.conventions.seed and self.setting(self.seed_names) is None:
            params[self.seed_names[0]] = fold.seed
        params |= self.aliased(self.thread_names, fold.threads)
        if fold.sample_weight is not None:
            fit_params["sample_weight"] = fold.sample_weight
        started = time.perf_counter()
        with self.conventions.seeded(fold.seed, self.thread_safe):
            model = self.train(fold, inputs, params, fit_params)
        start = fold.params.get(self.start_name)
        return Boosted(
            model,
            inputs.columns,
            fold.classes,
            predicts_classes(fold.task or self.task),
            inputs.has_own_labels,
            0 if start is None or fold.stop is None else self.count_rounds(start),
            seconds=time.perf_counter() - started,
        )

    @abstractmethod
    def train(
        self, fold: TrainingFold, inputs: Inputs, params: Settings, fit_params: Settings
    ) -> Any:
        """Complete both kinds of parameters, build the framework's model, and fit it."""

    @abstractmethod
    def count_rounds(self, start: Any) -> int:
        """Count the rounds of a model to start from, or of the one in a file."""

    @property
    def has_raw_objective(self) -> bool:
        """Whether the objective makes the framework's `predict_proba` return margins."""
        return False

    @property
    def is_one_vs_all(self) -> bool:
        """Whether the objective gives each class a probability of its own, with no common sum."""
        return False

    @property
    def gives_margins(self) -> bool:
        """Whether a classifier has decision values in place of probabilities."""
        is_raw = self.is_classifier and self.has_raw_objective
        return is_raw and not overrides(self.model, "predict_proba")

    @property
    def outputs(self) -> Collection[Output]:
        """What the model's methods give. scikit-learn's scorers get one-vs-all scores unscaled."""
        if self.task == "ranking":
            return {"values"}
        found: set[Output] = {"values", "decision" if self.gives_margins else "proba"}
        if not self.conventions.adapt and hasattr(self.model, "decision_function"):
            found.add("decision")
        return found - {"proba"} if not self.conventions.adapt and self.is_one_vs_all else found

    def predicts_likeliest(self, fitted: Boosted) -> bool:
        """Tell whether the label is the class with the top score, so that one call gives both."""
        return self.is_exact and not self.gives_margins and fitted.has_sorted_classes

    def call(self, model: Any, method: str, X: Any) -> Any:
        """Call one of the model's own methods on converted rows."""
        return getattr(model, method)(X)

    @abstractmethod
    def call_with_offset(self, model: Any, method: str, X: Any, offset: Array) -> Any:
        """As `call`, with each row's offset added on the link scale."""

    def _rows(self, fitted: Boosted, X: Any) -> Any:
        """Convert rows, and set their offsets apart."""
        if fitted.offset is None:
            return self.convert(X, fitted.columns)
        X, offset = split_offset(X, fitted.offset)
        return Shifted(self.convert(X, fitted.columns), offset)

    def _ask(self, fitted: Boosted, method: str, rows: Any) -> Any:
        if fitted.offset is None:
            return self.call(fitted.model, method, rows)
        return self.call_with_offset(fitted.model, method, *rows)

    def probabilities(self, fitted: Boosted, X: Any) -> Array:
        """Return the probabilities of the sorted classes, or of each label, for converted rows."""
        proba = fitted.by_sorted_class(self._ask(fitted, "predict_proba", X))
        if fitted.classes is None:
            return proba
        if len(fitted.classes) == 1:
            return np.ones((len(proba), 1))
        if proba.ndim == 1:
            return np.column_stack([1 - proba, proba])
        if overrides(fitted.model, "predict_proba"):
            return proba
        totals = proba @ np.ones((proba.shape[1], 1), proba.dtype)
        return proba if np.allclose(totals, 1) else proba / totals  # one-vs-all scores

    def margins(self, fitted: Boosted, X: Any) -> Array:
        """Return the decision values of converted rows."""
        if hasattr(fitted.model, "decision_function"):
            scores = fitted.by_sorted_class(self._ask(fitted, "decision_function", X))
        else:
            scores = fitted.by_sorted_class(self._ask(fitted, "predict_proba", X))
            if fitted.classes is not None and scores.shape[1:] == (2,):
                scores = scores[:, 1]  # the other column is 1 minus this one
        is_single = fitted.classes is not None and len(fitted.classes) == 1
        return np.zeros((len(scores), 1)) if is_single else scores

    def predict_fitted(self, fitted: Boosted, X: Any) -> Array:
        """Return values, or a classifier's probabilities or else its margins."""
        X = self._rows(fitted, X)
        if not fitted.is_classifier:
            return np.asarray(self._ask(fitted, "predict", X))
        if not self.gives_margins:
            return self.probabilities(fitted, X)
        scores = self.margins(fitted, X)
        return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

    def respond(self, fitted: Boosted, X: Any, outputs: Collection[Output]) -> dict[Output, Any]:
        """Return labels, probabilities or decision values, with as few calls as give them all."""
        X, wanted = self._rows(fitted, X), set(outputs)
        if "values" in wanted and self.predicts_likeliest(fitted):
            wanted = wanted - {"values"} | {"decision" if self.gives_margins else "proba"}
        found: dict[Output, Any] = {}
        if "proba" in wanted:
            found["proba"] = self.probabilities(fitted, X)
        if "decision" in wanted:
            found["decision"] = self.margins(fitted, X)
        if "values" in wanted:
            found["values"] = fitted.decode(self._ask(fitted, "predict", X))
        return found

    def native(self, fitted: Boosted) -> Any:
        """Return the fold's model."""
        return self.estimator(fitted)

    def estimator(self, fitted: Boosted) -> Any:
        """Return the framework's model, wrapped if it knows other labels or columns than yours."""
        has_same_columns = fitted.columns is None or fitted.columns.changes_nothing
        if has_same_columns and not fitted.is_coded and fitted.offset is None:
            return fitted.model
        return AdaptedBooster(self, fitted, fitted.model, fitted.classes)

    @abstractmethod
    def curves(self, model: Any) -> Curves:
        """Return each metric's value per round, for each set of rows."""

    def fit_each_stop(self, fold: TrainingFold) -> list[Boosted]:
        """Return what stopping on each set of rows alone would find, from one fit if possible."""
        assert fold.stop is not None
        sets = split_stops(fold.stop)
        stops: list[Stop | None] = [None] * len(sets)
        joint = self.follow(fold, stops) if len(sets) > 1 and self.is_exact else None
        curves = {} if joint is None else joint.curves or self.curves(joint.model)
        return [
            self.fit_fold(replace(fold, stop=rows))
            if joint is None or stop is None
            else replace(joint, best_rounds=stop.best, curves=_own_curves(curves, i, stop.run))
            for i, (rows, stop) in enumerate(zip(sets, stops, strict=True))
        ]

    @abstractmethod
    def follow(self, fold: TrainingFold, stops: list[Stop | None]) -> Boosted | None:
        """Fit until no set has patience left, and fill in `stops`. None declines the settings."""

    def refit(self, fold: TrainingFold, stopped: Boosted) -> Boosted:
        """Fit on the whole training fold, for the rounds that the `stopped` fit found."""
        rounds = max(self.best_iteration(stopped) - stopped.start_rounds, 1)
        changes = self.pinned(stopped) | self.aliased(self.round_names, rounds)
        own, passed = (
            self._without_stopping(side).get("callbacks") or []
            for side in (self.params, fold.params)
        )

        def fit_with(callbacks: list[Any]) -> Boosted:
            kept = {"callbacks": [each for each in [*own, *passed] if each in callbacks]}
            rows = replace(fold, params=fold.params | kept) if passed else fold
            return self.fit_without_stopping(rows, own_fit, changes | kept if own else changes)

        def can_run(callback: Any) -> bool:
            with suppress(Exception):
                return bool(fit_with([callback]))
            return False

        try:
            return fit_with([*own, *passed])
        except Exception:
            if not (own or passed):
                raise
        # They all ran in the fit that stopped, so one that fails now needs the stop rows' scores.
        return fit_with(list(filter(can_run, [*own, *passed])))

    def fit_without_stopping(
        self, fold: TrainingFold, fitter: Fitter, changes: Settings | None = None
    ) -> Boosted:
        """Fit with none of the settings that ask for early stopping."""
        twin = copy.copy(self)
        twin.fitter = fitter
        twin.params = self._without_stopping(self.params) | (changes or {})
        if not self.is_exact:  # whose constructor may stop by default
            twin.params |= dict.fromkeys(self.params.keys() & self.stop_names)
        fold = replace(fold, params=self._without_stopping(fold.params))
        return BoosterAdapter.fit_fold(twin, fold)  # a subclass's own might ask for stop rows

    def _without_stopping(self, settings: Mapping[str, Any]) -> Settings:
        kept = {name: value for name, value in settings.items() if name not in self.stop_names}
        if kept.get("callbacks"):
            kept["callbacks"] = list(filterfalse(self.is_stop_callback, kept["callbacks"]))
        return kept

    def pinned(self, stopped: Boosted) -> Settings:
        """Return the settings that would otherwise differ in the refit."""
        return {}

    def best_iteration(self, fitted: Boosted) -> int:
        """Return the rounds with the best score on the stop rows, with a starting model's."""
        return fitted.best_rounds or self.kept_rounds(fitted)

    @abstractmethod
    def kept_rounds(self, fitted: Boosted) -> int:
        """Return the best number of rounds, as the framework's own early stopping found it."""

    def history(self, fitted: Boosted) -> dict[str, list[float]]:
        """Return the training curves."""
        return {
            f"{'train' if rows == 'learn' else 'stop'} {metric}": list(values)
            for rows, metrics in (fitted.curves or self.curves(fitted.model)).items()
            for metric, values in metrics.items()
        }

    @property
    @abstractmethod
    def importance_units(self) -> Mapping[str | None, str]:
        """What the importances measure, by the model's `importance_type`."""

    def importances(self, fitted: Boosted) -> tuple[None, Array, str]:
        """Return the framework's own importance of each column, and its unit. An offset's is 0."""
        found, position = self.feature_importances(fitted.model), fitted.offset_position
        kind = getattr(fitted.model, "importance_type", None)
        unit = self.importance_units.get(kind, "feature_importances_")
        return None, found if position is None else np.insert(found, position, 0), unit

    def feature_importances(self, model: Any) -> Array:
        """Return the importance of each column that the model was fitted on."""
        return np.asarray(model.feature_importances_, np.float64)

    @property
    def saves_natively(self) -> bool:
        """Whether the framework's file holds all that decides a prediction."""
        return self.is_exact and not self.gives_margins

    def save_fitted(self, fitted: Boosted, folder: Path) -> None:
        """Write the model in the framework's own format, or leave it to be pickled."""
        if not self.saves_natively:
            raise NotImplementedError
        self.write(fitted.model, folder / self.model_file)
        # A loaded model may not know the labels, so it is asked again whether it does.
        state = replace(fitted, has_own_labels=False).state()
        state["classes"] = None if fitted.classes is None else fitted.classes.tolist()
        state["importance_type"] = getattr(fitted.model, "importance_type", None)
        (folder / "booster.json").write_text(json.dumps(state, default=str), "utf-8")

    @classmethod
    def load_fitted(cls, folder: Path, trust: bool) -> tuple[Self, Boosted]:
        """Read what `save_fitted` wrote. It runs no code."""
        state = json.loads((folder / "booster.json").read_text("utf-8"))
        template, model = cls.read(folder / cls.model_file, state["is_classifier"])
        if state.get("importance_type"):  # which the frameworks' own formats leave out
            model.importance_type = state["importance_type"]
        return cls(template), Boosted.from_state(model, state)

    def write(self, model: Any, file: Path) -> None:
        """Save the framework's model."""
        model.save_model(str(file))

    @classmethod
    @abstractmethod
    def read(cls, file: Path, is_classifier: bool) -> tuple[Any, Any]:
        """Return an unfitted model of the right kind, and the saved one."""


def _own_curves(curves: Curves, position: int, rounds: int) -> Curves:
    own = sorted(curves.keys() - {"learn"})[position]
    return {
        rows: {metric: values[:rounds] for metric, values in metrics.items()}
        for rows, metrics in curves.items()
        if rows in ("learn", own)
    }
