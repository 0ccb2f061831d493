import pytest

from cvkernel_adapters.shortcuts.linear import glm
from cvkernel_adapters.shortcuts.svm import shared_kernel


@pytest.fixture
def at_any_size(monkeypatch):
    """These shortcuts decline jobs as small as a test's."""
    monkeypatch.setattr(glm, "_LEAST_WORK", 0)
    monkeypatch.setattr(shared_kernel, "_LEAST_WORK", 0)
