"""The memory and the workers that a verb may use."""

import re
from dataclasses import dataclass
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options import machine
from streamhier.core.options.checks import whole
from streamhier.core.options.declaring import declared, switch
from streamhier.core.options.naming import option
from streamhier.core.sizes import Sizes

MB = 1 << 20
LEAST_MEMORY = 384 * MB
USUAL_MEMORY = 2048 * MB


@dataclass(frozen=True)
class Resources:
    GROUP = "Resources"

    memory: int | str | None = declared(
        None,
        "SIZE",
        f"The most resident memory to use, {LEAST_MEMORY // MB}MB or more.",
        shown=f"{USUAL_MEMORY >> 30}GB, or half of what there is",
        common=True,
    )
    workers: int | None = declared(None, "N", "Threads.", shown="all cores", number=int)
    scheduler: Any = declared(None, "ADDRESS", "Run on this Dask cluster, over a shared folder.")  # or a Client
    device: str | None = declared(
        None, "NAME", "For a PyTorch encoder: cpu, cuda or mps.", shown="the fastest that works"
    )
    quiet: bool = switch("Show no progress, only results, warnings and errors.")
    sizes: Sizes = Sizes()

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
            return max(LEAST_MEMORY, min(USUAL_MEMORY, machine.memory() // 2))
        match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?", str(self.memory).strip().lower())
        if not match:
            raise OptionError(f"{option.memory(self.memory)}: give a size such as 512MB or 2GB")
        return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))

    @property
    def cores(self) -> int:
        return self.workers or machine.cores()
