"""A full, read-only or damaged cache costs only time."""

import errno
import importlib.util
import os
import sys
import tempfile
from pathlib import Path

import numba
import pytest

from tests.scripts import run_script

SOURCE = "from cvkernel.kernels.jit import kernel\n@kernel\ndef add(x):\n    return x + {}\n"


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "adding.py"

    def load(step=1):
        if not path.exists() or path.read_text() != SOURCE.format(step):
            path.write_text(SOURCE.format(step))
        module = importlib.util.module_from_spec(
            importlib.util.spec_from_file_location("adding", path)
        )
        monkeypatch.setitem(sys.modules, "adding", module)
        module.__spec__.loader.exec_module(module)
        return module.add

    return load


def outcome(kernel, x=1):
    return kernel(x), "loaded" if kernel.stats.cache_hits else "compiled"


def flip_machine_code(data):
    place = data.index(b"ELF" if b"ELF" in data else b"add") + 100
    return (
        data[:place] + bytes(byte ^ 255 for byte in data[place : place + 64]) + data[place + 64 :]
    )


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-20]),
        ("nbc", lambda data: bytes(len(data))),
        ("nbc", flip_machine_code),
    ],
)
def test_a_damaged_file_is_replaced(new_kernel, tmp_path, suffix, damage):
    assert outcome(new_kernel()) == (2, "compiled")
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [outcome(new_kernel()) for _ in range(2)] == [(2, "compiled"), (2, "loaded")]


def test_code_for_other_types_is_not_run(new_kernel, tmp_path):
    """Two processes that write at once can give two signatures the same file."""
    kernel = new_kernel()
    assert (kernel(1), kernel(0.5)) == (2, 1.5)
    whole, fraction = sorted(tmp_path.rglob("*.nbc"))
    fraction.write_bytes(whole.read_bytes())
    assert outcome(new_kernel(), 0.5) == (1.5, "compiled")


def test_a_full_disk_leaves_no_older_kernel_in_use(new_kernel, monkeypatch):
    assert new_kernel(1)(1) == 2
    replace = os.replace

    def with_room_for_the_index(source, target):
        if str(target).endswith(".nbc"):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", with_room_for_the_index)
    assert [outcome(new_kernel(10)) for _ in range(2)] == [(11, "compiled")] * 2


@pytest.mark.parametrize("has_other_folder", [False, True])
def test_a_read_only_cache_is_read(new_kernel, tmp_path, monkeypatch, has_other_folder):
    new_kernel()(1)
    probe = tempfile.TemporaryFile

    def refuse(dir):  # Numba's test of a folder. Permissions would not stop root.
        if not has_other_folder or Path(dir).is_relative_to(tmp_path / "cache"):
            raise PermissionError
        return probe(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert outcome(new_kernel()) == (2, "loaded")
    assert outcome(new_kernel(), 0.5) == (1.5, "compiled")
    assert outcome(new_kernel(), 0.5) == (1.5, "loaded" if has_other_folder else "compiled")


@pytest.mark.slow
def test_a_metric_after_a_power_cut(tmp_path):
    script = "import cvkernel; print(cvkernel.metrics.roc_auc_score([0, 1, 0, 1], [1, 9, 4, 3]))"
    assert run_script(script, NUMBA_CACHE_DIR=str(tmp_path)) == "0.75\n"
    assert [file.write_bytes(b"") for file in tmp_path.rglob("*.nbi")]
    assert run_script(script, NUMBA_CACHE_DIR=str(tmp_path)) == "0.75\n"
