"""Files that appear whole or not at all."""

import errno
import os
import stat
import sys
from contextlib import suppress

from kernodeck._support.errors import UsageError

OWNER_ONLY, AS_THE_UMASK_SAYS = 0o600, 0o666


def refuse_unusable(path: str) -> None:
    if not os.path.basename(path):
        raise UsageError(f"--output needs a file's name: {path!r}")
    try:
        with suppress(FileNotFoundError):
            os.lstat(path)
            raise UsageError(f"--output {path!r} exists, and is never overwritten")
        os.unlink(_draft(path, b""))
    except OSError as error:
        raise UsageError(f"--output {path!r} cannot be written: {error.strerror}") from None


def write_new(path: str, data: bytes, mode: int = AS_THE_UMASK_SAYS) -> None:
    """It never replaces another file."""
    draft = _draft(path, data, mode)
    try:
        try:
            os.link(draft, path)  # Unlike a rename, this fails if the name is taken.
        except OSError as error:
            if error.errno == errno.EEXIST:
                raise
            # A file system without links. Claim the name, then replace our own claim.
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
            os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def replace_file(path: str, data: bytes, mode: int = AS_THE_UMASK_SAYS) -> None:
    """For files that are soon written again, so it does not wait for the disk."""
    draft = _draft(path, data, mode, durable=False)
    try:
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def keep_stdout_private() -> None:
    """The shell has made the file behind `> report.json`, and let everybody read it."""
    with suppress(OSError):  # It is closed, another user's, or on a file system without modes.
        mode = os.fstat(1).st_mode
        if sys.platform != "win32" and stat.S_ISREG(mode):
            os.fchmod(1, mode & stat.S_IRWXU)


def _draft(path: str, data: bytes, mode: int = AS_THE_UMASK_SAYS, durable: bool = True) -> str:
    name = os.path.join(os.path.dirname(path), f".kernodeck-{os.urandom(6).hex()}")
    fd = os.open(name, os.O_CREAT | os.O_EXCL | os.O_WRONLY | getattr(os, "O_BINARY", 0), mode)
    try:
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(fd)
    except OSError:
        os.unlink(name)
        raise
    return name
