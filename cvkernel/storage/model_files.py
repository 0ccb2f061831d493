"""Store fitted models: natively where the adapter can, and otherwise in a pickle that needs trust.

A model's entry has the `reader` of its numbered folder, or its place among the `pickled`. It has
both if the reader is a class that can't be imported. A folder may be `packed` into an archive.
"""

import io
import pkgutil
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cvkernel.contract.learner import Learner
from cvkernel.contract.plugins import is_adapter_package
from cvkernel.record.models import FoldModel
from cvkernel.storage import old_models, pickles, tags

_PICKLE, _ARCHIVE = "models.pickle", "models.zip"
_MOST_FOLDERS = 100
"""Flushing a file takes milliseconds, which thousands of leave-one-out models can't each afford."""
Entry = dict[str, Any]
Stored = tuple[tuple[Any, Any], Any, Any]
"""An adapter with its fit, the classes that it has seen, and a kernel's columns."""


def write_models(models: Sequence[FoldModel], data: Path) -> list[Entry]:
    """Write the models and return their entries. The first of each kind is read back."""
    entries: list[Entry] = []
    pickled: list[Any] = []
    samples: dict[tuple[type, str], Any] = {}
    readable: set[tuple[type, str]] = set()
    with ExitStack() as files:
        archive = cache(lambda: files.enter_context(zipfile.ZipFile(data / _ARCHIVE, "x")))
        scratch = cache(lambda: Path(files.enter_context(tempfile.TemporaryDirectory(dir=data))))
        for number, model in enumerate(models):
            seen = None if model.seen is None else model.seen.tolist()
            entry: Entry = {"reader": None, "seen": seen, "columns": model.columns}
            kind, name = type(model.learner.adapter), f"model-{number}"
            key = kind, model.learner.name
            # Another adapter's model may go on using its files after it has loaded.
            is_packed = number >= _MOST_FOLDERS and tags.is_ours(kind.__module__)
            folder = scratch() if is_packed else data / name
            if _write_files(model, folder, read_back=key not in readable):
                readable.add(key)
                entry["reader"] = _name_of(kind)
                item = kind if "<locals>" in entry["reader"] else None
                if is_packed:
                    entry["packed"] = _pack(folder, archive(), name)
            else:
                item = tags.adapters().as_pair(model.learner, model.fitted)
                samples.setdefault(key, item)
                if is_packed:
                    _empty(folder)
                else:
                    shutil.rmtree(folder, ignore_errors=True)
            if item is not None:
                entry["pickled"] = len(pickled)
                pickled.append(item)
            entries.append(entry)
    if pickled:
        _write_pickle(pickled, list(samples.values()), data / _PICKLE)
    return entries


def _pack(scratch: Path, archive: zipfile.ZipFile, folder: str) -> list[str]:
    """Move a model's files into a folder of the archive, and return their names there."""
    files = {f"{folder}/{file.name}": file for file in scratch.iterdir()}
    for name, file in files.items():
        archive.writestr(name, file.read_bytes())
    _empty(scratch)
    return list(files)


def _empty(scratch: Path) -> None:
    """Make a folder ready for the next model. Removing it would take as long as a flush."""
    for file in list(scratch.iterdir()):
        file.unlink()


def _name_of(kind: type) -> str:
    tag = tags.tag_of(kind) if tags.is_ours(kind.__module__) else None
    return tag or f"{kind.__module__}:{kind.__qualname__}"


def _write_files(model: FoldModel, folder: Path, *, read_back: bool) -> bool:
    """Save a model through its adapter, and tell whether that could be done."""
    if not model.learner.can_save:
        return False
    folder.mkdir(exist_ok=True)
    try:
        model.learner.save_fitted(model.fitted, folder)
    except NotImplementedError:
        return False
    return not read_back or _is_readable(type(model.learner.adapter), folder)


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
        pickles.Unpickler(trial).load()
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

    pairs = zip(_pairs(entries, data, version, trust), entries, strict=True)
    return restore((pair, entry["seen"], entry["columns"]) for pair, entry in pairs)


def restore(parts: Iterable[Stored]) -> list[FoldModel]:
    """Make models of their stored parts. Those of one adapter share a learner."""
    models, stored = [], tags.adapters()
    learners: dict[int, Learner] = {}
    for (adapter, fitted), seen, columns in parts:
        if id(adapter) not in learners:
            learners[id(adapter)] = stored.learner_for(adapter, fitted)
        seen = None if seen is None else np.asarray(seen)
        fit = stored.fit_for(adapter, fitted)
        models.append(FoldModel(learners[id(adapter)], fit, seen, columns))
    return models


def _pairs(entries: list[Entry], data: Path, version: int, trust: bool) -> list[tuple[Any, Any]]:
    """Read each model's adapter and fit."""
    pairs, pickled = [], []
    with ExitStack() as files:
        if any("pickled" in entry for entry in entries):
            pickled = pickles.Unpickler(files.enter_context((data / _PICKLE).open("rb"))).load()
        if any("packed" in entry for entry in entries):
            archive = files.enter_context(zipfile.ZipFile(data / _ARCHIVE))
            scratch = Path(files.enter_context(tempfile.TemporaryDirectory()))
        for number, entry in enumerate(entries):
            name, folder = entry["reader"], f"model-{number}"
            if name is None:
                is_old = version < 3
                pair = (
                    old_models.read_pickle(data / folder) if is_old else pickled[entry["pickled"]]
                )
            elif "packed" in entry:
                for file in entry["packed"]:
                    (scratch / Path(file).name).write_bytes(archive.read(file))
                pair = _reader(name).load_fitted(scratch, trust)
                _empty(scratch)
            else:
                reader = pickled[entry["pickled"]] if "pickled" in entry else _reader(name)
                pair = reader.load_fitted(data / folder, trust)
            pairs.append(pair)
    return pairs


def _reader(name: str) -> Any:
    return pkgutil.resolve_name(name) if ":" in name else tags.resolve(name)


def _runs_no_code(entry: Entry) -> bool:
    if entry["reader"] is None or "pickled" in entry:
        return False
    module, is_path, _ = entry["reader"].partition(":")
    return not is_path or is_adapter_package(module)
