"""Share out `groups` and `params` among the fits, the splitter and the scorers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sklearn
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing


@dataclass(frozen=True)
class Metadata:
    """The keyword arguments for each fit, for the splitter, and for the scorers."""

    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, Any] = field(default_factory=dict)
    is_routed: bool = False

    @classmethod
    def routed(cls, router: Any, params: Mapping[str, Any]) -> "Metadata":
        """Let scikit-learn's metadata routing share out `params`."""
        shares = process_routing(router, "fit", **params)
        parts = (("estimator", "fit"), ("splitter", "split"), ("scorer", "score"))
        fit, split, score = (
            dict(shares[owner][method]) if owner in shares else {} for owner, method in parts
        )
        return cls(fit, split, score, is_routed=True)


def routing_is_on() -> bool:
    """Tell whether scikit-learn's metadata routing is enabled."""
    return bool(sklearn.get_config()["enable_metadata_routing"])


def function_metadata(
    owner: str,
    estimator: Any,
    cv: Any,
    groups: Any,
    params: Mapping[str, Any] | None,
    scoring: Any = False,
) -> Metadata:
    """Share out the `groups` and `params` of one of the functions. False stands for no scorer."""
    if not routing_is_on():
        return Metadata(dict(params or {}), {"groups": groups})
    if groups is not None:
        raise ValueError('With metadata routing on, pass groups as params={"groups": groups}.')
    if not params:
        return Metadata({}, {})
    consumers = {"estimator": (estimator, "fit"), "splitter": (cv, "split")}
    if scoring is not False:
        consumers["scorer"] = (check_scoring(estimator, scoring), "score")
    router = MetadataRouter(owner=owner)
    for name, (consumer, method) in consumers.items():
        router.add(
            method_mapping=MethodMapping().add(caller="fit", callee=method), **{name: consumer}
        )
    return Metadata.routed(router, params)
