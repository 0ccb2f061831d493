import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cvkernel

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ["CVKERNEL_COMPILE"] = "wait"  # tests and benchmarks get their shortcuts on a cold cache
if "PYTEST_XDIST_WORKER" in os.environ:  # spinning threads would fight the other workers for cores
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", "40")),
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _names_for_docstrings(doctest_namespace):
    doctest_namespace.update(cvk=cvkernel, np=np)
