"""The names under which our classes and functions are stored, in place of their module paths."""

import importlib
import pkgutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from cvkernel.contract.stored import Form
from cvkernel.data.records import field_values


def _result_files(result: Any) -> dict[str, Any]:
    """Describe a result that a user's model holds, as the files that it saves."""
    with tempfile.TemporaryDirectory() as folder:
        result.save(folder)
        files = filter(Path.is_file, Path(folder).rglob("*"))
        return {"files": {file.relative_to(folder).parts: file.read_bytes() for file in files}}


def _result(kind: Any, files: dict[tuple[str, ...], bytes]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for parts, content in files.items():
            (file := Path(folder, *parts)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        return resolve("cvkernel.load")(folder, trust=True)  # unpickling has that trust already


def _plan_state(plan: Any) -> dict[str, Any]:
    """A model that holds its inner folds has no use for the training rows' places or spans."""
    return {name: value for name, value in field_values(plan).items() if name != "spacing"}


_CORE = {
    "result": Form("cvkernel.results.result:CVResult", _result_files, _result),
    "plan": Form("cvkernel.folds.plan:FoldPlan", _plan_state),
    "partition": Form("cvkernel.folds.layouts:Partition"),
    "blocks": Form("cvkernel.folds.layouts:Blocks"),
    "forward": Form("cvkernel.folds.layouts:Forward"),
    "backtest": Form("cvkernel.folds.layouts:Backtest"),
    "pairs": Form("cvkernel.folds.layouts:Pairs"),
    "timeline": Form("cvkernel.folds.time.timeline:Timeline"),
    "labels": Form("cvkernel.data.labels:Labels"),
}
_PUBLIC = ("cvkernel", "cvkernel.metrics")


def adapters() -> Any:
    """Return the module in which the built-in adapters say how they are stored."""
    return importlib.import_module("cvkernel_adapters.stored")


@cache
def forms() -> dict[str, Form]:
    """Return every stored form, by its tag."""
    return _CORE | dict(adapters().FORMS)


@cache
def _paths() -> dict[str, str]:
    return {tag: form.path for tag, form in forms().items()} | dict(adapters().FUNCTIONS)


def is_ours(module: str | None) -> bool:
    """Tell whether a module is part of this library."""
    return str(module).partition(".")[0] in ("cvkernel", "cvkernel_adapters")


def public_tag(name: str) -> str | None:
    """Return the tag of a public name, which is how users write it."""
    return next(
        (f"{home}.{name}" for home in _PUBLIC if name in importlib.import_module(home).__all__),
        None,
    )


@cache
def tag_of(value: Any) -> str | None:
    """Return the tag of one of our classes or functions, if it has one."""
    path = f"{value.__module__}:{value.__qualname__}"
    if found := [tag for tag, known in _paths().items() if known == path]:
        return found[0]
    tag = public_tag(value.__qualname__)
    return tag if tag is not None and resolve(tag) is value else None


def resolve(tag: str) -> Any:
    """Return the class or function that has a tag."""
    if tag in _paths():
        return pkgutil.resolve_name(_paths()[tag])
    home, _, name = tag.rpartition(".")
    if home not in _PUBLIC or public_tag(name) is None:
        raise ValueError(f"this cvkernel doesn't know {tag!r}, so it may need an upgrade")
    return getattr(importlib.import_module(home), name)


def form_tag(kind: type) -> str | None:
    """Return the tag of the form for a class, which is a base's if it has none of its own."""
    tags = (tag_of(base) for base in kind.__mro__ if is_ours(base.__module__))
    return next((tag for tag in tags if tag in forms()), None)


def build(tag: str, state: dict[str, Any]) -> Any:
    """Make an object from its stored state."""
    kind = resolve(tag)
    return forms()[tag].build(kind, **state)
