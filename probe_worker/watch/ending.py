"""How a watched process ends: with an exception, with an exit status, or in good order."""

from __future__ import annotations

import _thread
import atexit
import functools
import os
import sys
import time

from probe_worker.watch import guard, identity
from probe_worker.watch.guard import hide_our_frames, hide_this_frame, if_possible, safely
from probe_worker.watch.ranks import Rank
from probe_worker.watch.recorder import Recorder
from probe_worker.watch.steps import peak_resident_mib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LAST_LOSSES_S = 5.0  # How long a program that has ended waits for its GPU's last losses.


class Ending:
    def __init__(self, recorder: Recorder, rank: Rank) -> None:
        self._recorder, self._rank, self._outbox = recorder, rank, recorder.outbox
        self._main_thread = _thread.get_ident()

    def forked(self) -> None:
        self._main_thread = _thread.get_ident()

    def watch(self) -> None:
        show = sys.excepthook

        def excepthook(kind: type[BaseException], error: BaseException, trace: Any) -> None:
            safely(hide_our_frames, error)
            # Compiled code also prints errors through this hook, as NumPy does, and then goes on.
            if error.__traceback__ or trace or sys._getframe().f_back is None:
                safely(self.failed, error)
            show(kind, error, error.__traceback__ or trace)

        sys.excepthook = excepthook
        self._watch_exit(sys, "exit")
        self._watch_exit(os, "_exit")
        atexit.register(safely, self._at_exit)

    def _at_exit(self) -> None:
        # A program may have replaced the excepthook. Python keeps an uncaught exception here.
        error = getattr(sys, "last_value", None)
        if error is not None and _reached_the_top(error):
            self.failed(error)
        self.finish()

    def _watch_exit(self, module: Any, name: str) -> None:
        """Many programs, such as those with Hydra, print the exception themselves and then exit."""
        leave = getattr(module, name)

        @functools.wraps(leave)
        def wrapper(*status: Any, **keywords: Any) -> None:
            safely(self._exiting, status[0] if status else keywords.get("status"))
            try:
                leave(*status, **keywords)
            except BaseException as request:
                hide_this_frame(request)
                raise

        wrapper.__module__ = module.__name__  # pickle finds a function by its module and name.
        setattr(module, name, wrapper)

    def _exiting(self, asked: object) -> None:
        """Under a shell script, nothing else tells how a process ended."""
        recorder, status = self._recorder, _status_for(asked)
        recorder.exits_badly = bool(status)
        if status:
            recorder.note_exception_in_flight()
        if recorder.active and _thread.get_ident() == self._main_thread:
            self._outbox.facts("process", asked_status=status, asked_at=time.time())

    def failed(self, error: BaseException) -> None:
        if hasattr(sys, "ps1"):
            return  # At the interactive prompt, an exception ends nothing.
        if self._recorder.active and not self._recorder.has_failed:
            self._send_the_failure(error)
        self._rank.snapshot()

    def finish(self) -> None:
        safely(self._rank.finish)
        if self._recorder.active:
            safely(self._send_the_results)
        self._outbox.facts("process", exiting_at=time.time())

    def _send_the_failure(self, error: BaseException) -> None:
        recorder = self._recorder
        recorder.has_failed = True
        self._outbox.facts("program", raised=recorder.exceptions.described(error))
        if_possible(identity.describe_packages, self._outbox)
        if isinstance(error, (ImportError, AttributeError, TypeError)) or error.__cause__:
            if_possible(identity.describe_callers, self._outbox, error)
        if not recorder.timeline.training_steps:
            if_possible(recorder.account.take, recorder.torch)
        self._send_all()

    def _send_the_results(self) -> None:
        recorder = self._recorder
        recorder.sampler.stop()
        recorder.seen["peak_process_mib"] = if_possible(peak_resident_mib)
        recorder.seen["compiled"] = bool(if_possible(identity.has_compiled))
        self._send_all()
        if recorder.is_sound:
            for look in recorder.at_the_end:
                safely(look)
            recorder.values.collect_the_rest(LAST_LOSSES_S)
            if recorder.losses.unread:
                guard.faults.append("loss: unread")
            recorder.send()
        recorder.has_finished = True

    def _send_all(self) -> None:
        self._recorder.memory()
        self._recorder.send()  # First, because a call to a driver that hangs never ends.
        self._recorder.values.collect()


def _reached_the_top(error: BaseException) -> bool:
    """pytest also keeps exceptions in sys.last_value."""
    trace = error.__traceback__
    return trace is not None and trace.tb_frame.f_back is None


def _status_for(asked: object) -> int:
    """What the system makes of the argument of sys.exit(). A negative status would mean a signal."""
    if not isinstance(asked, int):
        return int(asked is not None)
    return asked & (0xFFFFFFFF if sys.platform == "win32" else 0xFF)
