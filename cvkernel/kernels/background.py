"""Compile a shortcut's large kernels in another process, while ordinary fits stand in for it.

A thread would hold the GIL and Numba's lock, which the run needs. The process ends with this one.
Beside the cached kernels, a file for each set says that it is ready, and another holds a byte for
each second of ordinary fits that earlier processes made for want of it.
"""

import atexit
import hashlib
import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from numba.core.registry import cpu_target

from cvkernel.kernels import waiting
from cvkernel.kernels.cache import KernelCache
from cvkernel.kernels.threads import join_all

_WORTH_SECONDS = 20
"""Ordinary fits that take longer than this are sure to outlast a compilation."""
_LEAST_SECONDS = 4
"""What a process counts for at least, so that a short script gets its kernels on its sixth run."""
_STALLED_SECONDS = 120
_SCRIPT = """
import gc, os, signal, sys, threading
name, niceness, *sys.path = sys.argv[1:]
lifeline = os.dup(0)  # on Windows, importing NumPy hangs while a thread reads the standard input
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=lambda: (os.read(lifeline, 1), os._exit(1)), daemon=True).start()
signal.signal(signal.SIGINT, signal.SIG_IGN)
gc.disable()
if os.name != "nt":
    os.nice(int(niceness))
elif int(niceness):
    import psutil
    psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
from cvkernel.compiling import compile_set
compile_set(name)
os._exit(0)
"""

_ready: set[str] = set()
_forgone: defaultdict[str, float] = defaultdict(float)
_compilers: dict[str, threading.Thread | None] = {}


def are_worth_using(name: str, plain_seconds: float) -> bool:
    """Tell whether a shortcut should use a set of kernels, or leave its fits to the plain path.

    This waits for the kernels once those fits, with all that were left before, would take longer.
    """
    if waiting.is_asked_for() or name in _ready:
        return True
    if not _is_cached(name):
        _forgone[name] += plain_seconds
        if name not in _compilers:
            _compilers[name] = None
            with suppress(OSError):
                _start(name, plain_seconds)
        compiler = _compilers[name]
        if _forgone[name] < _WORTH_SECONDS:
            if compiler is not None:
                waiting.say_once("making ordinary fits while faster kernels compile.")
            return False
        if compiler is not None:
            with waiting.explained():  # if it fails or stalls, they are compiled on their call
                join_all([compiler], _STALLED_SECONDS)
    _ready.add(name)
    return True


def mark_cached(name: str) -> None:
    """Note for all processes that a set of kernels has been compiled."""
    if folder := _cache().own_folder:
        with suppress(OSError):
            _file(folder, name, "ready").touch()


def _is_cached(name: str) -> bool:
    return any(os.access(_file(folder, name, "ready"), os.F_OK) for folder in _cache().folders)


def _start(name: str, plain_seconds: float) -> None:
    folder = _cache().own_folder
    if folder is None or not sys.executable or hasattr(sys, "frozen"):
        return
    with _file(folder, name, "forgone").open("ab") as tally:
        _forgone[name] += tally.tell()
    compiler = threading.Thread(target=_compile, args=(folder, name, plain_seconds), daemon=True)
    compiler.start()
    _compilers[name] = compiler


def _compile(folder: Path, name: str, plain_seconds: float) -> None:
    """Of processes that ask at once, such as a run's workers, only one compiles and is counted."""
    from filelock import FileLock  # slow to import

    with suppress(OSError, RuntimeError), FileLock(_file(folder, name, "lock")):
        if not _is_cached(name):
            with _file(folder, name, "forgone").open("ab") as tally:
                tally.write(bytes(int(min(max(plain_seconds, _LEAST_SECONDS), _WORTH_SECONDS))))
            _run_process(name, niceness=10 if _forgone[name] < _WORTH_SECONDS else 0)


def _run_process(name: str, niceness: int) -> None:
    command = [sys.executable, "-c", _SCRIPT, name, str(niceness), *map(str, sys.path)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as child:
        atexit.register(child.kill)  # the end of its input tells it of a sudden exit
        child.wait()


@cache
def _cache() -> KernelCache:
    return KernelCache(_file)


def _file(folder: Path, name: str, suffix: str) -> Path:
    return folder / f"{name}-{_version()}.{suffix}"


@cache
def _version() -> str:
    """Digest all that makes Numba compile anew."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(repr((sys.version_info[:2], numba.__version__, processor)).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
