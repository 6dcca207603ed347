"""Compiling all the usual kernels at once, on every core, when the command line first finds one missing.

numba compiles under one lock, so this takes processes, which leave their work in the cache. They know the types of
each kernel's arguments from `kernels.json`, which `python -m tools.list_kernels` writes. A kernel that is not listed
there is compiled when it is first called, as it always is from Python.
"""

import contextlib
import json
import logging
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.resources import MB, Resources

log = logging.getLogger("streamhier")
LISTING = Path(__file__).with_name("kernels.json")
_PROCESS_BYTES = 280 * MB
_NUMBER_BYTES = 2


def enable(memory: str | None, workers: int | None) -> None:
    """For a command with this --memory and --workers. It waits for the processes, so they can have its budget."""
    from streamhier.core.kernels.cache import KernelCache

    with contextlib.suppress(OptionError):  # The command will say what is wrong with them.
        resources = Resources(memory, workers)
        processes = min(resources.cores, resources.bytes // _PROCESS_BYTES - 1)
        KernelCache.on_miss = partial(_compile_all, processes) if processes > 1 else None


def spelled(kind: Any) -> Any:
    """One of numba's types as JSON."""
    if hasattr(kind, "instance_class"):
        return {f"{kind.instance_class.__module__}:{kind.instance_class.__name__}": list(map(spelled, kind.types))}
    if hasattr(kind, "ndim"):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + ("" if kind.mutable else " readonly")
    return str(kind)


def parsed(spelling: Any) -> Any:
    from numba import types

    if isinstance(spelling, dict):
        ((name, members),) = spelling.items()
        return types.BaseTuple.from_types(list(map(parsed, members)), resolve_name(name))
    name, *shape = spelling.split()
    scalar = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(scalar, int(shape[0]), shape[1], readonly="readonly" in shape) if shape else scalar


def _compile_all(processes: int, kernel: str, arguments: tuple[Any, ...]) -> bool:
    """Whether it has tried, which it does if the missing kernel is among those listed."""
    from streamhier.core.kernels.cache import can_be_kept

    listed = json.loads(LISTING.read_bytes())
    if list(map(spelled, arguments)) not in listed.get(kernel, ()) or not can_be_kept():
        return False
    log.info("Compiling kernels for this machine, on %d cores: this happens on first use only", processes)
    reader, writer = os.pipe()  # Each process takes the number of its next kernel from here.
    os.write(writer, b"".join(number.to_bytes(_NUMBER_BYTES) for number in range(len(listed))))
    os.close(writer)
    # -P keeps a file in the user's folder from being taken for a module.
    command, silent = [sys.executable, "-P", "-m", "streamhier.core.kernels.precompiling"], subprocess.DEVNULL
    with contextlib.ExitStack() as running, contextlib.suppress(OSError):
        running.callback(os.close, reader)
        for _ in range(processes):
            running.enter_context(subprocess.Popen(command, stdin=reader, stdout=silent, stderr=silent))
    return True


def _compile_those_given() -> None:
    listed, parent = list(json.loads(LISTING.read_bytes()).items()), os.getppid()
    while os.getppid() == parent and (number := os.read(0, _NUMBER_BYTES)):
        name, signatures = listed[int.from_bytes(number)]
        for signature in signatures:
            resolve_name(name).compile(tuple(map(parsed, signature)))


if __name__ == "__main__":
    _compile_those_given()
