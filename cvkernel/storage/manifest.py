"""`result.json`, which names a result's data folder and the hash of each file in it."""

import hashlib
import io
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cvkernel.storage.files import when_free, write_atomically

FORMAT, VERSION = "cvkernel result", 3
MANIFEST = "result.json"
DATA_FOLDER = re.compile(r"data-[0-9a-f]{32}")


@dataclass(frozen=True)
class Manifest:
    """A saved result's format `version`, its `data` folder, and each file's SHA-256."""

    version: int
    data: Path
    digests: dict[str, str]

    def verify(self, names: Iterable[str]) -> None:
        """Refuse files that are not as they were saved."""
        for name in names:
            file = self.data / name
            is_inside = not Path(name).is_absolute() and ".." not in Path(name).parts
            if not (is_inside and file.is_file()) or _digest(file) != self.digests.get(name):
                raise ValueError(f"{file} is missing or was changed")


def read_manifest(root: Path) -> Manifest:
    """Read a result's manifest, or say why the folder holds no result that this release opens."""
    try:
        found = json.loads(when_free((root / MANIFEST).read_bytes))
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(f"{root} is not a saved result: it has no {MANIFEST}.") from None
    except ValueError:
        found = None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise ValueError(f"{root / MANIFEST} is damaged, or is not from a saved result.")
    if found.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"{root} has format version {found.get('version')!r}, and this cvkernel reads "
            f"up to version {VERSION}. Upgrade cvkernel."
        )
    is_named = DATA_FOLDER.fullmatch(str(found.get("data")))
    if not is_named or not isinstance(found.get("sha256"), dict):
        raise ValueError(f"{root / MANIFEST} is damaged.")
    return Manifest(found["version"], root / found["data"], found["sha256"])


def commit(data: Path, info: dict[str, Any]) -> None:
    """Flush a finished data folder to the disk, and make it the result of the folder around it.

    `info` is a copy for people and other tools to read. Loading never reads it.
    """
    files = sorted(file for file in data.rglob("*") if file.is_file())
    digests = {file.relative_to(data).as_posix(): _digest(file, flush=True) for file in files}
    content = {"format": FORMAT, "version": VERSION, "info": info}
    text = json.dumps(
        content | {"data": data.name, "sha256": digests}, indent=1, ensure_ascii=False
    )
    write_atomically(data.parent / MANIFEST, text.encode(errors="backslashreplace"))


def _digest(file: Path, *, flush: bool = False) -> str:
    with io.FileIO(file, "r+" if flush else "r") as stream:
        if flush:
            os.fsync(stream.fileno())
        return hashlib.file_digest(stream, "sha256").hexdigest()
