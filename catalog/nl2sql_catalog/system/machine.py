"""The cores and the memory that this process may use, also inside a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_cores() -> int:
    counts = [psutil.cpu_count(logical=False), os.cpu_count()]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    quotas = [*_numbers("", "cpu.max"), *_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    counts += [max(1, math.floor(quota / period)) for quota, period in quotas if quota > 0]
    return min(filter(None, counts), default=1)


def usable_memory() -> int:
    """Returns it in bytes."""
    limits = [*_numbers("", "memory.max"), *_numbers("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _numbers(controller: str, *files: str) -> Iterator[list[int]]:
    """Yields what some files hold, in this process's control group and each one above it.

    `controller` is empty for version 2 of control groups, and named for version 1.
    """
    own = "/"
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = path if controller in controllers.split(",") else own
    group = Path(own.lstrip("/"))
    for folder in (CGROUPS / controller / each for each in [group, *group.parents]):
        with suppress(OSError, ValueError):  # A group without a limit says "max".
            yield [int(word) for file in files for word in (folder / file).read_text().split()]
