"""Writes a command's output to where it was meant to go."""

import errno
import os
import select
from contextlib import suppress

CHUNK = 1 << 16
READER_LEFT = (errno.EPIPE, errno.EINVAL, errno.EIO)  # A pipe, the same on Windows, a terminal.


def write_all(data: bytes, destination: int) -> int | None:
    """Returns the errno with which the rest of it was lost."""
    while data:
        try:
            data = data[os.write(destination, data) :]
        except BlockingIOError:  # Another program has made our stdout non-blocking.
            select.select([], [destination], [], 1)
        except OSError as error:
            return error.errno
    return None


def copy(source: int, destination: int) -> None:
    """Until the last writer or the reader has left. Then it closes both."""
    with suppress(OSError):  # Linux ends a pseudo-terminal with an error.
        while (data := os.read(source, CHUNK)) and write_all(data, destination) not in READER_LEFT:
            pass
    os.close(source)
    os.close(destination)
