"""What a probe is given: the job, and ways to report."""

from __future__ import annotations

import time

from probe_worker.boot import crash_reporting
from probe_worker.protocol import Event, Job, Section

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    from probe_worker.boot.channel import Channel
    from probe_worker.boot.search_path import SearchPath

    T = TypeVar("T")


class Stop(Exception):
    """The facts already sent show why the next probe cannot run."""


class Session:
    def __init__(self, channel: Channel, job: Job, path: SearchPath, deadline: float) -> None:
        self.channel = channel
        self.job = job
        self.path = path
        self.deadline = deadline  # On the monotonic clock.
        self.orders: int | None = None  # A pipe with the rest of stdin, if the job takes orders.
        self.torch: Any = None
        self.backend = "cpu"  # Where the computation is to run.
        self.tensors: dict[str, Any] = {}
        self.kept: dict[str, Any] = {}  # What a probe leaves for a later one.
        self._values: dict[str, object] = {}

    def facts(self, section: str, **data: object) -> None:
        self.channel.send(Event.FACTS, section=section, data=data)

    def choose_backend(self, built_for: str) -> None:
        """Stop if the build cannot serve the device that was asked for."""
        wanted = self.job.device
        if wanted != "cpu":
            if built_for == "cpu" or wanted not in ("gpu", built_for):
                raise Stop
            self.backend = built_for

    def measured(self, **values: object) -> None:
        """Report what an optional check saw."""
        self._values.update(values)
        self.facts(Section.CHECK, values=self._values)

    def skip(self, reason: str) -> None:
        """Report that an optional check does not apply here. The parent words the reason."""
        self.facts(Section.CHECK, skipped=reason)

    def calling(self, call: str) -> None:
        """Name the next risky call, so that silence names it too."""
        self.channel.send(Event.CALL, call=call)
        self.keep_alive()

    def keep_alive(self) -> None:
        """Tell the timer of a long job that the work advances."""
        if self.job.silence_s:
            self.restart_timer()

    def restart_timer(self) -> None:
        """When it runs out, it prints the Python stack and ends this process."""
        left_s = self.deadline - time.monotonic()
        crash_reporting.dump_stacks(self.channel.fd, min(left_s, self.job.silence_s or left_s))


def or_none(read: Callable[[], T]) -> T | None:
    """A fact that is good to have. Failing to get it must not fail the stage."""
    try:
        return read()
    except Exception:
        return None
