"""The memory and the workers that a verb may use."""

import os
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from streamhier.errors import OptionError
from streamhier.options.checks import whole
from streamhier.options.naming import option

MB = 1 << 20
LEAST_MEMORY = 384 * MB
USUAL_MEMORY = 2048 * MB


@dataclass(frozen=True)
class Resources:
    memory: int | str | None = None  # 2 GB, or half the machine's if that is less
    workers: int | None = None  # all cores
    scheduler: Any = None  # an address, or a distributed.Client
    quiet: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole(option.workers, self.workers, 1)
        if not (self.scheduler is None or isinstance(self.scheduler, str) or hasattr(self.scheduler, "submit")):
            raise OptionError(
                f"{option.scheduler(self.scheduler)}: give an address such as tcp://host:8786, or a Client"
            )
        if self.memory is not None and self.bytes < LEAST_MEMORY:
            raise OptionError(
                f"{option.memory(self.memory)} is too little; the least that works is {LEAST_MEMORY // MB}MB"
            )

    @property
    def bytes(self) -> int:
        if self.memory is None:
            return max(LEAST_MEMORY, min(USUAL_MEMORY, _machine_memory() // 2))
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?", str(self.memory).strip().lower())
        if not match:
            raise OptionError(f"{option.memory(self.memory)}: give a size such as 512MB or 2GB")
        return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))

    @property
    def cores(self) -> int:
        if self.workers is not None:
            return self.workers
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _machine_memory() -> int:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import psutil

    return int(psutil.virtual_memory().total)
