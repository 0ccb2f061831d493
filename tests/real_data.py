"""The real data sets, which are not part of the project. Tests skip where they are absent."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("CVKERNEL_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real_file(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is not in CVKERNEL_DATA")
    return FOLDER / name
