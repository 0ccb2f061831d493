"""Store fitted models: natively where the adapter can, and otherwise in a pickle that needs trust.

A model's entry has the `reader` of its numbered folder, or its place among the `pickled`. It has
both if the reader is a class that can't be imported.
"""

import io
import pkgutil
import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import is_adapter_package
from cvkernel.record.models import FoldModel
from cvkernel.storage import old_models, pickles, tags

PICKLE = "models.pickle"
Entry = dict[str, Any]


def write_models(models: Sequence[FoldModel], data: Path) -> list[Entry]:
    """Write the models and return their entries. The first of each kind is read back."""
    entries: list[Entry] = []
    pickled: list[Any] = []
    samples: dict[tuple[type, str], Any] = {}
    readable: set[tuple[type, str]] = set()
    for number, model in enumerate(models):
        seen = None if model.seen is None else model.seen.tolist()
        entry: Entry = {"reader": None, "pickled": None, "seen": seen, "columns": model.columns}
        kind, name = key = type(model.learner.adapter), model.learner.name
        if _write_files(model, data / f"model-{number}", read_back=key not in readable):
            readable.add(key)
            entry["reader"] = _name_of(kind)
            item = kind if "<locals>" in entry["reader"] else None
        else:
            item = tags.adapters().as_pair(model.learner, model.fitted)
            samples.setdefault((kind, name), item)
        if item is not None:
            entry["pickled"] = len(pickled)
            pickled.append(item)
        entries.append(entry)
    if pickled:
        _write_pickle(pickled, list(samples.values()), data / PICKLE)
    return entries


def _name_of(kind: type) -> str:
    tag = tags.tag_of(kind) if tags.is_ours(kind.__module__) else None
    return tag or f"{kind.__module__}:{kind.__qualname__}"


def _write_files(model: FoldModel, folder: Path, *, read_back: bool) -> bool:
    """Save a model through its adapter, and tell whether that could be done."""
    if model.learner.save_fitted is None:
        return False
    folder.mkdir()
    try:
        model.learner.save_fitted(model.fitted, folder)
    except NotImplementedError:
        is_saved = False
    else:
        is_saved = not read_back or _is_readable(type(model.learner.adapter), folder)
    if not is_saved:
        shutil.rmtree(folder)
    return is_saved


def _is_readable(reader: Any, folder: Path) -> bool:
    try:
        reader.load_fitted(folder, True)
    except Exception:  # each framework has errors of its own
        return False
    return True


def _write_pickle(items: list[Any], samples: list[Any], file: Path) -> None:
    try:
        pickles.Pickler(trial := io.BytesIO()).dump(samples)
        trial.seek(0)
        pickles.try_loading(trial)
    except (Warning, MemoryError):
        raise
    except Exception as error:
        raise TypeError(
            f"A fitted model can't be pickled and read back ({error}). Give its adapter "
            "save_fitted and load_fitted, or evaluate with keep_models=False."
        ) from error
    with file.open("xb") as stream:
        pickles.Pickler(stream).dump(items)


def read_models(entries: list[Entry], data: Path, version: int, trust: bool) -> list[FoldModel]:
    """Read the models. Without `trust`, only an installed adapter package's own loader is run."""
    if version < 3:
        entries = [entry | {"reader": old_models.reader_of(entry)} for entry in entries]
    if not trust and not all(map(_runs_no_code, entries)):
        raise ValueError("they run code when they load, which needs trust=True")

    @cache
    def pickled() -> Any:
        with (data / PICKLE).open("rb") as stream:
            return pickles.Unpickler(stream).load()

    def read(entry: Entry, folder: Path) -> Any:
        if (name := entry["reader"]) is None:
            return old_models.read_pickle(folder) if version < 3 else pickled()[entry["pickled"]]
        if entry.get("pickled") is not None:
            return pickled()[entry["pickled"]].load_fitted(folder, trust)
        reader = pkgutil.resolve_name(name) if ":" in name else tags.resolve(name)
        return reader.load_fitted(folder, trust)

    models, stored = [], tags.adapters()
    learners: dict[int, Learner] = {}
    for number, entry in enumerate(entries):
        adapter, fitted = read(entry, data / f"model-{number}")
        if id(adapter) not in learners:
            learners[id(adapter)] = stored.learner_for(adapter, fitted)
        seen = None if entry["seen"] is None else np.asarray(entry["seen"])
        fitted = stored.fit_for(adapter, fitted)
        models.append(FoldModel(learners[id(adapter)], fitted, seen, entry["columns"]))
    return models


def _runs_no_code(entry: Entry) -> bool:
    if entry["reader"] is None or entry.get("pickled") is not None:
        return False
    module, is_path, _ = entry["reader"].partition(":")
    return not is_path or is_adapter_package(module)
