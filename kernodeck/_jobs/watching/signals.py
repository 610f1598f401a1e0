"""The signals that kernodeck receives while it runs a command. They are all meant for the command."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from kernodeck._supervise.process import Caught

STOPPING = (signal.SIGINT, signal.SIGTERM)
OUR_OWN = (
    *("SIGKILL", "SIGSTOP"),  # These cannot be caught.
    *("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"),  # After a handler, a real fault would repeat.
    *("SIGCHLD", "SIGPIPE", "SIGXFSZ", "SIGTTIN", "SIGTTOU"),  # They answer what kernodeck does.
)


@dataclass
class Signals:
    caught: Caught
    received: list[int] = field(default_factory=list)  # Less those that we were to ignore.
    cancel: threading.Event = field(default_factory=threading.Event)  # Set by Ctrl-C and SIGTERM.
    stops: int = 0  # How many of those have come.
    has_command: bool = False
    wants_pause: bool = False  # After Ctrl-Z, kernodeck stops only if the command does.

    def _note(self, number: int, _: object) -> None:
        if number in self.caught.ignored:
            return
        if number not in self.received:
            self.received.append(number)
        if number in STOPPING:
            self.stops += 1
            self.cancel.set()
        if sys.platform != "win32" and number in (signal.SIGTSTP, signal.SIGCONT):
            self.wants_pause = number == signal.SIGTSTP
            if not self.has_command:
                self.pause_if_wanted()

    def pause_if_wanted(self) -> None:
        if sys.platform != "win32" and self.wants_pause:
            self.wants_pause = False
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, self._note)


def name_of(number: int) -> str:
    """Most real-time signals have no name."""
    return next((one.name for one in signal.Signals if one == number), f"SIG{number}")


@contextmanager
def received() -> Iterator[Signals]:
    """One that is ignored, as under nohup, is passed on too: the command may set a handler."""
    _fill_closed_streams()
    numbers = tuple(n for n in sorted(signal.valid_signals()) if name_of(n) not in OUR_OWN)
    ignored = tuple(n for n in numbers if signal.getsignal(n) == signal.SIG_IGN)
    with ExitStack() as undo:
        source, sink = os.pipe()
        undo.callback(os.close, source)
        undo.callback(os.close, sink)
        signals = Signals(Caught(numbers, ignored, source))
        if sys.platform != "win32":  # There the console gives the command each of ours.
            os.set_blocking(source, False)
            os.set_blocking(sink, False)
            undo.callback(
                signal.set_wakeup_fd, signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
            )
        for number in numbers:
            previous = signal.signal(number, signals._note)
            undo.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield signals


def _fill_closed_streams() -> None:
    """After `>&-`, a pipe of ours would get that number, and be taken for the output."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(fd)
