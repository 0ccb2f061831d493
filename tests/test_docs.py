"""The manual's code runs and prints what it shows, and no page or public name is left out."""

import pkgutil
import re

import pytest

import cvkernel as cvk
from tests import manual
from tests.manual import DOCS, PAGES, ROOT

every_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix().removeprefix("docs/")
)


@every_page
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for output in manual.run(page):
        assert manual.agrees(output.printed, output.shown, output.varies), (
            f"The page shows\n\n{output.shown}\nbut its code prints\n\n{output.printed}\n"
            f"If that is right, run: make docs-output PAGES={page.relative_to(ROOT)}"
        )


@every_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page_of_the_guide():
    readme = (ROOT / "README.md").read_text("utf-8")
    names = {page.name for page in DOCS.glob("*.md")} - {"index.md"}
    assert [name for name in names if f"docs/{name}" not in readme] == []


def test_the_site_lists_every_page():
    listed = re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert sorted(listed) == sorted(page.relative_to(DOCS).as_posix() for page in PAGES[1:])


def test_the_reference_has_every_public_name():
    reference = "".join(page.read_text("utf-8") for page in DOCS.glob("reference/*.md"))
    listed = {pkgutil.resolve_name(name) for name in re.findall(r"(?m)^::: (\S+)", reference)}
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (cvk, cvk.metrics, cvk.adapters)
        for name in module.__all__
    } | {"cvkernel.testing.check_adapter": cvk.testing.check_adapter}
    assert [name for name, value in public.items() if callable(value) and value not in listed] == []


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


@pytest.mark.parametrize(
    ("printed", "shown", "strictly", "if_it_varies"),
    [
        ("auc   0.8412 ± 0.011", "auc 0.839 ± 0.02", True, True),
        ("1,204 rows, p 1e-05", "1,200 rows, p 0.0001", True, True),
        ("[np.float64(0.5)]\ndtype: str", "[0.5]\ndtype: object", True, True),
        ("auc 0.84", "auc 0.74", False, True),
        ("difference -0.3", "difference 0.3", False, True),
        ("a 1\nb 2", "b 2\na 1", False, True),
        ("auc 0.84", "f1 0.84", False, False),
        ("auc NaN", "auc 0.84", False, False),
        ("auc 0.84 0.85", "auc 0.84", False, False),
        ("to 2024-01-01", "to 2025-01-01", False, False),
        ("auc 0.84", "", False, False),
    ],
)
def test_outputs_agree_only_within_the_tolerance(printed, shown, strictly, if_it_varies):
    assert manual.agrees(printed, shown) is strictly
    assert manual.agrees(printed, shown, varies=True) is if_it_varies


def test_rewriting_a_page_changes_only_its_outputs_and_pictures(tmp_path):
    template = (
        "```python\nn = 6\nprint('not shown')\n```\n\nThen:\n\n```text\nno output\n```\n\n"
        "```python\nprint(n * 7)\n```\n\n```text\n{}```\n\n"
        "```python\nfrom pathlib import Path\nprint(Path('a.png').write_text('new'))\n```\n\n"
        "<!-- varies -->\n```text\n{}```\n\n![A picture](images/a.png)\n"
    )
    page = tmp_path / "page.md"
    page.write_text(template.format("41\nstale\n", ""))
    (tmp_path / "images").mkdir()
    manual.rewrite(page)
    assert page.read_text() == template.format("42\n", "3\n")
    assert (tmp_path / "images" / "a.png").read_text() == "new"
