"""Wraps a call so that it counts as a phase of the program.

Each wrapper steps aside while torch compiles or traces it, so that the graph is unchanged.
"""

from __future__ import annotations

import functools
import sys

from probe_worker.watch.guard import hide_this_frame, if_possible, safely
from probe_worker.watch.recorder import Recorder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Before = Callable[["tuple[Any, ...]", "dict[str, Any]"], bool]


class Phases:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.compiling: Callable[[], bool] = lambda: False
        self._jit_tracing = self._exporting = self.compiling

    def learn_from(self, torch: Any) -> None:
        """Find how this release tells that it compiles or traces."""
        owners = (getattr(torch, "compiler", None), getattr(torch, "_utils", None))
        names = ("is_dynamo_compiling", "is_compiling")
        tests = (getattr(owner, name, None) for owner in owners for name in names)
        self.compiling = next(filter(None, tests), self.compiling)
        self._jit_tracing = if_possible(lambda: torch._C._get_tracing_state) or self._jit_tracing
        self._exporting = if_possible(lambda: torch.compiler.is_exporting) or self._exporting

    def tracing(self) -> bool:
        """torch.jit.trace would record our look at a tensor, and torch.export has no real ones."""
        return bool(self._jit_tracing() or self._exporting())

    def timed(
        self,
        phase: str,
        original: Callable[..., Any],
        before: Before | None = None,
        after: Callable[[Any], object] | None = None,
    ) -> Callable[..., Any]:
        """`before` gets the arguments and says whether the call counts. `after` gets the result."""
        recorder, compiling, open_phases = (
            self.recorder,
            self.compiling,
            self.recorder.timeline.open,
        )

        def begin(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
            if self.tracing() or (before and not before(arguments, keywords)):
                return False
            return recorder.begin(phase)

        @functools.wraps(original)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            if compiling():
                return original(*arguments, **keywords)
            counts = phase not in open_phases and safely(begin, arguments, keywords)
            try:
                result = original(*arguments, **keywords)
            except BaseException as error:
                if counts:
                    safely(recorder.end, phase, error)
                hide_this_frame(error)
                raise
            if counts:
                safely(recorder.end, phase)
                if after:
                    safely(after, result)
            return result

        if_possible(_keep_scriptable, original, wrapper)
        return wrapper


def _keep_scriptable(original: object, wrapper: object) -> None:
    """TorchScript knows its built-in functions by their identity."""
    table = sys.modules["torch.jit._builtins"]
    operator = table._find_builtin(original)
    if operator:
        table._register_builtin(wrapper, operator)
