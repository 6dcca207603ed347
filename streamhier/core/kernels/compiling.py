"""How kernels are compiled: by numba, without the GIL, cached on disk."""

import logging
import threading
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from streamhier.core.errors import OptionError
from streamhier.core.kernels.cache import KernelCache, can_be_kept

Function = Callable[..., Any]  # numba converts among number types as Python's type checkers do not
log = logging.getLogger("streamhier")

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise OptionError("NUMBA_DISABLE_JIT is set, but the kernels use instructions that Python lacks; unset it")

_SETTINGS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function of arrays and scalars on first use. It neither makes nor returns an array, so it needs no
    reference counting, which is slow to compile.

    Nothing checks bounds, so the caller must.
    """
    return _cached(function, _SETTINGS | {"_nrt": False})


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make and return arrays."""
    return _cached(function, _SETTINGS)


def _cached(function: Function, settings: dict[str, Any]) -> Function:
    compiled: Any = numba.njit(**settings)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def callee(function: Function) -> Function:
    """Compile a function that only kernels call. It makes no array."""
    inlined: dict[str, Any] = _SETTINGS | {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    compiled: Any = numba.njit(**inlined)(function)
    # numba would otherwise compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template(tuple(map(numba.types.unliteral, kinds)), named)
    return cast(Function, compiled)


class _FirstUse(event.Listener):
    """Explains the pause when the cache is cold."""

    def __init__(self) -> None:
        self.said = threading.Lock()

    def on_start(self, started: event.Event) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("streamhier.")
        if not (ours and self.said.acquire(blocking=False)):
            return
        if can_be_kept():
            log.info("Compiling kernels for this machine: this happens on first use only")
        else:
            log.warning("Compiling kernels, which cannot be kept; set NUMBA_CACHE_DIR to a folder that can be written")

    def on_end(self, ended: event.Event) -> None:
        pass


def has_compiled() -> bool:
    return _first_use.said.locked()


_first_use = _FirstUse()
event.register("numba:compile", _first_use)
