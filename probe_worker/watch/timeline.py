"""Counts and times a program's phases and its steps, and posts where it is for the parent."""

from __future__ import annotations

from probe_worker.watch.outbox import Outbox
from probe_worker.watch.progress_file import NO_PHASE
from probe_worker.watch.step_clock import StepClock
from probe_worker.watch.steps import Steps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from probe_worker.watch.steps import Memory

MAX_RANGES = 60
MODEL_PHASES = ("forward", "backward", "optimizer_step")


class Timeline:
    def __init__(self, outbox: Outbox, read_memory: Memory) -> None:
        self._outbox, self._read_memory = outbox, read_memory
        self.open: dict[str, float] = {}  # The phases that have begun, and when.

    def start(self, now: float) -> None:
        self.open.clear()
        self.phases: dict[str, dict[str, Any]] = {}
        self.clock = StepClock(now)
        self._training, self._inference = Steps(), Steps()
        self._last_finished = NO_PHASE
        self._step_began = self._backward_began = 0.0

    @property
    def steps(self) -> int:
        return self._training.count or self._inference.count

    @property
    def training_steps(self) -> int:
        return self._training.count

    @property
    def innermost(self) -> str | None:
        names = list(self.open)
        return names[-1] if names else None

    def count(self, name: str) -> int:
        """How often a phase has begun."""
        return int(self.phases[name]["begun"]) if name in self.phases else 0

    def add(self, name: str) -> bool:
        """False if there is no room for another of the program's own ranges."""
        if len(self.phases) >= MAX_RANGES and name.startswith("range:"):
            return False
        counts = {"begun": 0, "finished": 0, "seconds": 0.0}
        self.phases[name] = {"name": name, "number": len(self.phases), **counts}
        return True

    def begin(self, name: str, now: float) -> None:
        self.open[name] = now
        self.clock.enter(name, now)
        self.phases[name]["begun"] += 1
        if name in MODEL_PHASES:
            self._step_began = self._step_began or now
        if name == "backward":
            self._backward_began = now
        self._post(name)

    def break_off(self, name: str, now: float, counts: bool) -> None:
        """For a phase that has raised. Unless it `counts`, it is as if it had never begun."""
        del self.open[name]
        self.clock.leave(name, now)
        if not counts:
            self.phases[name]["begun"] -= 1
        self._post(name)

    def finish(self, name: str, now: float) -> bool:
        """Returns whether this turn was sampled, as the first, second, fourth and so on are."""
        phase, began_at = self.phases[name], self.open.pop(name)
        self.clock.leave(name, now)
        phase["finished"] += 1
        phase["seconds"] += now - began_at
        self._last_finished = phase["number"]
        if name == "optimizer_step":
            sync_s = began_at - self._backward_began if self._backward_began else 0.0
            own_s, lap = now - self._step_began, self.clock.end_lap(now)
            self._training.add(own_s, sync_s, lap, self._read_memory)
            self._step_began, self._backward_began = now, 0.0
        elif name == "forward" and not self._training.count:
            self._inference.add(now - began_at, 0.0, self.clock.end_lap(now), self._read_memory)
        self._post(name)
        if phase["finished"] & (phase["finished"] - 1):
            return False
        phase.setdefault("first_s", now - began_at)
        phase.update(self._read_memory())
        return True

    def _post(self, name: str) -> None:
        phase, innermost = self.phases[name], self.innermost
        current = self.phases[innermost]["number"] if innermost else NO_PHASE
        counts = (phase["number"], phase["begun"], phase["finished"])
        self._outbox.progress.post(self.steps, current, self._last_finished, *counts)

    def facts(self) -> dict[str, object]:
        steps = self._training if self._training.count else self._inference
        return {"phases": list(self.phases.values()), **steps.facts()}
