"""The memory and cores that this process may have, within the limits of its control groups.

`dask.system` knows nothing of memory, nor of a nested group in version 1, as Slurm makes them.
"""

import math
import os
from functools import cache
from pathlib import Path

CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_LIMITS = ("memory.limit_in_bytes", "memory.soft_limit_in_bytes", "memory.max", "memory.high")
_CPU_QUOTAS = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


@cache
def memory() -> int:
    if hasattr(os, "sysconf"):
        total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    else:
        import psutil

        total = psutil.virtual_memory().total
    return min([total, *(limit for group in _groups() for name in _MEMORY_LIMITS for limit in _numbers(group / name))])


@cache
def cores() -> int:
    total = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = (_numbers(*(group / name for name in names)) for group in _groups() for names in _CPU_QUOTAS)
    return min([total, *(math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2)])


def _groups() -> list[Path]:
    """This process's groups and those above them, whose limits bind it too.

    Each line is `number:controllers:path`. Version 1 has a folder for each set of controllers; version 2 names none.
    """
    groups = []
    for line in _text(OWN_CGROUP).splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for folder in {controllers, *controllers.split(",")}:
            groups += [CGROUPS / folder / group for group in (own, *own.parents)]
    return groups


def _numbers(*paths: Path) -> list[int]:
    """No limit is written as max, or -1."""
    return [int(word) for path in paths for word in _text(path).split() if word.isdecimal() and int(word)]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
