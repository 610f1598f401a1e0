"""What a worker has said so far."""

import time
from dataclasses import replace
from typing import Any

from kernodeck._model.loading import load
from kernodeck._model.run import Error, StageRun

MAX_STAGES = 200


class Journal:
    def __init__(self) -> None:
        self.greeted = False
        self.pid: int | None = None
        self.stages: list[StageRun] = []
        self.facts: dict[str, dict[str, Any]] = {}
        self.native: list[str] = []
        self.done = False
        self.heard_at = self._stage_began = time.monotonic()

    def record(self, message: dict[str, Any]) -> None:
        self.heard_at = time.monotonic()
        match message:
            case {"event": "hello"}:
                self.greeted = True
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

    def close(self) -> None:
        """Stop the clock of a stage that never ended."""
        if self.stages and not self.stages[-1].ended:
            self._update()

    def _update(self, **changes: Any) -> None:
        elapsed = round(time.monotonic() - self._stage_began, 3)
        self.stages[-1] = replace(self.stages[-1], duration_s=elapsed, **changes)
