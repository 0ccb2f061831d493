"""What a saved fit depends on."""

import importlib
import sys
from typing import Any

from cvkernel.contract.capabilities import is_built_in
from cvkernel.contract.job import Job
from cvkernel.contract.learner import Learner
from cvkernel.data.records import field_values
from cvkernel.engine.checkpoint.code_parts import version_of

_AFTER_THE_FIT = frozenset(
    {
        "X_test",
        "fallback_scorers",
        "final",
        "inner_fits",
        "keep_models",
        "model_scorers",
        "needs",
        "one_at_a_time",
        "score_params",
        "share_work",
        "train_scorers",
        "view",
    }
)
"""The fields of a job that change no fit. Every other field is in the key."""
_LIBRARIES = ("cvkernel", "numpy", "pandas", "scipy", "sklearn")
_DISPLAY = ("display", "print_changed_only")


def fit_inputs(job: Job) -> list[Any]:
    """Return the data, the settings and the versions on which every fit of a job depends."""
    config = importlib.import_module("sklearn").get_config()
    return [
        {name: value for name, value in field_values(job).items() if name not in _AFTER_THE_FIT},
        {name: value for name, value in config.items() if name not in _DISPLAY},
        [version_of(library) for library in _LIBRARIES],
        sys.version_info[:2],
        _precision(),
    ]


def model_inputs(learner: Learner) -> list[Any]:
    """Return what tells a model from others."""
    adapter = learner.adapter
    # A fingerprint that a subclass inherits from one of our adapters misses the settings it adds.
    home = getattr(getattr(adapter, "fingerprint", None), "__module__", "")
    extended = home.startswith("cvkernel_adapters.") and not is_built_in(adapter)
    return [type(adapter), learner.fingerprint(), adapter if extended else None]


def _precision() -> list[str]:
    """List the settings that were changed, so that merely importing a framework changes nothing."""
    settings = []
    if torch := sys.modules.get("torch"):
        settings.append(str(torch.get_default_dtype()))
    if (jax := sys.modules.get("jax")) and jax.config.jax_enable_x64:
        settings.append("jax.float64")
    return [setting for setting in settings if setting != "torch.float32"]
