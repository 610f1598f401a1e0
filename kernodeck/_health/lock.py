"""A lock between processes, which ends with its holder."""

import os
import sys
from contextlib import ExitStack


def try_lock(path: str, held: ExitStack) -> bool:
    """Take it if it is free, until `held` closes. Raises OSError where there can be no lock."""
    if sys.platform == "win32":
        import filelock

        try:
            held.enter_context(filelock.FileLock(path, timeout=0))
        except filelock.Timeout:
            return False
    else:  # Importing filelock would take a tenth of a quick check's time.
        import fcntl

        descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
        held.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True
