"""The folder in an environment that holds its snapshots, and the lock that guards it.

A snapshot goes only when it has been undone: it may hold the last copy of a patch or of a build.
"""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import filelock
import psutil

from kernodeck._fix.restore import ASIDE
from kernodeck._fix.snapshot import RECORD, Record, Snapshot, Unusable
from probe_worker import files

NAME = ".kernodeck-undo"  # It is in the environment because a hard link cannot leave its disk.


class History:
    def __init__(self, prefix: str) -> None:
        self.prefix, self.folder = prefix, os.path.join(prefix, NAME)
        self.copy = os.path.join(self.folder, "trial")  # Where a search has its throwaway copy.
        self._installer = os.path.join(self.folder, "installer")

    def snapshots(self) -> list[Snapshot]:
        """The newest first."""
        folders = (self._numbered(number) for number in reversed(self._numbers()))
        whole = (folder for folder in folders if os.path.lexists(os.path.join(folder, RECORD)))
        return [Snapshot.open(self.prefix, folder) for folder in whole]

    def take(self, about: Record, cancel: threading.Event) -> Snapshot:
        for leftover in map(self._numbered, self._numbers()):
            if not os.path.lexists(os.path.join(leftover, RECORD)):
                shutil.rmtree(leftover, ignore_errors=True)
        folder = self._numbered(max(self._numbers(), default=0) + 1)
        try:
            return Snapshot.take(self.prefix, folder, about, cancel)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise

    @property
    def moved_aside(self) -> list[str]:
        """The folders of files that were in the way of an undo."""
        return [name for name in files.listing(self.folder) if name.startswith(ASIDE)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        os.makedirs(self.folder, exist_ok=True)
        try:
            with filelock.FileLock(os.path.join(self.folder, "lock"), timeout=0):
                if pid := self._running_installer():
                    raise Unusable(
                        f"The installer of an earlier fix is still running, as process {pid}. "
                        "Wait for it to end."
                    )
                self.remove_the_copy()  # A search that was killed has left it.
                yield
        except filelock.Timeout:
            raise Unusable("Another `kernodeck fix` is changing this environment.") from None

    def remove_the_copy(self) -> None:
        shutil.rmtree(self.copy, ignore_errors=True)

    def note_installer(self, pid: int) -> None:
        """If kernodeck is killed its lock goes, but the installer works on."""
        with suppress(psutil.Error, OSError), open(self._installer, "w") as file:
            file.write(f"{pid} {psutil.Process(pid).create_time()}")

    def _running_installer(self) -> int | None:
        with suppress(psutil.Error, ValueError, OverflowError):
            pid, started = (files.read(self._installer) or "").split()
            process = psutil.Process(int(pid))
            same = abs(process.create_time() - float(started)) < 1
            return process.pid if same and process.status() != psutil.STATUS_ZOMBIE else None
        return None

    def _numbers(self) -> list[int]:
        return sorted(int(name) for name in files.listing(self.folder) if name.isdecimal())

    def _numbered(self, number: int) -> str:
        return os.path.join(self.folder, str(number))
