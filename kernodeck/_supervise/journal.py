"""What a worker has said so far."""

import time
from dataclasses import replace
from typing import Any

from kernodeck._model.loading import load
from kernodeck._model.run import Error, StageRun

MAX_STAGES, MAX_LANES = 200, 256


class Journal:
    def __init__(self) -> None:
        self.greeted = False
        self.greeted_at: float | None = None
        self.pid: int | None = None
        self.stages: list[StageRun] = []
        self.facts: dict[str, dict[str, Any]] = {}
        self.native: list[str] = []
        self.done = False
        self.exit: tuple[int, str] | None = None  # A lane's exit status and stack dump.
        self.lanes: dict[int, Journal] = {}
        self.overdue: dict[str, Any] | None = None  # What the autopsy found.
        self.heard_at = self._stage_began = time.monotonic()

    def record(self, message: dict[str, Any]) -> None:
        lane = message.pop("lane", None)
        if type(lane) is int and 0 <= lane < MAX_LANES:
            if message.get("event") == "hello" and self.overdue is None:
                self.lanes[lane] = Journal()
            if lane in self.lanes:
                self.lanes[lane].record(message)
        elif message.get("event") == "exit" and isinstance(message.get("status"), int):
            self.exit = message["status"], str(message.get("dump"))
            self.close()
        elif self.overdue is None:  # The report is of the moment when time ran out.
            self._record(message)

    def _record(self, message: dict[str, Any]) -> None:
        self.heard_at = time.monotonic()
        match message:
            case {"event": "hello"}:
                self.greeted, self.greeted_at = True, self.heard_at
                self.pid = message["pid"] if isinstance(message.get("pid"), int) else None
            case {"event": "begin", "stage": str(name)} if len(self.stages) < MAX_STAGES:
                if self.stages:  # The first stage's time includes starting the interpreter.
                    self._stage_began = self.heard_at
                self.stages.append(load(StageRun, {"name": name}))
            case {"event": "call"} if self.stages:
                self._update(call=load(StageRun, message).call)
            case {"event": "end", "error": error} if self.stages:
                self._update(ended=True, error=error and load(Error, error))
            case {"event": "facts", "section": str(section), "data": dict(data)}:
                self.facts.setdefault(section, {}).update(data)
            case {"event": "native", "libraries": list(names)}:
                self.native = [str(name) for name in names]
            case {"event": "done"}:
                self.done = True

    def unfinished(self) -> list["Journal"]:
        """This one, and those of its lanes that still run."""
        return [self, *(lane for lane in self.lanes.values() if not (lane.done or lane.exit))]

    def close(self) -> None:
        """Stop the clock of a stage that never ended."""
        if self.stages and not self.stages[-1].ended and self.overdue is None:
            self._update()

    def _update(self, **changes: Any) -> None:
        elapsed = round(time.monotonic() - self._stage_began, 3)
        self.stages[-1] = replace(self.stages[-1], duration_s=elapsed, **changes)
