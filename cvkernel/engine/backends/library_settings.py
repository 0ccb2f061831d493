"""The libraries' own global settings, which another thread or process doesn't inherit."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from operator import attrgetter
from typing import Any, NamedTuple

Settings = Mapping[str, Any]
"""A value for each setting whose library is imported."""


class _Setting(NamedTuple):
    """`read(module)` gives the value, and `write(module, value)` sets it."""

    module: str
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], object]
    per_thread: bool = False


def _functions(module: str, getter: str, setter: str, per_thread: bool = False) -> _Setting:
    return _Setting(
        module,
        lambda library: attrgetter(getter)(library)(),
        lambda library, value: attrgetter(setter)(library)(value),
        per_thread,
    )


def _keywords(module: str, getter: str, setter: str) -> _Setting:
    return _functions(module, getter, setter, per_thread=True)._replace(
        write=lambda library, values: getattr(library, setter)(**values)
    )


def _attribute(module: str, name: str) -> _Setting:
    return _Setting(
        module,
        lambda library: getattr(library, name),
        lambda library, value: setattr(library, name, value),
    )


def _pandas_options(pandas: Any) -> dict[str, Any]:
    sections = pandas.options.d
    return {
        f"{section}.{name}": value
        for section in ("compute", "future", "mode")
        for name, value in sections[section].items()
    }


def _set_pandas_options(pandas: Any, values: Mapping[str, Any]) -> None:
    for name, own in _pandas_options(pandas).items():
        if values.get(name, own) != own:
            pandas.set_option(name, values[name])


def _jax_option(name: str) -> _Setting:
    return _Setting(
        "jax",
        lambda jax: getattr(jax.config, name),
        lambda jax, value: jax.config.update(name, value),
    )


def _set_torch_device(torch: Any, device: Any) -> None:
    torch.set_default_device(None if device.type == "cpu" else device)


_SETTINGS = {
    "recursion limit": _functions("sys", "getrecursionlimit", "setrecursionlimit"),
    "locale": _Setting(
        "locale",
        lambda locale: locale.setlocale(locale.LC_ALL),
        lambda locale, value: locale.setlocale(locale.LC_ALL, value),
    ),
    "NumPy errors": _keywords("numpy", "geterr", "seterr"),
    "pandas options": _Setting("pandas", _pandas_options, _set_pandas_options),
    "scikit-learn config": _keywords("sklearn", "get_config", "set_config"),
    "torch dtype": _functions("torch", "get_default_dtype", "set_default_dtype"),
    "torch device": _Setting(
        "torch", lambda torch: torch.get_default_device(), _set_torch_device, per_thread=True
    ),
    "torch gradients": _functions("torch", "is_grad_enabled", "set_grad_enabled", per_thread=True),
    "torch determinism": _functions(
        "torch", "get_deterministic_debug_mode", "set_deterministic_debug_mode"
    ),
    "torch precision": _functions(
        "torch", "get_float32_matmul_precision", "set_float32_matmul_precision"
    ),
    "torch oneDNN": _attribute("torch.backends.mkldnn", "enabled"),
    "cuDNN determinism": _attribute("torch.backends.cudnn", "deterministic"),
    "cuDNN benchmark": _attribute("torch.backends.cudnn", "benchmark"),
    "Keras backend": _functions("keras", "config.backend", "config.set_backend"),
    "Keras floatx": _functions("keras", "config.floatx", "config.set_floatx"),
    "Keras epsilon": _functions("keras", "config.epsilon", "config.set_epsilon"),
    "Keras images": _functions("keras", "config.image_data_format", "config.set_image_data_format"),
    "JAX 64 bits": _jax_option("jax_enable_x64"),
    "JAX precision": _jax_option("jax_default_matmul_precision"),
    "JAX generator": _jax_option("jax_default_prng_impl"),
    "JAX partitioning": _jax_option("jax_threefry_partitionable"),
}


def read_settings(*, per_thread: bool) -> Settings:
    """Return the settings that each thread has for itself, or else those of the process."""
    return {
        name: setting.read(sys.modules[setting.module])
        for name, setting in _SETTINGS.items()
        if setting.per_thread == per_thread and setting.module in sys.modules
    }


def imported(settings: Settings) -> list[str]:
    """Name the settings whose library this process has imported."""
    return [name for name in settings if _SETTINGS[name].module in sys.modules]


@contextmanager
def applied(settings: Settings) -> Iterator[None]:
    """Take on the settings of the imported libraries, and restore this thread's afterwards.

    Those of the process stay, since other fits of the run may be using them.
    """
    with ExitStack() as undo:
        for name in imported(settings):
            setting = _SETTINGS[name]
            library = sys.modules[setting.module]
            if (own := setting.read(library)) != settings[name]:
                setting.write(library, settings[name])
                if setting.per_thread:
                    undo.callback(setting.write, library, own)
        yield
