"""Runs the command on a real pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
from contextlib import suppress

from tests.support import KERNODECK


def on_a_terminal(*arguments, env=None, columns=100, cwd=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, columns, 0, 0))
    inherited = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    process = subprocess.Popen(
        [KERNODECK, *map(str, arguments)],
        env={**inherited, "TERM": "xterm", **(env or {})},
        cwd=cwd,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError):  # Linux ends a terminal with an error.
        while select.select([ours], [], [], 60)[0] and (data := os.read(ours, 4096)):
            screen += data
    os.close(ours)
    process.wait(timeout=60)
    return screen.decode()
