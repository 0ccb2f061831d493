"""Every edit that can change a fit changes the key, and nothing else does."""

import importlib
import sys
import types

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from cvkernel.engine.checkpoint.hashing import hash_value
from tests.optional import pl

IMPORTS = """
import abc, collections, contextlib, dataclasses, enum, functools, logging, operator, re, sys
import threading, types, typing, weakref
import numba, numpy as np, pandas as pd
"""
HELPER = "def scale(): return VALUE"
EDITS = {
    "constant": "def f(): return VALUE",
    "operator": "def f(): return 5 OPERATOR 3",
    "called function": "def f(): return FUNCTION(1, 2)",
    "default": "def f(k=VALUE): return k",
    "keyword default": "def f(*, k=VALUE): return k",
    "order of arguments": "def g(ORDER): return a - b\ndef f(): return g(1, 2)",
    "set literal": "def f(): return 1 in {VALUE, 'a', 'b'}",
    "global": "K = VALUE\ndef f(): return K",
    "global of a helper": "K = VALUE\ndef g(): return K\ndef f(): return g()",
    "global in a comprehension": "K = VALUE\ndef f(): return [K for _ in 'a']",
    "global in a class body": "K = VALUE\ndef f():\n class A: k = K\n return A.k",
    "global also assigned": "K = VALUE\ndef f():\n global K\n K = K + 0\n return K",
    "global appended to": "K = [VALUE]\ndef f():\n K.append(9)\n return K[0]",
    "method named add": "K = pd.Series([VALUE])\ndef f(): return K.add(1)[0]",
    "closure": "def make(k): return lambda: k\nf = make(VALUE)",
    "function attribute": "def f(): return f.k\nf.k = VALUE",
    "mutual recursion": "def f(n=1): return g(n)\ndef g(n): return f(0) if n else VALUE",
    "globals()": "K = VALUE\nNAME = 'K'\ndef f(): return globals()[NAME]",
    "eval": "K = VALUE\ndef f(): return eval('K')",
    "own module": "K = VALUE\ndef f(): return sys.modules[__name__].K",
    "import __main__": "K = VALUE\ndef f():\n import __main__\n return __main__.K",
    "query": "K = VALUE\ndef f(): return len(pd.DataFrame({'a': [2]}).query('a > @K'))",
    "query in a setting": "K, Q = VALUE, ['a > @K']\n"
    "def f(): return len(pd.DataFrame({'a': [2]}).query(Q[0]))",
    "pandas.eval": "K = VALUE\ndef f(): return pd.eval('K + 1')",
    "formula": "import patsy\nK = VALUE\n"
    "def f(): return patsy.dmatrix('~ I(a * K)', {'a': 1}).sum()",
    "formula without a tilde": "import patsy\nK = VALUE\n"
    "def f(): return patsy.dmatrix('0 + I(a * K)', {'a': 1}).sum()",
    "function in a formula": "import patsy\nF = 'a + g(a)'\ndef g(x): return x * VALUE\n"
    "def f(): return patsy.dmatrix(F, {'a': 1}).sum()",
    "partial": "f = functools.partial(abs, VALUE)",
    "named partial": "def g(k): return k\n"
    "f = functools.update_wrapper(functools.partial(g, k=VALUE), g)",
    "cache": "@functools.cache\ndef f(): return VALUE",
    "decorator's argument": "def times(k):\n"
    " return lambda g: functools.wraps(g)(lambda: k * g())\n@times(VALUE)\ndef f(): return 1",
    "wrapper of a library function": "f = functools.wraps(np.ones)(lambda: VALUE)",
    "library decorator": "@contextlib.contextmanager\ndef g(): yield VALUE\n"
    "def f():\n with g() as k: return k",
    "singledispatch": "g = functools.singledispatch(lambda x: 0)\n"
    "g.register(int, lambda x: VALUE)\ndef f(): return g(1)",
    "numba": "g = numba.njit(lambda: VALUE)\ndef f(): return g.py_func()",
    "vectorize": "g = np.vectorize(lambda x: x * VALUE)\ndef f(): return g.pyfunc(1)",
    "itemgetter": "g = operator.itemgetter(VALUE)\ndef f(): return g('abc')",
    "bound method": "f = [VALUE].copy",
    "pattern": "P = re.compile('a{VALUE}')\ndef f(): return P.pattern",
    "class attribute": "class C:\n k = VALUE\n def debug(cls): cls.k = 0\ndef f(): return C.k",
    "attribute set later": "class C: k = 0\nC.k = VALUE\ndef f(): return C.k",
    "special attribute": "class C: __k__ = VALUE\ndef f(): return C.__k__",
    "base class": "class B(abc.ABC):\n def g(self): return VALUE\nclass C(B): ...\nf = C().g",
    "metaclass": "class M(type): k = VALUE\nclass C(metaclass=M): ...\ndef f(): return C.k",
    "property": "class C: k = property(lambda self: VALUE)\ndef f(): return C().k",
    "setter": "class C: k = property(None, lambda s, v: vars(s).update(j=VALUE))\n"
    "def f():\n c = C(); c.k = 0\n return c.j",
    "cached property": "class C: k = functools.cached_property(lambda self: VALUE)\n"
    "def f(): return C().k",
    "static method": "class C: g = staticmethod(lambda: VALUE)\ndef f(): return C.g()",
    "class method": "class C: g = classmethod(lambda cls: VALUE)\ndef f(): return C.g()",
    "callable object": "class C:\n def __call__(self): return VALUE\nf = C()",
    "slots": "class C: __slots__ = ('k',)\nc = C(); c.k = VALUE\ndef f(): return c.k",
    "state left out of pickles": "class C:\n def __getstate__(self): return {}\n"
    "c = C(); c.k = VALUE\ndef f(): return c.k",
    "dataclass": "@dataclasses.dataclass\nclass C: k: int = VALUE\ndef f(): return C().k",
    "default factory": "@dataclasses.dataclass\n"
    "class C: k: list[int] = dataclasses.field(default_factory=lambda: [VALUE])\n"
    "def f(): return C().k",
    "named tuple": "class C(typing.NamedTuple): k: int = VALUE\ndef f(): return C().k",
    "annotated method of a named tuple": "class C(typing.NamedTuple):\n k: int = 0\n"
    " def g(self, j: int = VALUE) -> int: return j\ndef f(): return C().g()",
    "compiled module of Python's": "import unicodedata\n"
    "def f(): return unicodedata.normalize('NFKD', 'VALUE')",
    "enum": "class C(enum.Enum): K = VALUE\ndef f(): return C.K.value",
    "namespace": "C = types.SimpleNamespace(k=VALUE)\ndef f(): return C.k",
    "settings with a stream": "C = {'k': VALUE, 'log': sys.stderr}\ndef f(): return C['k']",
    "settings with a lock": "C = [VALUE, threading.Lock(), logging.getLogger('a')]\n"
    "def f(): return C[0]",
    "mapping proxy": "C = types.MappingProxyType({'k': VALUE})\ndef f(): return C['k']",
    "default dict": "C = collections.defaultdict(lambda: VALUE)\n"
    "def f(): return C.default_factory()",
    "order of a dict": "C = dict.fromkeys('ORDER')\ndef f(): return list(C)",
    "view of a dict": "C = {VALUE: 0}.keys()\ndef f(): return list(C)",
    "numba.vectorize": "g = numba.vectorize(lambda x: x * VALUE)\ndef f(): return g.__wrapped__(1)",
    "long list": "C = [0] * 999 + [VALUE]\ndef f(): return C[-1]",
    "set of objects": "class C: ...\nS = {C(), C()}\nfor c, k in zip(S, (9, VALUE)): c.k = k\n"
    "def f(): return min(c.k for c in S)",
    "weak reference": "class C: k = VALUE\nc = C(); r = weakref.ref(c)\ndef f(): return r().k",
    "shared or separate": "a = []; b = a if VALUE == 1 else []\ndef f(): return a is b",
    "long chain": "C = [VALUE]\nfor _ in range(3000): C = [C]\n"
    "def f():\n c = C\n while isinstance(c, list): c = c[0]\n return c",
    "generator's seed": "R = np.random.default_rng(VALUE)\n"
    "def f(): return R.bit_generator.state['state']",
    "patched library class": "import fractions\nfractions.Fraction.k = lambda self: VALUE\n"
    "F = fractions.Fraction(1)\ndef f(): return F.k()",
    "patched library module": "import fractions\nfractions.k = lambda: VALUE\n"
    "def f(): return fractions.k()",
    "module made in memory": "m = sys.modules['proj'] = types.ModuleType('proj'); m.k = VALUE\n"
    "def f(): return m.k",
}
PACKAGE = {"proj/__init__.py": "", "proj/feat.py": HELPER}
MODULE_EDITS = {
    "from import": (PACKAGE, "from proj.feat import scale as f"),
    "submodule": (PACKAGE, "import proj.feat\ndef f(): return proj.feat.scale()"),
    "import inside": (PACKAGE, "def f():\n import proj.feat\n return proj.feat.scale()"),
    "from import inside": (PACKAGE, "def f():\n from proj import feat\n return feat.scale()"),
    "import after use": (
        PACKAGE,
        "import proj\ndef g():\n import proj.feat\ndef f(): return g() or proj.feat.scale()",
    ),
    "relative import": (
        PACKAGE | {"proj/top.py": "def f():\n from .feat import scale\n return scale()"},
        "from proj.top import f",
    ),
    "no __init__": ({"proj/feat.py": HELPER}, "import proj.feat\nf = lambda: proj.feat.scale()"),
    "no __init__, inside": (
        {"proj/feat.py": HELPER},
        "def f():\n from proj.feat import scale\n return scale()",
    ),
    "module as an argument": ({"proj.py": "K = VALUE"}, "import proj\nf = lambda m=proj: m.K"),
    "getattr": ({"proj.py": HELPER}, "import proj\ndef f(): return getattr(proj, 'sca' + 'le')()"),
    "setting changed at run time": (
        {"proj.py": "K = 0\ndef f(): return K"},
        "import proj\nproj.K = VALUE\nf = proj.f",
    ),
    "setting of a module imported inside": (
        {"proj.py": "K = 0"},
        "import proj as p\np.K = VALUE\ndef f():\n from proj import K\n return K",
    ),
}
BEFORE = {"VALUE": "1", "OPERATOR": "+", "FUNCTION": "min", "ORDER": "a, b"}
AFTER = {"VALUE": "2", "OPERATOR": "-", "FUNCTION": "max", "ORDER": "b, a"}


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Run a script as `__main__`, with its project freshly imported, and return its variables."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    fractions = importlib.import_module("fractions")
    for owner in (fractions, fractions.Fraction):
        monkeypatch.setattr(owner, "k", None, raising=False)

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "proj"]:
            del sys.modules[name]

    def run(script, files=None, words=BEFORE):
        def spelled(text):
            for word, meaning in words.items():
                text = text.replace(word, meaning)
            return text

        forget()
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(spelled(text))
        importlib.invalidate_caches()
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        exec(IMPORTS + spelled(script), vars(main))
        return vars(main)

    yield run
    forget()


