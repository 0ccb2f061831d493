"""`compile_kernels` leaves no kernel out."""

from tests.scripts import run_script

SCRIPT = """
import importlib, pkgutil, numpy as np, cvkernel
from numba.core.dispatcher import Dispatcher
from cvkernel import compiling, kernels
from cvkernel.kernels import background

state = np.random.get_state()[1].copy()
{}
assert (np.random.get_state()[1] == state).all()
modules = pkgutil.walk_packages(kernels.__path__, "cvkernel.kernels.")
values = [v for m in modules for v in vars(importlib.import_module(m.name)).values()]
every = {{v for v in values if isinstance(v, Dispatcher) and v.targetoptions.get("nogil")}}
# A kernel that is loaded from the cache holds those that it calls.
done = [kernel for kernel in every if kernel.signatures]
for kernel in done:
    names = map(kernel.py_func.__globals__.get, kernel.py_func.__code__.co_names)
    done += [callee for callee in names if isinstance(callee, Dispatcher) and callee not in done]
print(*sorted(kernel.__name__ for kernel in every - set(done)))
"""


def test_every_kernel_is_compiled():
    """If this names a kernel, add a run that calls it to cvkernel/compiling.py."""
    call = "cvkernel.compile_kernels(); assert all(map(background._is_cached, compiling._SETS))"
    assert run_script(SCRIPT.format(call), CVKERNEL_COMPILE="").split() == []


def test_a_kernel_that_is_left_out_is_noticed():
    missed = run_script(SCRIPT.format("compiling.compile_set('linear-float64')")).split()
    assert "_score_queries" in missed
    assert not {"dense_steps", "move"} & set(missed)
