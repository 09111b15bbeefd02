"""How much CPU and memory this process may use."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may keep busy: the container's quota, not the host's count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = (int(word) for name in files for word in (cgroup / name).read_text().split())
        except (OSError, ValueError):  # no such hierarchy, or "max"
            continue
        if quota > 0:
            return max(1, min(cores, math.floor(quota / period)))
    return cores


class MemoryBudget:
    """Bytes that threads share. They are served in turn, and one that wants more than there is runs alone."""

    def __init__(self, total: int) -> None:
        self.total = self._free = total
        self._turn = threading.Lock()
        self._changed = threading.Condition()

    def __reduce__(self) -> tuple[type["MemoryBudget"], tuple[int]]:
        return MemoryBudget, (self.total,)

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        size = min(size, self.total)
        with self._turn, self._changed:
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()
