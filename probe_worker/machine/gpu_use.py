"""How busy each GPU is while a job runs, and who holds its memory. It makes no context."""

from __future__ import annotations

import time

from probe_worker.machine import gpu_health
from probe_worker.session import Session, or_none

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EVERY_S = 1.0


def keep_reading(session: Session) -> None:
    """Until the parent ends this worker."""
    meters = [_Meter(gpu) for gpu in gpu_health.every_gpu()]
    while meters:
        session.facts("gpu_use", gpus=[meter.read() for meter in meters])
        time.sleep(EVERY_S)


class _Meter:
    def __init__(self, gpu: Any) -> None:
        self._gpu, self._total, self._count = gpu, 0, 0
        self._holders: list[dict[str, Any]] = []

    def read(self) -> dict[str, object]:
        percent = (or_none(self._gpu.sensors) or {}).get("utilization_percent")
        if isinstance(percent, int):
            self._total, self._count = self._total + percent, self._count + 1
        self._holders = max(or_none(self._gpu.holders) or [], self._holders, key=_held_mib)
        return {
            "uuid": self._gpu.identity.get("uuid"),
            "utilization_percent": self._total / self._count if self._count else None,
            "holders": self._holders,
        }


def _held_mib(holders: list[dict[str, Any]]) -> int:
    return sum(holder["used_mib"] or 0 for holder in holders)