@pytest.mark.parametrize("edit", [*EDITS, *MODULE_EDITS])
def test_an_edit_changes_the_key_and_a_rerun_does_not(session, edit):
    files, script = MODULE_EDITS.get(edit) or ({}, EDITS[edit])
    keys, results = [], []
    for words in (BEFORE, BEFORE, AFTER):
        f = session(script, files, words)["f"]
        keys.append(hash_value(f))
        assert hash_value(f) == keys[-1]
        results.append(f())
    assert results[0] == results[1] != results[2]
    assert keys[0] == keys[1] != keys[2]


def test_what_a_function_does_not_refer_to_is_left_out(session):
    script = "K = 1\ndef f(model): return model.eval().score * model.result.mean() * K\n"
    clutter = "score, result, mean, model = (n for n in ()), object(), 7, 8\n\n# a comment\n"
    assert hash_value(session(script)["f"]) == hash_value(session(clutter + script)["f"])


def test_a_sentence_is_not_read_as_a_formula(session):
    script = "def f(): return 'call rows() for more'\n"
    assert hash_value(session(script)["f"]) == hash_value(session("rows = 1\n" + script)["f"])


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("C = {'rows': (n for n in ())}\ndef f(): return C", "generator.*through C in f"),
        ("C = threading.local()\ndef g(): return C\ndef f(): return g", "g in f, then C in g"),
        ("import importlib\ndef f(name): return importlib.import_module(name)", "import_module"),
        ("def f(name): return sys.modules[name]", "sys.modules"),
    ],
)
def test_what_cannot_be_hashed_is_refused_by_name(session, script, message):
    with pytest.raises(TypeError, match=f"{message}.*CheckpointFolder"):
        hash_value(session(script)["f"])


