"""Run a page of the manual, and compare or rewrite the output that it shows.

A page's `python` blocks run in order, as one script. A `text` block that directly follows one is
what that block prints. A picture that the code saves is the one of the same name that the page
shows. `python -m tests.manual [PAGE ...]` writes both anew, for the given pages or for all.
"""

import contextlib
import io
import math
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]

BLOCK = re.compile(
    r"```python\n(?P<code>.*?)```\n"
    r"(?:\s*(?P<varies><!-- varies -->\s*)?```text\n(?P<output>.*?)```)?",
    re.DOTALL,
)
PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+)\)")
NUMBER = re.compile(r"-?\d+(?:,\d{3})*\.?\d*(?:e[-+]?\d+)?")
TOKEN = re.compile(rf"\d{{4}}-\d\d-\d\d|{NUMBER.pattern}|\w+|\S")
# NumPy 1 prints `np.float64(0.5)` as `0.5`, and pandas 2 has other names for some types.
NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
DTYPE = re.compile(r"dtype[:=] ?'?[\w\[\]<]+'?")


@dataclass(frozen=True)
class Output:
    """What one block printed, beside what the page shows for it at `span`."""

    printed: str
    shown: str
    span: tuple[int, int]
    varies: bool


def run(page: Path) -> list[Output]:
    """Run a page's code in the current folder, and return the outputs that the page shows."""
    text = page.read_text("utf-8")
    names = {"__name__": "__main__"}
    outputs = []
    for block in BLOCK.finditer(text):
        # Blank lines in front give a traceback the page's own line numbers.
        code = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        with (
            contextlib.redirect_stdout(io.StringIO()) as stdout,
            pd.option_context("display.width", 100, "display.max_columns", 20),
        ):
            exec(compile(code, page, "exec"), names)
        if block["output"] is not None:
            printed = "".join(f"{line.rstrip()}\n" for line in stdout.getvalue().splitlines())
            outputs.append(
                Output(printed, block["output"], block.span("output"), bool(block["varies"]))
            )
    return outputs


def tokens(text: str) -> list[str | float]:
    """Split output into numbers and other text, without what depends on a library's version."""
    found = TOKEN.findall(DTYPE.sub("", NUMPY_SCALAR.sub(r"\1", text)))
    return [float(each.replace(",", "")) if NUMBER.fullmatch(each) else each for each in found]


def agrees(printed: str, shown: str, varies: bool = False) -> bool:
    """Whether two outputs have the same text, and numbers within 5% or 0.02 of each other.

    An output that `varies`, such as a timing or a search's ranking, needs only the same words and
    as many numbers, in any order.
    """
    ours, theirs = tokens(printed), tokens(shown)
    if len(ours) != len(theirs):
        return False
    if varies:
        words = [sorted(each for each in side if isinstance(each, str)) for side in (ours, theirs)]
        return words[0] == words[1]
    return all(
        math.isclose(a, b, rel_tol=0.05, abs_tol=0.02)
        if isinstance(a, float) and isinstance(b, float)
        else a == b
        for a, b in zip(ours, theirs, strict=True)
    )


def rewrite(page: Path) -> None:
    """Run a page, and put its real outputs and pictures in place of those that it shows."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for output in reversed(run(page)):
            text = text[: output.span[0]] + output.printed + text[output.span[1] :]
        for link in PICTURE.findall(text):
            if (saved := Path(Path(link).name)).exists():
                shutil.copyfile(saved, page.parent / link)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    os.environ.setdefault("KERAS_BACKEND", "jax")
    os.environ.setdefault("MPLBACKEND", "Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        print(page.relative_to(ROOT), flush=True)
        rewrite(page)
