"""Reads a GPU's sensors in a thread, so that a hung NVML cannot look like a hung GPU."""

from __future__ import annotations

import threading

from probe_worker.burn import admission
from probe_worker.machine import gpu_health
from probe_worker.session import or_none

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EVERY_S = 0.25
ANSWER_WITHIN_S = 10.0  # Several processes start NVML at once.


class Sensors:
    """Whatever cannot be read, or not in time, stays None."""

    def __init__(self, uuid: str | None, address: str | None, instance: str | None = None) -> None:
        self.stays_busy = False
        self.holders: list[dict[str, Any]] | None = None
        self.before: dict[str, Any] | None = None
        self.latest: dict[str, Any] | None = None
        self._after: dict[str, Any] | None = None
        self._ready, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(
            target=self._read, args=(uuid, address, instance), daemon=True
        )
        self._thread.start()
        self._ready.wait(ANSWER_WITHIN_S)

    def finish(self) -> dict[str, Any] | None:
        """All the readings once more, for their counters."""
        self._stop.set()
        self._thread.join(ANSWER_WITHIN_S if self._ready.is_set() else 0)
        return self._after

    def _read(self, uuid: str | None, address: str | None, instance: str | None) -> None:
        gpu = or_none(lambda: gpu_health.find(uuid, address)) if uuid or address else None
        if gpu is None:
            self._ready.set()
            return
        self.holders, self.before = or_none(lambda: gpu.holders(instance)), or_none(gpu.everything)
        self.stays_busy = bool(
            or_none(lambda: admission.stays_busy(self.before or {}, gpu.sensors))
        )
        self._ready.set()
        while not self._stop.wait(EVERY_S):
            self.latest = or_none(gpu.sensors)
        self._after = or_none(gpu.everything)
