"""What the adapters of scikit-learn-style models share."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from sklearn.pipeline import Pipeline

from cvkernel.contract.capabilities import learner_of
from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import adapter_for
from cvkernel.contract.shortcut import FoldSet, Shortcut
from cvkernel_adapters.scikit.cloning import params_of, set_params, unfitted
from cvkernel_adapters.scikit.conventions import OURS, Conventions
from cvkernel_adapters.scikit.estimator_api import AsEstimator, BuiltInLearner
from cvkernel_adapters.scikit.fitted_model import Adapted as Adapted
from cvkernel_adapters.scikit.fitted_model import as_estimator as as_estimator
from cvkernel_adapters.scikit.settings import is_booster, is_estimator
from cvkernel_adapters.shortcuts.matching import advice
from cvkernel_adapters.shortcuts.matching.matcher import match

_OWN_STOP_ROWS = {
    *("eval_set", "eval_X", "eval_y", "eval_sample_weight", "eval_init_score", "eval_group"),
    *("eval_qid", "sample_weight_eval_set", "base_margin_eval_set"),
    *("X_val", "y_val", "sample_weight_val"),
}


class EstimatorLearner(BuiltInLearner):
    """Shows an adapter's model to the shortcuts."""

    adapter: "EstimatorAdapter"

    def __init__(self, adapter: "EstimatorAdapter"):
        super().__init__(adapter)
        self.model, self.has_shortcuts = adapter.model, True
        self.is_seeded = adapter.conventions.seed

    @staticmethod
    def shortcuts(learners: Sequence[Learner], folds: FoldSet) -> list[Shortcut]:
        return match(learners, folds)

    quicker_settings = advice.quicker_settings


class EstimatorAdapter(AsEstimator):
    """Wraps a model that has `get_params` and `set_params`.

    `position` counts the pipeline steps before the model.
    """

    conventions, position = OURS, 0

    def __init__(self, model: Any):
        self.wrap(model)

    def wrap(self, model: Any) -> None:
        """Take an unfitted copy of the model, and read from it whatever the adapter needs."""
        self.model, self.name = unfitted(model), type(model).__name__

    def learner(self) -> Learner:
        """Show the model to the shortcuts."""
        return EstimatorLearner(self)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the model's parameters, under their own names."""
        return dict(self.model.get_params(deep=deep)) if is_estimator(self.model) else {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Return the adapter for the model with other parameters."""
        twin, model = self.__sklearn_clone__(), unfitted(self.model)
        if self.conventions.guard:
            _refuse_unknown(model, params)
        set_params(model, unfitted(dict(params)))
        twin.wrap(model)
        return twin

    def fingerprint(self) -> Any:
        """Return what a checkpoint's key must cover."""
        return self.model


def refuse_stop_rows(params: Mapping[str, Any]) -> None:
    """Refuse validation rows in the fit parameters of any part, which would span the folds."""
    if given := [name for name in params if name.rpartition("__")[2] in _OWN_STOP_ROWS]:
        raise ValueError(
            f"fit_params has {min(given)}, whose rows may be those that a fold is scored on. "
            "Leave it out: stop rows are taken from each training fold."
        )


def _refuse_unknown(model: Any, params: Mapping[str, Any]) -> None:
    """Ask each booster inside a model about its names, since its `set_params` takes any."""
    for name in dict.fromkeys(path.partition("__")[0] for path in params if "__" in path):
        parts = dict(model.steps) if isinstance(model, Pipeline) else model.get_params(deep=True)
        part, own = params.get(name, parts.get(name)), params_of(name, params)
        if is_booster(part):
            adapter_for(part).refuse_unknown(own.keys())
        elif is_estimator(part):
            _refuse_unknown(part, own)


def adapt_as(model: Any, conventions: Conventions, position: int = 0) -> Learner:
    """Return the learner of a model that runs under these conventions, after some steps."""
    adapter = adapter_for(model)
    if isinstance(adapter, EstimatorAdapter):
        adapter = adapter.__sklearn_clone__() if adapter is model else adapter
        adapter.conventions, adapter.position = conventions, position
    return learner_of(adapter)