def test_a_file_that_can_be_read_is_refused_and_a_log_is_not(tmp_path):
    with (tmp_path / "log").open("w") as log, (tmp_path / "log").open() as source:
        key = hash_value([log])
        log.write("fold 1")
        assert hash_value([log]) == key
        with pytest.raises(TypeError, match="TextIOWrapper"):
            hash_value([source])


def samples():
    names = [f"c{number:03}" for number in range(300)]
    orders = names, names[:20] + names[20:280][::-1] + names[280:]
    numbers, days = np.arange(6.0), pd.date_range("2020", periods=2)
    columns = [["x", "y"], ["x", "z"], ["x", None], [1, 2], [1, None], [None, 1], [1.0, 2.0]]
    columns += [[2**60, None], [2**60 + 1, None], [[1], [2]], [[1], [3]], [True, None], list(days)]
    for table in (pl.DataFrame, pa.table, lambda c: pd.DataFrame(c, dtype=object)):
        yield from (table({name: column}) for name in "ab" for column in columns)
    for order in orders:
        yield pd.DataFrame({"a": pd.Categorical(names[:2], order)})
        yield pd.Series(pd.Categorical(names[:2], order, ordered=True))
        yield pd.CategoricalDtype(order)
        yield pl.Series(names[:2], dtype=pl.Enum(order))
        yield pa.DictionaryArray.from_arrays([0, 1], order)
    for dtype in ("Int64", "int64[pyarrow]"):
        yield from (pd.Series(pd.array([2**60 + last, None], dtype)) for last in (0, 1))
    for dtype in ("string[python]", "string[pyarrow]", "category", "Sparse[object]"):
        yield from (pd.DataFrame({"c": ["x", last]}, dtype=dtype) for last in ("y", None))
    indexes = [None, [5, 6], ["x", "y"], pd.RangeIndex(2, name="n"), days, days.tz_localize("UTC")]
    indexes += [days.to_period(), pd.interval_range(0, 2), pd.CategoricalIndex(["x", "y"])]
    indexes += [pd.MultiIndex.from_arrays([[1, 1], [2, last]]) for last in (3, 4)]
    yield from (pd.DataFrame({"a": [1, 2]}, index) for index in indexes)
    yield from (np.ma.masked_greater(numbers, limit) for limit in (2, 3))
    yield np.ma.array(numbers, mask=numbers > 2, fill_value=0)
    yield from (numbers, numbers[:, None], numbers.reshape(2, 3), numbers.view(np.int64))
    yield from (numbers.tolist(), tuple(numbers.tolist()), list(numbers), numbers.astype(object))
    yield from (pd.Series(numbers), pd.Series(numbers, name="a"), {"a": numbers}, {"b": numbers})
    for form in (scipy.sparse.csr_array, scipy.sparse.csr_matrix, scipy.sparse.lil_array):
        yield from (form(np.eye(2, k=k)) for k in (0, 1))
    yield from (0, 0.0, -0.0, False, "0", b"0", None, np.float32(0), np.zeros(()), [[], []], [[[]]])


