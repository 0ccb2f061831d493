import os
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cvkernel
from tests.optional import reason_to_skip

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


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if not report.passed:  # pytest would leave the half-run module for other files to import
        sys.modules.pop(report.nodeid.removesuffix(".py").replace("/", "."), None)
    return _skipped_if_missing(report, getattr(report, "call", None))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return _skipped_if_missing((yield), call)


def _skipped_if_missing(report, call):
    """Skip a file, a test or a docstring that failed to import an optional package."""
    if report.failed and call and call.excinfo and (reason := reason_to_skip(call.excinfo.value)):
        report.outcome, report.longrepr = "skipped", (report.fspath, 1, reason)
    return report
