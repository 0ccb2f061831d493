"""Write a file so that a crash leaves either its old or its new content."""

import os
import uuid
from pathlib import Path


def write_atomically(file: Path, *pieces: bytes) -> None:
    """Write beside `file`, flush to the disk, and rename."""
    draft = file.with_name(f".{file.name}.{uuid.uuid4().hex}.draft")
    try:
        with draft.open("xb") as stream:
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
