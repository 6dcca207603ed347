"""numba's cache of compiled kernels, made to follow all their sources.

A kernel has the constants and callees that it imports compiled into it, but numba watches only the kernel's own file.
Here the name of a cached file holds a digest of that file and of all that it imports from streamhier, directly or not.
The file starts with a checksum, because damaged machine code would crash the process.
"""

import contextlib
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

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


class KernelCache(NullCache):
    # Given a kernel's name and argument types, it may fill the cache, and says whether it did. It does so only once.
    on_miss: ClassVar[Callable[[str, tuple[Any, ...]], bool] | None] = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._digest = function, ""
        with contextlib.suppress(OSError):  # Taken now, it is of the sources as they were imported.
            self._digest = _digest(function.__module__)
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found, kernel = self._load(sig, target_context), f"{self._function.__module__}:{self._function.__name__}"
        if found is None and KernelCache.on_miss and KernelCache.on_miss(kernel, sig):
            KernelCache.on_miss = None
            return self._load(sig, target_context)
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        """Also deletes what was compiled from other sources. A cache that cannot be written is no reason to stop."""
        if not self._digest or data.library.has_dynamic_globals:
            return
        stored = dumps(data._reduce())
        for path in self._paths(sig, data.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
                draft.write_bytes(xxh3_64_digest(stored) + stored)
                os.replace(draft, path)
                for other in path.parent.glob(f"{self._name}-*.nb[ic]"):
                    if self._digest not in other.name:
                        other.unlink(missing_ok=True)
                return

    def _load(self, sig: Any, context: Any) -> Any:
        if not self._digest:
            return None
        for path in self._paths(sig, context.codegen()):
            try:
                stored = path.read_bytes()
            except OSError:
                continue
            if stored[:8] == xxh3_64_digest(stored[8:]):
                # numba's own cache would first import all that it can compile, which takes longer than many a run.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(stored[8:]))
        return None

    def _paths(self, sig: Any, codegen: Any) -> list[Path]:
        made_for = xxh3_64_hexdigest(repr((sig, codegen.magic_tuple(), numba.__version__, sys.version)).encode())
        folders = cache_folders(Path(self._function.__code__.co_filename).parent)
        return [folder / f"{self._name}-{self._digest}-{made_for}.nbc" for folder in folders]


@cache
def cache_folders(sources: Path) -> list[Path]:
    """Where the kernels of this folder's modules may be. They are read from any, and written to the first that allows
    it. numba's own locators would not even read a folder that they cannot write to."""
    own = f"{sources.name}_{xxh3_64_hexdigest(os.fsencode(sources))}"
    if numba.config.CACHE_DIR:  # type: ignore[attr-defined]
        return [Path(numba.config.CACHE_DIR, own)]  # type: ignore[attr-defined]
    return [sources / "__pycache__", Path(AppDirs(appname="numba", appauthor=False).user_cache_dir, own)]


def can_be_kept() -> bool:
    """Whether a kernel that is compiled now will be there for the next run."""
    for folder in cache_folders(Path(__file__).parent):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return True
    return False
