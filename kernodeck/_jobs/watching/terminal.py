"""A pseudo-terminal for the program's output that stays in step with the real terminal.

The program reads keys from the real one. But curses sets its modes, and asks for the size, on the
terminal that it writes to.
"""

import fcntl
import os
import sys
import termios
import threading
from contextlib import suppress
from typing import Any

assert sys.platform != "win32"

OUTPUT_MODES = 1  # The place of c_oflag in what tcgetattr() returns.


class Mirror:
    def __init__(self, real: int) -> None:
        self._real = real
        self.ours, self.theirs = os.openpty()
        self._lock = threading.Lock()
        self._original = termios.tcgetattr(real)
        modes = termios.tcgetattr(real)
        modes[OUTPUT_MODES] &= ~termios.OPOST  # The real terminal translates the newlines.
        termios.tcsetattr(self.theirs, termios.TCSANOW, modes)
        self._first = self._modes = termios.tcgetattr(self.theirs)
        self._size = b""
        self.follow_size()

    def follow_size(self) -> bool:
        """Returns whether the size has changed."""
        with suppress(OSError):  # The terminal may have hung up.
            size = fcntl.ioctl(self._real, termios.TIOCGWINSZ, bytes(8))
            if size != self._size:
                self._size = size
                fcntl.ioctl(self.ours, termios.TIOCSWINSZ, size)
                return True
        return False

    def pass_modes_on(self) -> None:
        with self._lock, suppress(termios.error):
            modes = termios.tcgetattr(self.ours)
            if modes != self._modes:
                self._modes = modes
                self._apply(modes)

    def restore_modes(self) -> None:
        """For a program that was killed before it could."""
        with self._lock, suppress(termios.error):
            if self._modes != self._first:
                self._modes = self._first
                self._apply(self._first)

    def _apply(self, modes: list[Any]) -> None:
        wanted = list(modes)
        wanted[OUTPUT_MODES] |= self._original[OUTPUT_MODES] & termios.OPOST
        termios.tcsetattr(self._real, termios.TCSADRAIN, wanted)
