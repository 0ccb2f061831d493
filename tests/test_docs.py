"""The code in the manual runs, its links lead somewhere, and every public name is documented."""

import re
from pathlib import Path

import pytest

import cvkernel as cvk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(block, page.name, "exec"), names)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    "module", [cvk, cvk.metrics, cvk.adapters], ids=lambda module: module.__name__
)
def test_public_names_have_examples(module):
    shown_elsewhere = {
        "Adapter",
        "Answer",
        "FitError",
        "FoldSet",
        "StopRows",
    }  # in the adapter page
    names = [
        name for name in set(module.__all__) - shown_elsewhere if callable(getattr(module, name))
    ]
    assert [name for name in names if ">>>" not in getattr(module, name).__doc__] == []
