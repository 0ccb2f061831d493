"""Class weights that the user gave by label, for a fold that may lack some classes."""

from collections.abc import Mapping
from typing import Any

from cvkernel.contract.fold import TrainingFold


def weights_of_present(fold: TrainingFold, weights: Mapping[Any, float]) -> list[float]:
    """Return a weight for each class of the training fold. Classes not named weigh 1."""
    assert fold.classes is not None and fold.all_classes is not None
    if not isinstance(weights, Mapping):
        raise ValueError(f"The class weights must be a dict by label, not {weights!r:.40}.")
    if strange := set(weights) - set(fold.all_classes.tolist()):
        raise ValueError(f"The class weights name {sorted(strange, key=str)}, which y lacks.")
    return [weights.get(label, 1.0) for label in fold.classes.tolist()]
