"""The JSON file that is saved beside a network's weights."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from cvkernel_adapters.networks.heads import Head

_FILE = "network.json"


def write_state(folder: Path, head: Head, **more: Any) -> None:
    """Write the head, and any `more` plain values."""
    (folder / _FILE).write_text(json.dumps({"head": asdict(head), **more}), "utf-8")


def read_state(folder: Path) -> tuple[Head, dict[str, Any]]:
    """Read what `write_state` wrote."""
    state = json.loads((folder / _FILE).read_text("utf-8"))
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in state.pop("head").items()
    }
    return Head(**fields), state


def needs_trust(file: Path) -> ValueError:
    """Return the error for a file that holds more than a framework's own layers."""
    return ValueError(
        f"{file} holds more than standard layers, so loading it may run code. Pass trust=True if "
        "you trust its source."
    )


def loaded() -> NoReturn:
    """Stand in for the `build` of a loaded network, which was not saved."""
    raise TypeError("A loaded network only predicts. To fit again, use your own build function.")
