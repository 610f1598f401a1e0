"""How long work takes on a GPU, and whether the host can keep it fed."""

from __future__ import annotations

import os
import sys
import time

from probe_worker import files
from probe_worker.session import Session, or_none
from probe_worker.stages.backends import device_type
from probe_worker.stages.compute import synchronize

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable


def seconds_of(session: Session, work: Callable[[], object]) -> float:
    """By the GPU's own clock where torch has one: a loaded host hears late that the work is done."""
    if device_type(session.backend) != "cuda":
        return host_seconds_of(work, lambda: synchronize(session, announce=False))
    # A blocking event sleeps, where a synchronization would spin on a core.
    start, end = (session.torch.cuda.Event(enable_timing=True, blocking=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    synchronize(session, announce=False)
    return max(float(start.elapsed_time(end)) / 1000, 1e-6)


def host_seconds_of(work: Callable[[], object], wait: Callable[[], object]) -> float:
    wait()
    started = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - started


def usable_cores(root: str = "/") -> float | None:
    """The cores that this process may run on, or its container's quota if that is less."""
    if sys.platform != "linux":
        return os.cpu_count()
    else:
        quotas = (or_none(lambda: _quota(folder)) for folder in _cpu_groups(root))  # noqa: B023
        return min([len(os.sched_getaffinity(0)), *filter(None, quotas)])


def _cpu_groups(root: str) -> list[str]:
    """This process' control group and those above it, in either version."""
    folders = []
    for line in (files.read(root, "proc/self/cgroup") or "").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            top, parts = os.path.join(root, "sys/fs/cgroup", controllers), path.split("/")
            folders += [os.path.join(top, *parts[: depth + 1]) for depth in range(len(parts))]
    return folders


def _quota(folder: str) -> float | None:
    """It raises where there is none."""
    first_version = (files.read(folder, f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quota, period = (files.read(folder, "cpu.max") or "").split() or first_version
    cores = float(str(quota)) / float(str(period))
    return cores if cores > 0 else None
