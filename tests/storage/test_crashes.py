"""However a save ends, the folder holds the old result or the new one."""

import io
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cvkernel as cvk
from cvkernel.storage import codec
from tests.scripts import run_script

Y = np.arange(8) + 0.5


class Level:
    """Predicts one value, which it saves in a file. `pause` is called in each save."""

    task = "regression"
    pause = staticmethod(lambda: None)

    def __init__(self, value):
        self.value = value

    def fit(self, fold):
        return self.value

    def predict(self, fitted, X):
        return np.full(len(X), float(fitted))

    def save_fitted(self, fitted, folder):
        (folder / "level.txt").write_text(str(fitted))
        self.pause()

    @classmethod
    def load_fitted(cls, folder, trust):
        return cls(None), int((folder / "level.txt").read_text())


def level(value):
    return cvk.evaluate(Level(value), Y[:, None], Y, cv=2, scoring="mae", n_jobs=1)


def saved_level(folder):
    loaded = cvk.load(folder, trust=True)
    [value] = {*loaded.oof, *loaded.predict(Y[:, None])}
    return value


def data_folders(folder):
    return len(list(folder.glob("data-*")))


def is_file_operation(function):
    owner = getattr(function, "__self__", None)
    if isinstance(owner, io.IOBase):
        return function.__name__ in ("write", "writelines", "flush", "close")
    is_systems = getattr(owner, "__name__", None) in ("posix", "nt", "io", "_io", "fcntl")
    return is_systems and function.__name__ not in ("fspath", "getpid", "text_encoding")


def interrupted_at(step, save):
    """Press Ctrl-C just before or after a file operation. Return None if there are fewer."""
    steps, hit = itertools.count(), []

    def watch(frame, event, function):
        if event in ("c_call", "c_return") and is_file_operation(function) and next(steps) == step:
            hit.append(function.__name__)
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        save()
    except BaseException as error:
        if not hit:
            raise
        hit.append(error)  # a console keeps the last error too, with all that its frames hold
    finally:
        sys.setprofile(None)
    return hit or None


@pytest.mark.slow
def test_ctrl_c_at_each_file_operation_leaves_one_of_the_two(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)  # some presses land in a `__del__`
    results, held, seen = {1: level(1), 2: level(2)}, 1, set()
    results[held].save(tmp_path)
    for step in itertools.count():
        if (hit := interrupted_at(step, lambda: results[3 - held].save(tmp_path))) is None:  # noqa: B023
            break
        before, held = held, saved_level(tmp_path)
        seen.add((hit[0], held != before))
        if data_folders(tmp_path) > 1:  # so that each save has the same operations
            results[held].save(tmp_path)
    assert {("mkdir", False), ("replace", False), ("replace", True), ("rmdir", True)} <= seen
    assert (saved_level(tmp_path), data_folders(tmp_path)) == (3 - held, 1)


def test_a_save_clears_what_a_killed_one_left(tmp_path):
    level(1).save(tmp_path)
    before = len(list(tmp_path.iterdir()))
    run_script(f"""
import os, cvkernel as cvk
result = cvk.from_predictions([1.5, 2, 3, 4], [1, 2, 3, 4], cvk.make_folds(4, 2))
os.replace = lambda *paths: os._exit(0)
result.save({str(tmp_path)!r})
""")
    assert (saved_level(tmp_path), data_folders(tmp_path)) == (1, 2)
    level(2).save(tmp_path)
    assert (saved_level(tmp_path), len(list(tmp_path.iterdir()))) == (2, before)


def test_a_save_leaves_a_running_one_its_work(tmp_path, monkeypatch):
    first, second = level(1), cvk.from_predictions(Y, Y, cvk.make_folds(8, 2))
    writing, go_on = threading.Event(), threading.Event()
    monkeypatch.setattr(Level, "pause", lambda self: (writing.set(), go_on.wait(30)))
    with ThreadPoolExecutor(2) as pool:
        slow = pool.submit(first.save, tmp_path)
        assert writing.wait(30)
        [work] = tmp_path.rglob("level.txt")
        later = pool.submit(second.save, tmp_path)
        try:
            with pytest.raises(TimeoutError):
                later.result(0.3)
            assert work.exists()
        finally:
            go_on.set()
        slow.result(), later.result()
    assert (cvk.load(tmp_path).oof.tolist(), data_folders(tmp_path)) == (Y.tolist(), 1)


def test_a_load_that_a_save_overtakes_gives_the_new_result(tmp_path, monkeypatch):
    level(1).save(tmp_path)

    def overtaken(folder, trust):
        monkeypatch.undo()
        level(2).save(tmp_path)
        return Level.load_fitted(folder, trust)

    monkeypatch.setattr(Level, "load_fitted", overtaken)
    assert saved_level(tmp_path) == 2


def test_a_save_waits_for_a_reader_of_the_manifest(tmp_path):
    first, second = level(1), level(2)
    first.save(tmp_path)
    with (tmp_path / "result.json").open("rb") as reader:  # which makes Windows refuse a rename
        threading.Timer(0.5, reader.close).start()
        second.save(tmp_path)
    assert (saved_level(tmp_path), data_folders(tmp_path)) == (2, 1)


def test_a_save_that_would_not_load_replaces_nothing(tmp_path, monkeypatch):
    level(1).save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(codec, "_take_apart", lambda value, arrays: ("no such tag", None))
        with pytest.raises(ValueError, match="was not saved"):
            level(2).save(tmp_path)
    assert (saved_level(tmp_path), data_folders(tmp_path)) == (1, 1)
