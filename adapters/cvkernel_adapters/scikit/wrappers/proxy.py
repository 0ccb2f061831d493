"""An estimator that takes a part's place inside a wrapper, and fits it through its learner.

That gives a booster text columns and labels, and a pipeline a plain `sample_weight`. After the
fit the part is put back, unless its input or its labels must go on being converted.
"""

import re
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from cvkernel.contract.fold import TrainingFold
from cvkernel.data import containers
from cvkernel.data.kinds import column_kinds
from cvkernel.data.predictions import METHOD_OUTPUTS
from cvkernel.data.text.readings import Readings
from cvkernel.kernels.threads import usable_cores
from cvkernel_adapters.boosters.fitted import AdaptedBooster
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.base import Adapted, adapt_as, as_estimator
from cvkernel_adapters.scikit.cloning import unfitted
from cvkernel_adapters.scikit.conventions import SCIKIT_LEARN, Conventions
from cvkernel_adapters.scikit.histogram import is_histogram_booster
from cvkernel_adapters.scikit.pipelines.resampling import with_targets

_SAFE_NAME = re.compile(r"[\w.-]+")


def needs_proxy(booster: Any, X: Any, y: Any) -> bool:
    """Tell whether a wrapper might fail to copy a booster, or to fit it on these rows."""
    if is_histogram_booster(booster):
        return containers.is_table(X) and set(column_kinds(X)) != {"numbers"}
    return not (_takes_as_it_is(booster, X, y) and _can_be_cloned(booster))


def _takes_as_it_is(booster: Any, X: Any, y: Any) -> bool:
    """Tell whether a booster's own `fit` is sure to take these columns and labels."""
    if containers.is_pandas(X) and X.ndim == 2:
        names = list(map(str, X.columns))
        is_named = len(set(names)) == len(names) and all(map(_SAFE_NAME.fullmatch, names))
        is_plain = is_named and all(map(containers.is_plain_number, X.dtypes))
    else:
        is_plain = isinstance(X, np.ndarray) and containers.is_plain_number(X.dtype)
    # These may put CatBoost's classes out of the sorted order, which wrappers assume.
    if settings.comes_from(booster, "catboost"):
        return is_plain and not booster.get_params().keys() & {"class_names", "class_weights"}
    if not (is_plain and settings.comes_from(booster, "xgboost") and is_classifier(booster)):
        return is_plain
    labels = np.unique(np.asarray(y)).tolist()
    return bool(labels == list(range(len(labels))))


def _can_be_cloned(booster: Any) -> bool:
    """Tell whether a wrapper can copy it. CatBoost with a list among its settings fails that."""
    try:
        clone(booster)
    except RuntimeError:
        return False
    return True


class MemberProxy(BaseEstimator):  # type: ignore[misc]
    """Has the parameters, tags and methods of `model`, and once fitted those of `estimator_`.

    `readings` tells which text columns of the whole data set hold numbers.
    """

    def __init__(self, model: Any, readings: Readings, conventions: Conventions):
        self.model, self._readings, self._conventions = model, readings, conventions

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit a copy of the model, with the seed and the threads that it has."""
        is_booster = settings.is_booster(self.model)
        if is_booster and not needs_proxy(self.model, X, y):
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            self.estimator_ = unfitted(self.model).fit(X, y, **weights, **params)
            return self
        learner = adapt_as(self.model, self._conventions).given(params)
        fold = TrainingFold(
            X,
            y,
            None if sample_weight is None else np.asarray(sample_weight),
            threads=learner.threads or usable_cores(),
            params=params,
            text_readings=lambda: self._readings,
        )
        fold = with_targets(fold, y, learner.task)
        fitted = learner.fit(fold)
        self.estimator_ = as_estimator(learner, fitted, fold.classes)
        # Other rows may need a conversion that these did not, and wrappers assume sorted classes.
        if is_booster and (fitted.columns is not None or not fitted.has_sorted_classes):
            self.estimator_ = AdaptedBooster(learner.adapter, fitted, fitted.model, fold.classes)
        return self

    def released(self) -> Any:
        """Return the part itself, fitted or not, if it can do without a proxy."""
        part = vars(self).get("estimator_", self.model)
        return self if isinstance(part, Adapted) else part

    def state(self) -> dict[str, Any]:
        """Return what is stored. A search's scorer may keep a proxy that was never fitted."""
        return {"model": self.model, "estimator": vars(self).get("estimator_")}

    @classmethod
    def from_state(cls, model: Any, estimator: Any) -> Self:
        """Undo `state`."""
        proxy = cls(model, Readings(), SCIKIT_LEARN)
        if estimator is not None:
            proxy.estimator_ = estimator
        return proxy

    def get_params(self, deep: bool = True) -> Any:
        """Return the model's parameters, so that a search finds them under their own names."""
        return self.model.get_params(deep=deep)

    def set_params(self, **params: Any) -> Self:
        """Set the model's parameters."""
        self.model.set_params(**params)
        return self

    def get_metadata_routing(self) -> Any:
        """Return what the model asks for."""
        return get_routing_for_object(self.model)

    def __sklearn_clone__(self) -> Self:
        return type(self)(unfitted(self.model), self._readings, self._conventions)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "model" not in vars(self):
            raise AttributeError(name)
        part = vars(self).get("estimator_", self.model)
        # A wrapper chooses among the booster's own methods, before the fit and again after it.
        is_extra = name in METHOD_OUTPUTS and not hasattr(self.model, name)
        # The booster may know the columns by other names.
        if isinstance(part, Adapted) and (is_extra or name == "feature_names_in_"):
            raise AttributeError(name)
        return getattr(part, name)

    def __repr__(self) -> str:
        return f"MemberProxy({self.model!r})"
