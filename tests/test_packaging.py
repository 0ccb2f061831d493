"""What the package says about itself, and what its tests do without a framework."""

import re
import tomllib
from pathlib import Path

import cvkernel as cvk

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
pytest_plugins = ["pytester"]


def test_the_version_is_the_same_everywhere():
    cited = re.search(r"(?m)^version: (.+)", (ROOT / "CITATION.cff").read_text("utf-8"))[1]
    assert cvk.__version__ == PROJECT["version"] == cited


def test_only_a_missing_optional_package_makes_a_skip(pytester, monkeypatch):
    monkeypatch.setattr("tests.optional.OPTIONAL", {"absent", "json"})
    pytester.makeconftest((ROOT / "conftest.py").read_text("utf-8"))
    pytester.makepyfile(
        test_file="import absent.part\nX = 1",
        test_importer="from test_file import X",
        test_each='''
            """>>> import absent"""
            def test_skipped(): import absent
            def test_unlisted(): import misspelt
            def test_installed(): import json.misspelt
        ''',
    )
    pytester.syspathinsert()
    result = pytester.runpytest_inprocess("--doctest-modules", "--import-mode=importlib")
    result.assert_outcomes(skipped=6, failed=2)  # a file is collected for its docstrings too
