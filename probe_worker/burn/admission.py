"""Whether a GPU may be burnt, or is someone else's at the moment."""

from __future__ import annotations

import time

from probe_worker.machine.nvml_health import SMALLEST_CONTEXT_MIB

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Mapping

    from probe_worker.burn.sensors import Sensors

# A context, the driver's own reserve or a desktop's program takes less than the larger of these.
SMALL_MIB, SMALL_SHARE = 1536, 0.1
DESKTOP_SHARE = 0.5  # Of the memory, for a whole desktop whose programs' own use is not known.
BUSY_PERCENT, BUSY_S, EVERY_S = 30, 1.5, 0.25


def stays_busy(first: Mapping[str, Any], read: Callable[[], Mapping[str, Any]]) -> bool:
    """An idle card can read as busy for a while, as when the driver has just scrubbed its memory."""
    used_mib = first.get("memory_used_mib")
    if used_mib is not None and used_mib < SMALLEST_CONTEXT_MIB:
        return False
    latest, until = first, time.monotonic() + BUSY_S
    while (latest.get("utilization_percent") or 0) >= BUSY_PERCENT:
        if time.monotonic() >= until:
            return True
        time.sleep(EVERY_S)
        latest = read()
    return False


def is_in_use(sensors: Sensors, free_mib: int, total_mib: int) -> bool:
    """A desktop is no job, although the driver lists many of its programs as computing too."""
    taken_mib, small_mib = total_mib - free_mib, max(SMALL_MIB, SMALL_SHARE * total_mib)
    if sensors.stays_busy:
        return True
    if not sensors.holders:  # A container sees no other's process, only its effects.
        return taken_mib > small_mib

    def is_a_job(holder: Mapping[str, Any]) -> bool:
        if not (holder["compute"] and holder["graphics"]):
            return bool(holder["compute"])
        if holder["used_mib"] is None:
            return taken_mib > max(small_mib, DESKTOP_SHARE * total_mib)
        return bool(holder["used_mib"] > small_mib)

    return any(map(is_a_job, sensors.holders))
