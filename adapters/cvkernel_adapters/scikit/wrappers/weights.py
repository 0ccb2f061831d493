"""Get `sample_weight` to every model that should have it, or refuse before any fit."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from cvkernel.data.options import takes_keyword
from cvkernel_adapters.scikit import settings
from cvkernel_adapters.scikit.base import adapt_as
from cvkernel_adapters.scikit.conventions import OURS
from cvkernel_adapters.scikit.methods import variants
from cvkernel_adapters.scikit.pipelines.resampling import is_resampler
from cvkernel_adapters.scikit.wrappers.members import is_search, known_fit

_WEIGH_MEMBERS = (
    *("Voting", "StackingClassifier", "StackingRegressor", "Calibrated", "MultiOutput"),
    *("RegressorChain", "RANSAC", "AdaBoostClassifier"),
)
"""The wrappers that hand `sample_weight`, under that name, to each estimator that they hold."""


def weight_name(model: Any) -> str:
    """Name the weights after the last step of a pipeline, also one inside a search."""
    if known_fit(model) == "Pipeline":
        name, last = model.steps[-1]
        return f"{name}__{weight_name(last)}"
    inner = _gets_all_params(model)
    return "sample_weight" if inner is None else weight_name(inner)


def _gets_all_params(model: Any) -> Any:
    """Return the estimator that a wrapper passes any fit parameter on to, if it has one."""
    if known_fit(model) == "TransformedTargetRegressor":
        return model.regressor
    return model.estimator if _searches(model) or known_fit(model) == "RFE" else None


def _searches(model: Any) -> bool:
    """Tell whether it is any library's search that leaves `sample_weight` to its estimator."""
    has_space = any(hasattr(model, name) for name in (*settings.SPACES, "param_space"))
    is_other = has_space and settings.is_estimator(getattr(model, "estimator", None))
    is_open = is_other and takes_keyword(model.fit, "step__sample_weight")
    return is_search(model) or (is_open and not has_fit_parameter(model, "sample_weight"))


def _members(model: Any) -> list[Any]:
    if not (known_fit(model) or "").startswith(_WEIGH_MEMBERS):
        return []
    held = settings.walk(settings.settings_of(model), lambda part: False)
    return [member for member in held if not isinstance(member, FrozenEstimator)]


def members_to_rename_for(wrapper: Any) -> list[Any]:
    """List the members, such as pipelines, that don't take weights as the wrapper passes them."""
    return [part for part in _members(wrapper) if not has_fit_parameter(part, "sample_weight")]


def require_weights(model: Any) -> None:
    """Refuse a model in which weights would be dropped, or would fail a fit."""
    kind = known_fit(model)
    if kind == "Pipeline":
        for sampler in filter(is_resampler, (step for _, step in model.steps)):
            raise ValueError(
                f"sample_weight can't follow the rows through {type(sampler).__name__} here. Drop "
                "the weights, or make that pipeline the outermost model, and tune it with `search`."
            )
        require_weights(model.steps[-1][1])
    elif is_search(model):
        for candidate in variants(model):
            require_weights(candidate)
    elif (inner := _gets_all_params(model)) is not None:
        require_weights(inner)
    elif members := _members(model):
        for member in members:
            adapt_as(member, OURS).check(None, None, True, {})
    elif not _takes_weights(model):
        raise ValueError(
            f"{type(model).__name__} takes no sample_weight. Drop the weights, or the model."
        )


def _takes_weights(model: Any) -> bool:
    # scikit-learn's other wrappers have a **params that is only for metadata routing.
    if known_fit(model) in (None, "TransformedTargetRegressor", "FrozenEstimator"):
        return takes_keyword(model.fit, "sample_weight")
    return bool(has_fit_parameter(model, "sample_weight"))


def require_routed_weights(model: Any) -> None:
    """Refuse weights that metadata routing would give to no estimator."""
    if not isinstance(get_routing_for_object(model), MetadataRouter):
        require_weights(model)
        return
    try:
        process_routing(model, "fit", sample_weight=[1.0])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"With metadata routing on, {type(model).__name__} refuses sample_weight: {error}"
        ) from error