def test_different_data_has_different_keys_and_equal_data_the_same():
    keys = [hash_value(sample) for sample in samples()]
    assert len(set(keys)) == len(keys)
    assert keys == [hash_value(sample) for sample in samples()]


def test_tensors_and_datasets_count_by_their_values():
    torch = pytest.importorskip("torch")

    def tensors():
        for values in (torch.tensor([2**60, 0]), torch.tensor([2**60 + 1, 0])):
            yield from (values, values.to_sparse(), torch.utils.data.TensorDataset(values))
        yield from (torch.ones((), dtype=kind) for kind in (torch.bfloat16, torch.half, torch.bool))
        yield torch.nn.Sequential(*[torch.nn.PReLU()] * 2)
        yield torch.nn.Sequential(torch.nn.PReLU(), torch.nn.PReLU())

    keys = [hash_value(tensor) for tensor in tensors()]
    assert len(set(keys)) == len(keys)
    assert keys == [hash_value(tensor) for tensor in tensors()]


def test_keras_objects_count_by_their_weights_and_their_code(session):
    pytest.importorskip("keras")
    script = """
import keras
class Scale(keras.layers.Layer):
    def call(self, x): return x * VALUE
parts = [keras.Input((1,), name="x"), Scale(name="a"), keras.layers.PReLU(name="b")]
model = keras.Sequential(parts, name="model")
"""
    models = [session(script, words=words)["model"] for words in (BEFORE, AFTER, AFTER)]
    keys = [hash_value(model) for model in models]
    models[2].set_weights([np.ones(1)])
    assert hash_value(models[1]) == keys[1] != keys[0]
    assert hash_value(models[2]) != keys[2]


def test_a_distribution_does_not_bring_in_the_global_random_state():
    key = hash_value(distribution := scipy.stats.uniform(1, 2))
    distribution.rvs()
    assert hash_value(scipy.stats.uniform(1, 2)) == key != hash_value(scipy.stats.uniform(1, 3))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.text("a()", max_size=2),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text("a"), inner),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(VALUES, max_size=8))
def test_nested_values_share_a_key_only_if_they_are_equal(values):
    texts = {repr(value) for value in values}
    assert len({hash_value(eval(text)) for text in texts}) == len(texts)
    assert all(hash_value(eval(text)) == hash_value(eval(text)) for text in texts)


def test_hashing_a_function_does_not_wake_a_lazy_module(session, monkeypatch):
    asked = []

    def find(name):
        asked.append(name)
        raise AttributeError(name)

    lazy = types.ModuleType("lazy")
    lazy.__getattr__ = find
    monkeypatch.setitem(sys.modules, "lazy", lazy)
    hash_value(session("def add_features(): return 1")["add_features"])
    assert "add_features" not in asked
