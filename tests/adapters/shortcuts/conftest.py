import pytest

from cvkernel_adapters.shortcuts.svm import shared_kernel


@pytest.fixture
def at_any_size(monkeypatch):
    """The kernel matrix declines jobs as small as a test's."""
    monkeypatch.setattr(shared_kernel, "_LEAST_WORK", 0)
