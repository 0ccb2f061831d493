"""Save and load a result.

A save writes a new data folder, reads it back, and only then swaps the manifest. However it ends,
it removes the data folders that the manifest doesn't name. Saves to one path take turns.
"""

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from cvkernel.record.info import info_of
from cvkernel.record.run import Record
from cvkernel.storage import codec
from cvkernel.storage.document import NewerFormatError, from_document, to_document
from cvkernel.storage.files import usable_path
from cvkernel.storage.manifest import DATA_FOLDER, MANIFEST, Manifest, commit, read_manifest
from cvkernel.storage.model_files import read_models, write_models
from cvkernel.storage.predictors import describe_predictors, read_predictors

_DOCUMENT, _ARRAYS = "document.json", "arrays.npz"
_WORKING_FILE = f".{MANIFEST}."
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, zipfile.BadZipFile)


def save(record: Record, path: str | os.PathLike[str], search: Any = None) -> None:
    """Write `record` to a folder that is new, empty, or holds an earlier result.

    `search` is plain data about the search that the record won.
    """
    root = usable_path(path)
    if _holds_a_result(root) and record.models_withheld:
        raise ValueError(
            f"Saving over {root} could lose models, since this result's "
            f"didn't load: {record.no_models}."
        )
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / f"{_WORKING_FILE}lock"):
        try:
            _clear_leftovers(root)  # which may be what has filled the disk
            data = root / f"data-{uuid.uuid4().hex}"
            data.mkdir()
            _write(record, data, search)
            try:
                from_document(_read_document(data))
            except _DAMAGE as error:
                raise ValueError(
                    f"The result was not saved, since it would not load again: {error!r}"
                ) from error
            commit(data, info_of(record))
        finally:
            _clear_leftovers(root)


def _write(record: Record, data: Path, search: Any) -> None:
    if record.models_withheld:
        record = replace(record, no_models="they had not been loaded when this copy was saved")
    predictors, models = describe_predictors(record)
    document = to_document(record) | predictors
    if search is not None:
        document["search"] = search
    document["models"] = write_models(models, data)
    arrays: dict[str, Any] = {}
    encoded = {key: codec.encode(value, arrays) for key, value in document.items()}
    (data / _DOCUMENT).write_text(json.dumps(encoded, allow_nan=False), "utf-8")
    np.savez(data / _ARRAYS, **arrays)


def _holds_a_result(root: Path) -> bool:
    """Tell a saved result from a new or empty folder, and refuse a path with anything else."""
    if not root.exists():
        return False
    if root.is_dir() and all(
        DATA_FOLDER.fullmatch(p.name) or p.name.startswith(_WORKING_FILE) for p in root.iterdir()
    ):
        return False  # empty, but for a first save that is running or was killed
    try:
        read_manifest(root)
    except (OSError, ValueError) as error:
        raise FileExistsError(
            f"Won't save into {root}, which holds something else. {error}"
        ) from None
    return True


def _clear_leftovers(root: Path) -> None:
    """Remove what earlier saves wrote and the manifest doesn't name. This needs the lock."""
    current = None
    with suppress(FileNotFoundError):
        current = read_manifest(root).data
    for entry in list(root.iterdir()):
        if DATA_FOLDER.fullmatch(entry.name) and entry != current:
            shutil.rmtree(entry, ignore_errors=True)
        elif entry.name.startswith(_WORKING_FILE) and entry.suffix == ".draft":
            entry.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], trust: bool) -> Record:
    """Read the record in a folder that `save` wrote."""
    return load_with_search(path, trust)[0]


def load_without_models(path: str | os.PathLike[str]) -> Record:
    """As `load`, without hashing or opening any model's file."""
    return _load(path, lambda document, _: from_document(document))[0]


def load_with_search(path: str | os.PathLike[str], trust: bool) -> tuple[Record, Any]:
    """As `load`, with what was saved of a search, if anything."""
    return _load(path, partial(_read, trust=trust))


def _load(
    path: str | os.PathLike[str], read: Callable[[dict[str, Any], Manifest], Record]
) -> tuple[Record, Any]:
    """Read a folder that `save` wrote. If a save replaces it meanwhile, read the new one."""
    root = usable_path(path)
    while True:
        manifest = read_manifest(root)
        try:
            manifest.verify([_ARRAYS, _DOCUMENT])
            document = _read_document(manifest.data)
            record = read(document, manifest)
        except NewerFormatError:
            raise
        except PermissionError:  # which is how Windows reports a file that is being deleted
            if read_manifest(root) == manifest:
                raise
        except (*_DAMAGE, FileNotFoundError) as error:
            if read_manifest(root) == manifest:
                raise ValueError(f"The saved result in {path} is damaged: {error!r}") from error
        else:
            if not record.models_withheld or read_manifest(root) == manifest:
                return record, document.get("search")


def _read_document(data: Path) -> dict[str, Any]:
    with np.load(data / _ARRAYS, allow_pickle=False) as archive:
        arrays = dict(archive)
    encoded = json.loads((data / _DOCUMENT).read_bytes())
    return {key: codec.decode(value, arrays) for key, value in encoded.items()}


def _read(document: dict[str, Any], manifest: Manifest, trust: bool) -> Record:
    record = from_document(document)
    try:
        manifest.verify(name for name in manifest.digests if name not in (_ARRAYS, _DOCUMENT))
        models = read_models(document["models"], manifest.data, manifest.version, trust)
        predictors = read_predictors(document, models)
    except Exception as error:  # a framework's or the user's own code may raise anything
        return replace(record, no_models=_reason(error), models_withheld=True)
    return replace(record, **predictors)


def _reason(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        return f"they need {error.name}, which is not installed"
    text = str(error).rstrip(".")
    return text if type(error) is ValueError else f"loading raised {type(error).__name__}: {text}"
