"""The times and the memory of a program's steps, kept in bounded space."""

from __future__ import annotations

import mmap
import os
import sys
from collections import defaultdict, deque

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

    from probe_worker.watch.step_clock import Lap, Place

    Memory = Callable[[], "dict[str, float | None]"]

MAX_POINTS, RECENT_STEPS, MANY_STEPS = 128, 255, 20
MIB = float(1 << 20)


class Steps:
    """Memory is noted at every step, then at every second one, and so on."""

    def __init__(self) -> None:
        self.count, self._stride = 0, 1
        self._first_s: float | None = None
        self._points: list[dict[str, Any]] = []
        # Of each: its own time, the part of that spent on the last gradients, and its lap.
        self._recent: deque[tuple[float, float, Lap]] = deque(maxlen=RECENT_STEPS)

    def add(self, own_s: float, sync_s: float, lap: Lap, read: Memory) -> None:
        self.count += 1
        if self._first_s is None:
            self._first_s = own_s
        else:
            self._recent.append((own_s, sync_s, lap))
        if self.count % self._stride == 0:
            self._points.append(dict(read(), step=self.count))
            if len(self._points) >= MAX_POINTS:
                self._points, self._stride = self._points[1::2], 2 * self._stride

    def facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"memory": self._points, "first_step_s": self._first_s}
        recent = list(self._recent)
        if recent:
            facts["steady_step_s"] = _median(own_s for own_s, _, _ in recent)
            facts["gradient_sync_s"] = _median(sync_s for _, sync_s, _ in recent)
        laps = sorted((lap for _, _, lap in recent if lap.seconds), key=_length)
        # The longest are left out: they hold a checkpoint, or the start of a loader's workers.
        usual = laps[: -2 if len(laps) > MANY_STEPS else -1]
        return {**facts, **_time_shares(usual)} if usual else facts


def _length(lap: Lap) -> float:
    return sum(lap.seconds.values())


def _time_shares(laps: list[Lap]) -> dict[str, object]:
    """Each phase's time is measured. Samples then say at which place most of it was spent."""
    seconds: dict[str, float] = defaultdict(float)
    sampled: dict[str, dict[Place, float]] = defaultdict(lambda: defaultdict(float))
    for lap in laps:
        for phase, spent_s in lap.seconds.items():
            seconds[phase] += spent_s
        for (phase, place), spent_s in list(lap.samples.items()):
            sampled[phase][place] += spent_s
    total_s = sum(seconds.values())
    shares = {phase: spent_s / total_s for phase, spent_s in seconds.items()}
    return {
        "timed_steps": len(laps),
        "mean_period_s": total_s / len(laps),
        "data_wait_s": seconds.get("load_data", 0.0) / len(laps),
        "time_shares": [{"phase": phase, "share": round(n, 4)} for phase, n in shares.items()],
        "hot_lines": [_hottest(phase, sampled[phase], shares.get(phase, 0)) for phase in sampled],
    }


def _hottest(phase: str, sampled: dict[Place, float], share: float) -> dict[str, object]:
    """The function with the most samples, which may have a loop of several lines, and its main line."""
    functions: dict[object, list[Place]] = defaultdict(list)
    for place in sampled:
        file, line, function, kind = place
        functions[file, function, kind, line if function == "<module>" else 0].append(place)
    places = max(functions.values(), key=lambda some: sum(sampled[one] for one in some))
    file, line, function, kind = max(places, key=sampled.__getitem__)
    sampled_s = sum(sampled[one] for one in places)
    return {
        "phase": phase,
        "frame": {"file": file, "line": line, "function": function},
        "kind": kind,
        "share": share * sampled_s / sum(sampled.values()),
        "sampled_s": sampled_s,
    }


def _median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


def resident_mib() -> float | None:
    if sys.platform != "linux":
        return peak_resident_mib()
    fd = os.open("/proc/self/statm", os.O_RDONLY)  # open() takes twice as many system calls.
    try:
        return round(int(os.read(fd, 256).split()[1]) * mmap.PAGESIZE / MIB, 2)
    finally:
        os.close(fd)


if sys.platform == "win32":

    def peak_resident_mib() -> float | None:
        return None

else:
    import resource

    def peak_resident_mib() -> float | None:
        unit = 1 if sys.platform == "darwin" else 1024
        return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / MIB, 2)
