"""A program's exceptions as data, each with the phase that it came from."""

from __future__ import annotations

import time
import traceback

from probe_worker.errors import describe, describe_chain
from probe_worker.watch.guard import OUR_FILES, entries_of
from probe_worker.watch.timeline import Timeline

MAX_TRACE_LINES = 1000


class Exceptions:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._mark: object = None  # Of the latest exception that has left a phase.
        self._phase = ""

    def leaves(self, phase: str, error: BaseException) -> bool:
        """Returns whether this is the first phase that it leaves. Only that one counts."""
        mark = _mark_of(error)
        if mark == self._mark:
            return False
        self._mark, self._phase = mark, phase
        return True

    def described(self, error: BaseException) -> dict[str, object]:
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        lines = [line for line in text.splitlines() if f'File "{OUR_FILES}' not in line]
        return {
            "error": describe(error),
            "chain": describe_chain(error),
            "public_type": _public_type(error),
            "trace": lines[-MAX_TRACE_LINES:],
            "phase": self._phase if _mark_of(error) == self._mark else self._timeline.innermost,
            "at": time.time(),
        }


def _public_type(error: BaseException) -> str:
    """The nearest class that is Python's or torch's. The name of the user's own may be private."""
    kinds = type(error).__mro__
    return next(k.__name__ for k in kinds if k.__module__.split(".")[0] in ("builtins", "torch"))


def _mark_of(error: BaseException) -> object:
    """Tells an exception from others, without holding it and all the tensors of its frames."""
    innermost = entries_of(error.__traceback__)[-1:]
    return id(error), [(entry.tb_frame.f_code, entry.tb_lasti) for entry in innermost]
