"""Shares the time of the thread that takes the steps out among the phases.

Each moment counts once, for the innermost phase. What other threads do, such as saving in the
background, holds up no step.
"""

from __future__ import annotations

from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    Place = tuple[str, int, str, str]  # A file, a line, a function, and the kind of work.

OUTSIDE = "other"  # The time that no phase accounts for.


class Lap:
    """From the end of one step to the end of the next."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}  # By phase.
        self.samples: dict[tuple[str, Place], float] = {}  # By phase and place: the seconds seen.


class StepClock:
    def __init__(self, now: float) -> None:
        self.thread, self.lap = get_ident(), Lap()
        self._open, self._since = [OUTSIDE], now

    @property
    def phase(self) -> str:
        return self._open[-1]

    def enter(self, name: str, now: float) -> None:
        if get_ident() == self.thread:
            self.leave(name, now)  # An optimizer's step that raised has had no end.
            self._open.append(name)

    def leave(self, name: str, now: float) -> None:
        if get_ident() == self.thread:
            seconds, phase = self.lap.seconds, self._open[-1]
            seconds[phase] = seconds.get(phase, 0.0) + now - self._since
            self._since = now
            if name in self._open:
                self._open.remove(name)

    def end_lap(self, now: float) -> Lap:
        """The lap is empty if another thread has taken this step. That one is then followed."""
        lap, self.lap = self.lap, Lap()
        if get_ident() != self.thread:
            self.thread, self._open, self._since, lap = get_ident(), [OUTSIDE], now, Lap()
        return lap
