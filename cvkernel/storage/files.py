"""Write a file so that a crash leaves either its old or its new content, on any system."""

import os
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

_Value = TypeVar("_Value")
_PATIENCE_SECONDS = 10 if sys.platform == "win32" else 0
_LONG_PATH = 160
"""Windows allows 260 characters, and a result or a checkpoint adds up to 100 to its folder's."""


def usable_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. On Windows, give a long path the prefix that lifts the limit on its length."""
    place = Path(path).expanduser()
    full = os.path.normpath(place.absolute()) if sys.platform == "win32" else ""
    if len(full) < _LONG_PATH or full.startswith("\\\\?\\"):
        return place
    return Path("\\\\?\\" + ("UNC" + full[1:] if full.startswith("\\\\") else full))


def when_free(operation: Callable[[], _Value]) -> _Value:
    """Wait for a file that Windows refuses while another program reads or replaces it."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return operation()
        time.sleep(0.02)
    return operation()


def write_atomically(file: Path, *pieces: bytes) -> None:
    """Write beside `file`, flush to the disk, and rename."""
    draft = usable_path(file.with_name(f".{file.name}.{uuid.uuid4().hex}.draft"))
    try:
        with draft.open("xb") as stream:
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())
        when_free(lambda: draft.replace(file))
    finally:
        draft.unlink(missing_ok=True)
