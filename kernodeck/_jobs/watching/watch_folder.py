"""The private folder through which the job's Python processes are hooked, and report back.

`probe_worker.watch` describes its files.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress

import orjson

from kernodeck._jobs.watching.process_files import ProcessFiles
from kernodeck._model.job import LostSight
from kernodeck._model.loading import load
from kernodeck._model.process import Identity
from kernodeck._supervise import launch
from kernodeck._supervise.transcript import new_marker
from kernodeck._support.errors import UsageError
from kernodeck._support.files import replace_file
from probe_worker.watch.outbox import ALL_WRITTEN, PROCESSES, SNAPSHOT_REQUEST, node_name

MAX_ENDED = 1024  # Of processes that have ended, only the latest so many are kept.
LAUNCHER_S = 10  # How long after a process's end its launcher may still report its exit status.


class WatchFolder:
    def __init__(self, settings: Mapping[str, object]) -> None:
        self._marker = new_marker()
        self._known: dict[str, ProcessFiles] = {}
        self.ever_watched, self.left_out_at = 0, 0.0
        self.lost_sight: LostSight | None = None
        self._evidence_is_closed = False
        sources = launch.sources()
        whole = {**settings, "marker": self._marker, "node": node_name()}
        bundle = {"sources": sources, "settings": orjson.dumps(whole).decode()}
        files = {
            "bundle": orjson.dumps(bundle),
            "sitecustomize.py": sources["probe_worker.watch.site_hook"].encode(),
            SNAPSHOT_REQUEST: b"",
            ALL_WRITTEN: b"",
        }
        self.path = ""
        try:
            self.path = os.path.abspath(tempfile.mkdtemp(prefix="kernodeck-"))
            os.mkdir(os.path.join(self.path, PROCESSES))
            for name, data in files.items():
                replace_file(os.path.join(self.path, name), data)
        except OSError as error:
            self.remove()
            reason = "none is writable" if not self.path else error.strerror
            raise UsageError(
                f"run needs a temporary folder ({reason}). Set TMPDIR to a folder with free space"
            ) from None
        if os.pathsep in self.path:
            self.remove()
            raise UsageError(
                f"the temporary folder's path holds {os.pathsep!r}. Set another TMPDIR"
            )

    def hooked(self, env: Mapping[str, str]) -> dict[str, str]:
        entries = filter(None, (self.path, env.get("PYTHONPATH")))
        return {**env, "PYTHONPATH": os.pathsep.join(entries)}

    @property
    def processes(self) -> list[ProcessFiles]:
        """In the order in which they started."""
        return list(self._known.values())

    @property
    def running(self) -> list[ProcessFiles]:
        return [one for one in self._known.values() if one.ended_at is None]

    def poll(self, command_pid: int, *, everything: bool = False) -> None:
        self._discover()
        for files in self.processes:
            is_recent = files.ended_at is None or time.time() - files.ended_at < LAUNCHER_S
            if is_recent or everything:
                files.notice_end()  # Before reading, so that its last words are not missed.
                files.read()
        ended = [name for name, files in self._known.items() if files.ended_at is not None]
        for place, name in enumerate(reversed(ended)):
            files = self._known[name]
            is_command = files.pid == command_pid and not files.was_replaced
            if not is_command and (place >= MAX_ENDED or not files.is_of_interest):
                started_at = load(Identity, files.facts.get("process")).started_at
                self.left_out_at = max(self.left_out_at, started_at)
                self._known.pop(name).remove()

    def close_the_evidence(self) -> None:
        """kernodeck is about to end the job. Processes that start from now on are left out."""
        self._evidence_is_closed = True
        for files in self.running:
            files.about_to_be_killed()

    def _notice_lost_sight(self) -> None:
        if not os.path.exists(os.path.join(self.path, ALL_WRITTEN)):
            self.lost_sight = self.lost_sight or "folder_full"
        needed = (os.path.join(self.path, name) for name in ("bundle", "sitecustomize.py"))
        if not all(map(os.path.exists, needed)) or any(one.are_gone for one in self.running):
            self.lost_sight = "folder_emptied"
            with suppress(OSError):  # The name is on PYTHONPATH, so another user must not take it.
                os.mkdir(self.path, 0o700)

    def _discover(self) -> None:
        if self._evidence_is_closed:
            return
        self._notice_lost_sight()
        folder = os.path.join(self.path, PROCESSES)
        with suppress(OSError):
            names = {name[:-4] for name in os.listdir(folder) if name.endswith(".log")}
            for name in sorted(names - self._known.keys(), key=lambda n: n.partition("-")[2]):
                files = ProcessFiles(os.path.join(folder, name), self._marker)
                for earlier in self.running:
                    if earlier.pid == files.pid:
                        earlier.was_replaced, earlier.ended_at = True, time.time()
                self._known[name] = files
                self.ever_watched += 1

    def request_snapshots(self) -> str:
        """Returns the word with which each rank's next snapshot answers."""
        word = os.urandom(4).hex()
        with suppress(OSError):
            replace_file(os.path.join(self.path, SNAPSHOT_REQUEST), word.encode())
        return word

    def remove(self, *, keep_name: bool = False) -> None:
        """While a process has the name on its PYTHONPATH, another user must not take it."""
        if self.path:
            shutil.rmtree(self.path, ignore_errors=True)
            if keep_name:
                with suppress(OSError):
                    os.mkdir(self.path, 0o700)
