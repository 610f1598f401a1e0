"""Starts a thread of ours, and looks from it at one that is running, without harm to the process."""

from __future__ import annotations

import gc
import os
import signal
import sys
from _thread import allocate_lock, start_new_thread

from probe_worker.watch.guard import if_possible

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any, Callable, Iterator, TypeVar

    T = TypeVar("T")

MAX_FRAMES, LOCK_WAIT_S = 60, 2.0
STANDARD_SIGNALS = range(1, 32)


def start(work: Callable[[], object]) -> None:
    """Unlike a threading.Thread, it is not in threading.enumerate(). It takes no signal."""

    def run() -> None:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, STANDARD_SIGNALS)
        work()

    start_new_thread(if_possible, (run,))


def is_readable() -> bool:
    """Without the GIL, a thread may free a frame while another reads it."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def look(thread: int, read: Callable[[list[FrameType]], T]) -> T:
    """`read` gets the thread's frames, innermost first, and must not keep them."""
    return without_collections(lambda: read(list(outward_from(sys._current_frames().get(thread)))))


def outward_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def described(frames: list[FrameType]) -> list[dict[str, object]]:
    return [
        {"file": one.f_code.co_filename, "line": one.f_lineno, "function": one.f_code.co_name}
        for one in frames[:MAX_FRAMES]
    ]


def handled_exception(thread: int) -> BaseException | None:
    """From Python 3.10 on."""
    handled: Any = without_collections(sys._current_exceptions)[thread]
    error: BaseException | None = handled[1] if isinstance(handled, tuple) else handled
    return error


class _Collections:
    """Before Python 3.12, a garbage collection can start in the middle of such a read.

    A finalizer then lets the other thread run, and the process deadlocks or reads a freed frame.
    The threshold is used because many programs call gc.disable() and gc.enable() themselves.
    """

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._thresholds: tuple[int, ...] = ()  # The program's own, while collections are held.
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._forked)

    def held_for(self, read: Callable[[], T]) -> T:
        lock = self._lock
        if not lock.acquire(timeout=LOCK_WAIT_S):
            raise TimeoutError
        try:
            self._thresholds = gc.get_threshold()
            gc.set_threshold(0)
            return read()
        finally:
            self._resume()
            lock.release()

    def _resume(self) -> None:
        if self._thresholds and gc.get_threshold()[0] == 0:  # Or the program has set another.
            gc.set_threshold(*self._thresholds)
        self._thresholds = ()

    def _forked(self) -> None:
        self._resume()
        self._lock = allocate_lock()


without_collections = _Collections().held_for
