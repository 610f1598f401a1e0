"""What the supervisor needs from an operating system. `posix` and `windows` provide it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol


class Process(Protocol):
    """A child with three pipes, whose whole tree dies with this process. No call blocks."""

    @property
    def pid(self) -> int: ...

    @property
    def handles(self) -> list[int]:
        """The numbers by which the child knows the files that it was handed."""

    def ask_to_stop(self, number: int) -> None:
        """Send its tree a signal that it may handle."""

    def send(self, data: bytes) -> None:
        """Queue bytes for stdin, which stays open until `close`."""

    def exchange(self) -> Iterator[tuple[int, bytes]]:
        """Write what can be written, and yield what has arrived on 1 (stdout) and 2 (stderr)."""

    def status(self) -> int | None:
        """The exit status; None while it runs."""

    def kill(self) -> None:
        """Kill it with all that it started."""

    def close(self) -> None: ...


class Caught(NamedTuple):
    """The signals that this process catches for the command."""

    numbers: tuple[int, ...]
    ignored: tuple[int, ...]  # The command starts with these ignored, as this process did.
    source: int  # A pipe that holds the number of each one that has come.


class Start(NamedTuple):
    """What the user's command is started with."""

    argv: Sequence[str]
    env: Mapping[str, str]
    outputs: tuple[int, int]  # Its stdout and stderr.
    routes: Mapping[int, int]  # Where this process reads those, and where each is to go.
    caught: Caught
    folder: str  # It is removed if this process is killed.


class Command(Protocol):
    """The user's own command. It has our stdin and terminal, and gets our signals, even a kill."""

    pid: int
    root_pid: int  # All that it starts stays below this process.

    def status(self, wait_s: float) -> int | None:
        """The exit status, or on POSIX minus the signal that ended it. None while it runs."""

    def reader_left(self, source: int) -> None:
        """Let writes to this route fail from now on."""

    def close(self) -> None:
        """Let go of it. The processes that are left go on."""


def start_command(start: Start) -> Command:
    if sys.platform == "win32":
        from kernodeck._supervise import windows

        return windows.Command(start)
    from kernodeck._supervise import keeper

    return keeper.Command(start)


class Platform(Protocol):
    KILLS_ORPHANS: bool
    """Whether the kernel ends the tree when this process is killed."""

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None,
        files: Sequence[int] = (),
    ) -> Process: ...

    def wait(self, processes: Sequence[Process], seconds: float) -> None:
        """Sleep until one of them may have something to exchange."""

    def signal_name(self, status: int) -> str | None:
        """The signal or exception that an exit status stands for."""


def _platform() -> Platform:
    if sys.platform == "win32":
        from kernodeck._supervise import windows

        return windows
    from kernodeck._supervise import posix

    return posix


PLATFORM = _platform()
