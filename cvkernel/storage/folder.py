"""Save and load a result.

`result.json` names a data folder and the hash of each file in it. A save writes a new data folder
and then swaps `result.json`, so one that fails at any point leaves the previous save whole.
"""

import hashlib
import io
import json
import os
import re
import shutil
import uuid
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cvkernel.kernels.jit import Array
from cvkernel.record.run import Record
from cvkernel.storage import codec
from cvkernel.storage.document import from_document, to_document
from cvkernel.storage.files import write_atomically
from cvkernel.storage.model_files import ModelWriter, read_model, read_predictor

FORMAT, VERSION = "cvkernel result", 2
"""Version 1 lacks only fields that have a default, so one reader serves both."""
_MANIFEST = "result.json"
_DATA_FOLDER = re.compile(r"data-[0-9a-f]{32}")


def save(record: Record, path: str | os.PathLike[str]) -> None:
    """Write `record` to a folder that is new, empty, or holds an earlier result."""
    root = Path(path)
    previous = _previous_data(root)
    if previous is not None and record.models_withheld:
        raise ValueError(
            f"Saving over {root} could lose models, since this result's "
            f"didn't load: {record.no_models}."
        )
    data = root / f"data-{uuid.uuid4().hex}"
    data.mkdir(parents=True)
    try:
        _write_data(record, data)
        files = {
            file.relative_to(data).as_posix(): _digest(file, flush=True) for file in _files(data)
        }
        manifest = {"format": FORMAT, "version": VERSION, "data": data.name, "sha256": files}
        write_atomically(root / _MANIFEST, json.dumps(manifest, indent=1).encode())
    except BaseException:
        shutil.rmtree(data, ignore_errors=True)
        raise
    if previous is not None:
        shutil.rmtree(previous, ignore_errors=True)


def _write_data(record: Record, data: Path) -> None:
    writer = ModelWriter(data)
    document = to_document(record) | {
        "fold_models": [writer.number(model) for model in record.fold_models],
        "predictor": record.predictor and writer.describe(record.predictor),
        "models": writer.entries,
    }
    arrays: dict[str, Any] = {}
    encoded = {key: codec.encode(value, arrays) for key, value in document.items()}
    (data / "document.json").write_text(json.dumps(encoded, allow_nan=False), "utf-8")
    np.savez(data / "arrays.npz", **arrays)


def _previous_data(root: Path) -> Path | None:
    """Return the data folder that a save will replace, refusing a path that holds anything else."""
    if not root.exists():
        return None
    if root.is_dir() and all(
        _DATA_FOLDER.fullmatch(p.name) or p.name.startswith(f".{_MANIFEST}.")
        for p in root.iterdir()
    ):
        return None  # empty, but for what a killed first save left
    try:
        return root / str(_read_manifest(root)["data"])
    except (OSError, ValueError) as error:
        raise FileExistsError(
            f"Won't save into {root}, which holds something else. {error}"
        ) from None


def _read_manifest(root: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((root / _MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(f"{root} is not a saved result: it has no {_MANIFEST}.") from None
    except ValueError:
        manifest = None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise ValueError(f"{root / _MANIFEST} is damaged, or is not from a saved result.")
    if manifest.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{root} has format version {manifest.get('version')!r}, and this cvkernel reads "
            f"up to version {VERSION}. Upgrade cvkernel."
        )
    if not _DATA_FOLDER.fullmatch(str(manifest.get("data"))) or not isinstance(
        manifest.get("sha256"), dict
    ):
        raise ValueError(f"{root / _MANIFEST} is damaged.")
    return manifest


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.rglob("*") if file.is_file())


def _digest(file: Path, *, flush: bool = False) -> str:
    with io.FileIO(file, "r+" if flush else "r") as stream:
        if flush:
            os.fsync(stream.fileno())
        return hashlib.file_digest(stream, "sha256").hexdigest()


def load(path: str | os.PathLike[str], trust: bool) -> Record:
    """Read a folder that `save` wrote."""
    manifest = _read_manifest(Path(path))
    data = Path(path) / manifest["data"]
    found = {file.relative_to(data).as_posix(): file for file in _files(data)}
    for name in sorted({"document.json", "arrays.npz", *manifest["sha256"]}):
        if name not in found or _digest(found[name]) != manifest["sha256"].get(name):
            raise ValueError(
                f"The saved result is damaged: {data / name} is missing or was changed."
            )
    try:
        with np.load(data / "arrays.npz", allow_pickle=False) as archive:
            arrays: dict[str, Array] = dict(archive)
        encoded = json.loads((data / "document.json").read_bytes())
        document = {key: codec.decode(value, arrays) for key, value in encoded.items()}
        record = from_document(document)
        return _with_models(record, document, data, trust)
    except (ValueError, TypeError, LookupError, AttributeError, zipfile.BadZipFile) as error:
        raise ValueError(f"The saved result in {path} is damaged: {error!r}") from error


def _with_models(record: Record, document: dict[str, Any], data: Path, trust: bool) -> Record:
    try:
        models = [
            read_model(entry, data / f"model-{i}", trust)
            for i, entry in enumerate(document["models"])
        ]
    except (ImportError, ValueError) as error:
        why = (
            f"they need {error.name}, which is not installed"
            if isinstance(error, ImportError)
            else str(error).rstrip(".")
        )
        return replace(record, no_models=why, models_withheld=True)
    return replace(
        record,
        fold_models=tuple(models[number] for number in document["fold_models"]),
        predictor=document["predictor"] and read_predictor(document["predictor"], models),
    )
