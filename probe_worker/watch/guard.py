"""Keeps the hooks' own faults, and their frames, away from the program."""

from __future__ import annotations

import signal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType
    from typing import Any, Callable, TypeVar

    T = TypeVar("T")

OUR_FILES = "<probe_worker"
faults: list[str] = []  # The first exception of a hook. The verdict says that something was missed.


def safely(hook: Callable[..., T], *arguments: Any) -> T | None:
    """Run a hook. If it fails, note that and go on."""
    try:
        return hook(*arguments)
    except Exception as error:
        if _is_from_a_signal_handler(error):
            raise
        if not faults:
            faults.append(f"{getattr(hook, '__name__', 'hook')}: {type(error).__name__}")
        return None


def if_possible(read: Callable[..., T], *arguments: Any) -> T | None:
    """Read what only some releases of torch, or some tensors, can give."""
    try:
        return read(*arguments)
    except Exception as error:
        if _is_from_a_signal_handler(error):
            raise
        return None


def _is_from_a_signal_handler(error: BaseException) -> bool:
    """Python runs a handler wherever it happens to be. What the handler raises is the program's."""
    # signal.Signals lacks the real-time signals.
    handlers = [signal.getsignal(number) for number in range(1, signal.NSIG)]
    unwrapped = (getattr(handler, "func", handler) for handler in handlers)  # functools.partial
    codes = [getattr(handler, "__code__", None) for handler in unwrapped]
    return any(entry.tb_frame.f_code in codes for entry in entries_of(error.__traceback__))


def entries_of(trace: TracebackType | None) -> list[TracebackType]:
    """Outermost first."""
    entries = []
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    return entries


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(OUR_FILES)


def hide_this_frame(error: BaseException) -> None:
    """For a wrapper's `except` clause, before it raises again. It works from Python 3.11 on."""
    trace = error.__traceback__
    # Assigning to __traceback__ would fail for an exception that is a frozen dataclass.
    BaseException.with_traceback(error, trace and trace.tb_next)


def hide_our_frames(error: BaseException) -> None:
    """Take every wrapper out of the traceback, in any Python."""
    trace = None
    for entry in reversed(entries_of(error.__traceback__)):
        if not is_ours(entry.tb_frame):
            entry.tb_next, trace = trace, entry
    BaseException.with_traceback(error, trace)
