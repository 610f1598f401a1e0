"""What a trial of the user's command reads, and where its output goes."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


def _kind_of_input() -> int:
    with suppress(OSError):
        return stat.S_IFMT(os.fstat(0).st_mode)
    return 0


def start_of_input() -> int | None:
    """Where standard input stands, if it is a file."""
    return os.lseek(0, 0, os.SEEK_CUR) if _kind_of_input() == stat.S_IFREG else None


def is_input_lost() -> bool:
    return _kind_of_input() == stat.S_IFIFO


def rewind(start: int | None) -> None:
    if start is not None:
        os.lseek(0, start, os.SEEK_SET)


@contextmanager
def out_of_sight(start: int | None) -> Iterator[None]:
    """What a trial prints is dropped. It reads a file again, and no other input."""
    rewind(start)
    with ExitStack() as undo:
        nowhere = undo.enter_context(open(os.devnull, "r+b"))
        for number in (0, 2) if start is None else (2,):
            undo.callback(os.close, saved := os.dup(number))
            undo.callback(os.dup2, saved, number)
            os.dup2(nowhere.fileno(), number)
        yield
