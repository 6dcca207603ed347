"""The memory and cores that this process may have. A container's limits are read from the files that `dask.system`
and `distributed.system` read; importing those would take longer than labelling a small file."""

import math
import os
from functools import cache
from pathlib import Path

CGROUPS, OWN_CGROUP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_LIMITS = ("memory/memory.limit_in_bytes", "memory/memory.soft_limit_in_bytes", "memory.max", "memory.high")
_CPU_QUOTAS = [
    ("cpu.max",),
    *((f"{v1}/cpu.cfs_quota_us", f"{v1}/cpu.cfs_period_us") for v1 in ("cpuacct,cpu", "cpu,cpuacct", "cpu")),
]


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
    """This process's cgroup and those above it, whose limits bind it too."""
    own = Path(_text(OWN_CGROUP).strip().rpartition(":")[2].lstrip("/"))
    return [CGROUPS / group for group in (own, *own.parents)]


def _numbers(*paths: Path) -> list[int]:
    """No limit is written as max, or -1."""
    return [int(word) for path in paths for word in _text(path).split() if word.isdecimal() and int(word)]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
