"""Loaded by every Python of a throwaway copy, whose files are hard links to a real environment's.

A write into such a file would change the original too. So the file first gets an inode of its own.
"""

from __future__ import annotations

import os
import sys

CHANGING = ("os.truncate", "os.chmod", "os.chown", "os.utime", "sqlite3.connect")
HOME = os.path.join(os.path.realpath(sys.prefix), "")


def _before(event: str, arguments: tuple[object, ...]) -> None:
    if event == "open":
        flags = arguments[2]
        if not (isinstance(flags, int) and flags & (os.O_WRONLY | os.O_RDWR)):
            return
    elif event not in CHANGING:
        return
    if isinstance(arguments[0], (str, bytes, os.PathLike)):
        path = os.path.realpath(os.fsdecode(arguments[0]))
        if path.startswith(HOME) and os.path.isfile(path) and os.stat(path).st_nlink > 1:
            import shutil

            own = f"{path}.{os.urandom(4).hex()}"
            shutil.copy2(path, own)
            os.replace(own, path)


def install() -> None:
    sys.addaudithook(_before)
