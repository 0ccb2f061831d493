"""Convert and bin one training fold once, and fit any number of a booster's candidates on it."""

import sys
from dataclasses import dataclass
from typing import Any

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.rows import count_rows
from cvkernel_adapters.shortcuts.matching.declaration import class_name

_CATBOOST_SAMPLE = 200_000
"""Past this many rows, CatBoost bins a sample that depends on its own shuffle."""


@dataclass(eq=False)
class BinnedFold:
    """A fold with its converted table and its bins, which the first fit makes.

    The candidates may differ only in settings that leave the bins alone. The fold may have stop
    rows. One fit at a time may use it.
    """

    fold: TrainingFold
    bins: Any
    inputs: Any = None


def bin_fold(adapter: Any, fold: TrainingFold) -> BinnedFold:
    """Return the fold, ready for candidates like this one."""
    kinds = {"lightgbm": _LightGBMBins, "xgboost": _XGBoostBins, "catboost": _CatBoostBins}
    return BinnedFold(fold, kinds[class_name(adapter.model).partition(".")[0]]())


def fit_binned(adapter: Any, binned: BinnedFold) -> Any:
    """Return what the adapter's own `fit` would give on the fold."""
    if binned.inputs is not None:
        return adapter.fit_inputs(binned.fold, binned.inputs, binned.bins.fit)
    binned.inputs, fitted = adapter.convert_and_fit(binned.fold, binned.bins.fit)
    return fitted


def least_leaf(params: dict[str, Any]) -> int:
    """Return LightGBM's fewest rows per leaf. Fit the largest first, whose bins may serve all."""
    return int(params.get("min_data_in_leaf") or params.get("min_child_samples") or 0)


class _LightGBMBins:
    """Keeps the data sets of an ordinary fit, and trains the later models on them.

    LightGBM drops the columns that no split could use, given the fewest rows per leaf. So the bins
    serve a smaller number only if none was dropped, and never a larger one.
    """

    def __init__(self) -> None:
        self.first: Any = None
        self.sets: list[Any] = []
        self.leaves = range(0)

    def fit(self, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        least = least_leaf(vars(model))
        if least in self.leaves:
            self._train(model, fit_params["callbacks"])
            return

        def keep(state: Any) -> None:
            self.sets = [state.model.train_set, *state.model.valid_sets]

        self.sets, self.leaves = [], range(0)
        model.fit(X, y, **fit_params | {"callbacks": [*fit_params["callbacks"], keep]})
        has_all = all(map(self.sets[0].feature_num_bin, range(model.n_features_)))
        self.first, self.leaves = model, range(0 if has_all else least, least + 1)
        for data in self.sets:  # or LightGBM would refuse a smaller number
            data.params = data.params | {"min_child_samples": 0, "min_data_in_leaf": 0}

    def _train(self, model: Any, callbacks: list[Any]) -> None:
        """Do what is left of `LGBMModel.fit` once it has its data sets."""
        lightgbm = sys.modules["lightgbm"]
        learnt = {name: v for name, v in vars(self.first).items() if "_" in (name[0], name[-1])}
        vars(model).update(learnt, _other_params=model._other_params)
        params, curves = model._process_params("fit"), dict[str, Any]()
        params["metric"] = self.first.booster_.params["metric"]
        booster = lightgbm.train(
            params,
            self.sets[0],
            model.n_estimators,
            self.sets[1:],
            callbacks=[*callbacks, lightgbm.record_evaluation(curves)],
        )
        model._Booster, model._evals_result = booster, curves
        model._best_iteration, model._best_score = booster.best_iteration, booster.best_score


class _XGBoostBins:
    """Hands each model's own `fit` the matrices that the first one made."""

    def __init__(self) -> None:
        self.matrices: dict[tuple[int, bool], Any] = {}

    def fit(self, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        create = model._create_dmatrix

        def shared(ref: Any, **arguments: Any) -> Any:
            key = id(arguments["data"]), ref is None  # the data is kept, so its id stays its own
            if key not in self.matrices:
                self.matrices[key] = create(ref=ref, **arguments), arguments["data"]
            return self.matrices[key][0]

        model._create_dmatrix = shared
        try:
            model.fit(X, y, **fit_params)
        finally:
            del model._create_dmatrix


class _CatBoostBins:
    """Fits on one pool, which is quantised wherever that gives the bins of an ordinary fit."""

    def __init__(self) -> None:
        self.pool: Any = None

    def fit(self, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        params, weights = model.get_params(), fit_params.pop("sample_weight", None)
        if self.pool is None:
            pool = sys.modules["catboost"].Pool(
                X,
                y,
                params.get("cat_features"),
                weight=weights,
                thread_count=params.get("thread_count", -1),
            )
            if count_rows(X) <= _CATBOOST_SAMPLE and not containers.is_sparse(X):
                pool.quantize(border_count=params.get("border_count"))
            self.pool = pool
        model.fit(self.pool, **fit_params)
