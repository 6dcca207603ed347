"""numba's cache of compiled kernels, made to follow all their sources.

A kernel has the constants and callees that it imports compiled into it, but numba watches only the kernel's own file.
Here the name of a cached file holds a digest of that file and of all that it imports from streamhier, directly or not.
"""

import contextlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from xxhash import xxh3_64_hexdigest

# Parsing the sources would slow every start. An import that is indented gives a kernel no global.
_IMPORT = re.compile(r"\n(?:from|import) (streamhier[\w.]*)(?: import (\([^)]*\)|.*))?")


def sources(module: str) -> list[str]:
    """The names of this module and of those that it depends on. All have been imported."""
    found, waiting = {module}, [module]
    while waiting:
        new = _read(waiting.pop())[1] - found
        found |= new
        waiting += new
    return sorted(found)


@cache
def _read(module: str) -> tuple[str, frozenset[str]]:
    """The digest of a module's source, and the modules that it imports."""
    source = Path(sys.modules[module].__file__ or "").read_bytes()
    names = set()
    for parent, members in _IMPORT.findall("\n" + source.decode()):
        names |= {parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))}
    return xxh3_64_hexdigest(source), frozenset(names & sys.modules.keys())


@cache
def _digest(module: str) -> str:
    return xxh3_64_hexdigest("".join(_read(name)[0] for name in sources(module)).encode())


class _Files(CompileResultCacheImpl):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.digest = _digest(function.__module__)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.kernel = fullname
        return str(super().get_filename_base(f"{fullname}-{self.digest}", abiflags))


class KernelCache(FunctionCache):
    _impl_class: Any = _Files
    _impl: _Files
    # Given a kernel's name and argument types, it may fill the cache, and says whether it did. It does so only once.
    on_miss: ClassVar[Callable[[str, tuple[Any, ...]], bool] | None] = None

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._kernel = f"{function.__module__}:{function.__name__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        if found is None and KernelCache.on_miss and KernelCache.on_miss(self._kernel, sig):
            KernelCache.on_miss = None
            return super().load_overload(sig, target_context)
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        """Also deletes what was compiled from other sources. A cache that cannot be written is no reason to stop."""
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)
            for path in Path(self.cache_path).glob(f"{self._impl.kernel}-*.nb[ic]"):
                if self._impl.digest not in path.name:
                    path.unlink()
