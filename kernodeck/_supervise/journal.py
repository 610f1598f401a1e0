"""What a worker has said so far."""

import time
from dataclasses import replace
from typing import Any

from kernodeck._model.loading import load
from kernodeck._model.run import Error, StageRun
from probe_worker.protocol import PART, Event

MAX_STAGES, MAX_PARTS = 200, 256
PartName = int | str  # A GPU's index, or the name of a group of the machine's probes.


class Journal:
    def __init__(self) -> None:
        self.greeted = False
        self.greeted_at: float | None = None
        self.pid: int | None = None
        self.stages: list[StageRun] = []
        self.facts: dict[str, dict[str, Any]] = {}
        self.native: list[str] = []
        self.done = False
        self.exit: tuple[int | None, str] | None = None  # A part's exit status and stack dump.
        self.parts: dict[PartName, Journal] = {}
        self.overdue: dict[str, Any] | None = None  # What the autopsy found.
        self.last_message_at = self._stage_began = time.monotonic()

    def record(self, message: dict[str, Any]) -> None:
        part, event = message.pop(PART, None), message.get("event")
        if isinstance(part, PartName):
            if event == Event.HELLO and self.overdue is None and len(self.parts) < MAX_PARTS:
                self.parts[part] = Journal()
            if part in self.parts:
                self.parts[part].record(message)
        elif event == Event.EXIT and isinstance(message.get("status"), int | None):
            self.exit = message.get("status"), str(message.get("dump"))
            self.close()
        elif self.overdue is None:  # The report is of the moment when time ran out.
            self._record(message)

    def _record(self, message: dict[str, Any]) -> None:
        self.last_message_at = time.monotonic()
        match message:
            case {"event": Event.HELLO}:
                self.greeted, self.greeted_at = True, self.last_message_at
                self.pid = message["pid"] if isinstance(message.get("pid"), int) else None
            case {"event": Event.BEGIN, "stage": str(name)} if len(self.stages) < MAX_STAGES:
                if self.stages:  # The first stage's time includes starting the interpreter.
                    self._stage_began = self.last_message_at
                self.stages.append(load(StageRun, {"name": name}))
            case {"event": Event.CALL} if self.stages:
                self._update(call=load(StageRun, message).call)
            case {"event": Event.END, "error": error} if self.stages:
                self._update(ended=True, error=error and load(Error, error))
            case {"event": Event.FACTS, "section": str(section), "data": dict(data)}:
                self.facts.setdefault(section, {}).update(data)
            case {"event": Event.NATIVE, "libraries": list(names)}:
                self.native = [str(name) for name in names]
            case {"event": Event.DONE}:
                self.done = True

    def reached(self, *names: str) -> bool:
        """Whether one of these stages has begun."""
        return any(stage.name in names for stage in self.stages)

    def unfinished(self) -> list["Journal"]:
        """This one, and those of its parts that still run."""
        return [self, *(part for part in self.parts.values() if not (part.done or part.exit))]

    def close(self) -> None:
        """Stop the clock of a stage that never ended."""
        if self.stages and not self.stages[-1].ended and self.overdue is None:
            self._update()

    def _update(self, **changes: Any) -> None:
        elapsed = round(time.monotonic() - self._stage_began, 3)
        self.stages[-1] = replace(self.stages[-1], duration_s=elapsed, **changes)
