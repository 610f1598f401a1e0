"""Checks several targets side by side."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from kernodeck._check.collect import check
from kernodeck._check.collect.survey import Surveys
from kernodeck._model.plan import Plan, Target
from kernodeck._model.report import Report

MEMORY_PER_CHECK = 900 << 20  # A CUDA import takes 630 MB, and a context more.
CONTENDED = ("out_of_memory", "device_busy", "compute_failed", "check_failed")
TICK_S = 0.1


def default_jobs() -> int:
    """At least two, so that one hung environment does not hold up all the others."""
    import psutil

    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    memory = min(psutil.virtual_memory().available, _container_memory())
    return max(1, min(max(cores, 2), int(memory // MEMORY_PER_CHECK)))


def _container_memory() -> float:
    from probe_worker.files import read

    limits = (
        read("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
    )
    return min((int(limit) for limit in limits if limit and limit.isdigit()), default=float("inf"))


def check_many(
    targets: Sequence[Target],
    plan: Plan,
    jobs: int | None,
    cancel: threading.Event,
    progress: Callable[[Sequence[Report | None]], None],
) -> list[Report]:
    """The reports, in the order given. Each target's deadline counts from its own start."""
    surveys: Surveys = {}
    jobs = min(jobs or default_jobs(), max(len(targets), 1))
    with ThreadPoolExecutor(jobs) as pool:
        futures = [pool.submit(check, target, plan, cancel, None, surveys) for target in targets]
        while wait(futures, TICK_S).not_done:
            progress([future.result() if future.done() else None for future in futures])
    reports = [future.result() for future in futures]
    if jobs > 1 and sum(bool(report.devices) for report in reports) > 1:
        real: set[tuple[str, ...]] = set()
        for number, report in enumerate(reports):
            # On an exclusive or nearly full GPU, our own probes may have crowded this one out.
            # Once a check fails alone, the same failure on the same GPU needs no second try.
            if report.code in CONTENDED and report.devices and _key(report) not in real:
                progress([*reports[:number], None, *reports[number + 1 :]])
                reports[number] = again = check(targets[number], plan, cancel, None, surveys)
                if again.code in CONTENDED[:2]:
                    real.add(_key(again))
    return reports


def _key(report: Report) -> tuple[str, ...]:
    evidence = report._evidence
    return report.code, str(evidence.torch.version), *(str(gpu.uuid) for gpu in evidence.torch.gpus)
