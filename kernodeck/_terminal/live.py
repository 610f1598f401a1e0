"""Progress on a terminal, which is wiped when the answer comes."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from kernodeck._model.run import StageRun
from kernodeck._supervise.journal import Journal
from kernodeck._terminal.output import Terminal

REFRESH_S = 0.1
Show = Callable[[Callable[[], str]], None]


@contextmanager
def display(terminal: Terminal) -> Iterator[Show]:
    """Yields a function that shows a text, at most ten times a second.

    rich loads at the first call, by when the workers are running.
    """
    shown_at, live = 0.0, None

    def show(text: Callable[[], str]) -> None:
        nonlocal shown_at, live
        if not terminal.interactive or time.monotonic() - shown_at < REFRESH_S:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        shown_at = time.monotonic()
        with suppress(OSError):  # The terminal is gone. The check goes on.
            if live is None:
                console = Console(no_color=not terminal.style.colour, highlight=False)
                live = stack.enter_context(
                    Live(console=console, transient=True, auto_refresh=False)
                )
            live.update(Text.from_ansi(text(), no_wrap=True, overflow="crop"), refresh=True)

    stack = ExitStack()
    try:
        yield show
    finally:
        with suppress(OSError):
            stack.close()


def stage_line(journal: Journal, started_at: float) -> str:
    begun = journal.unfinished()[-1].stages or journal.stages
    stage = begun[-1] if begun else StageRun("interpreter")
    call = f" ({stage.call})" if stage.call else ""
    return f"  {time.monotonic() - started_at:4.1f} s  {stage.name}{call}"
