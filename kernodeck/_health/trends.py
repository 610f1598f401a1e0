"""How fast each GPU's error counters grow from check to check."""

from collections import deque
from collections.abc import Sequence

from kernodeck._gpu.usable_gpus import UsableGpu
from kernodeck._model.hardware import GpuHealth
from kernodeck._rules.hardware.readings import RATE_WINDOW_S, Growth


class Trends:
    def __init__(self) -> None:
        self._earlier: dict[str, deque[tuple[float, GpuHealth]]] = {}  # By address, oldest first.

    def add(self, gpus: Sequence[UsableGpu], at: float) -> list[Growth]:
        """Compare with the latest check that is a whole window old, or else with the first."""
        found = []
        for gpu in gpus:
            if not gpu.health.address:
                continue
            earlier = self._earlier.setdefault(gpu.health.address, deque())
            while len(earlier) > 1 and at - earlier[1][0] >= RATE_WINDOW_S:
                earlier.popleft()
            if earlier and at > earlier[0][0]:
                found.append(Growth(gpu, before=earlier[0][1], seconds=at - earlier[0][0]))
            earlier.append((at, gpu.health))
        return found
