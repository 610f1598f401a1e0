"""Reads the GPUs' utilization while a job takes its steps, in a worker that never touches CUDA."""

import math
import statistics
import sys
import threading
from collections.abc import Collection
from dataclasses import replace

from kernodeck._model.loading import load
from kernodeck._model.plan import Target
from kernodeck._model.process import Process
from kernodeck._model.training import Card, GpuReading, GpuUse
from kernodeck._supervise import Supervisor
from probe_worker.protocol import Job

PROBES = {"gpu_use": "machine.gpu_use.keep_reading"}
STOP_S = 3


class GpuMeter:
    """A driver that hangs or crashes costs only the readings."""

    def __init__(self, target: Target) -> None:
        self._target = Target(sys.executable, env=target.env)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._keep_reading, daemon=True)
        self._facts: dict[str, dict[str, list[object]]] = {}

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(STOP_S)

    def _keep_reading(self) -> None:
        with Supervisor(math.inf, self._stop) as supervisor:
            worker = supervisor.start(self._target, Job(tuple(PROBES), probes=PROBES))
            self._facts = worker.journal.facts
            supervisor.wait(worker)

    def added_to(self, process: Process, job_pids: Collection[int]) -> Process:
        cards = process.observed.cards
        if not cards:
            return process
        every = [load(GpuReading, one) for one in self._facts.get("gpu_use", {}).get("gpus", ())]
        readings = [_reading_of(card, every) for card in cards]
        percents = [n for one in readings if (n := one.utilization_percent) is not None]
        use = GpuUse(
            total_mib=sum(card.total_mib for card in cards),
            others_mib=_held_by_others(readings, job_pids),
            utilization_percent=round(statistics.fmean(percents)) if percents else None,
        )
        return replace(process, program=replace(process.program, gpu=use))


def _reading_of(card: Card, every: list[GpuReading]) -> GpuReading:
    """A card of which torch gives no UUID is known only if it is the machine's one GPU."""
    if len(every) == 1:
        return every[0]
    same = (one for one in every if card.uuid and (one.uuid or "").endswith(card.uuid))
    return next(same, GpuReading())


def _held_by_others(readings: list[GpuReading], job_pids: Collection[int]) -> int | None:
    """None unless the job's own processes are listed too. In a container they have other ids."""
    holders = [holder for one in readings for holder in one.holders or ()]
    if not any(holder.pid in job_pids for holder in holders):
        return None
    return sum(holder.used_mib or 0 for holder in holders if holder.pid not in job_pids)
